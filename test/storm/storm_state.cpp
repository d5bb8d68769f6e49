#include "storm_state.hpp"

#include <fmt/core.h>

#include <bit>
#include <cmath>

#include "base/mix.hpp"

namespace belay::test {
namespace {

using detail::mix;

constexpr std::array<std::uint64_t, 2> domain{13, 10};

double value_of(std::uint64_t seed, std::uint64_t place) {
  return static_cast<double>(mix(seed, place) >> 12U);
}

}  // namespace

StormState::StormState(MPI_Comm comm, unsigned cut) : comm_(comm) {
  MPI_Comm_rank(comm, &rank_);
  MPI_Comm_size(comm, &ranks_);
  registry.bind("salt", salt);
  registry.bind("mesh", mesh);
  registry.bind("time", time);
  registry.bind("doom", doom);
  registry.bind("dt", dt, kept);
  shared_ = registry.allocate<double>("shared", 0,
                                      {.layout = "cells", .flags = by_reference, .checks = finite});
  registry.bind("bound", bound_, {.layout = "cells", .checks = finite});
  registry.bind("lent", now_, {.layout = "cells", .checks = finite});
  registry.lend("lent", now_, other_);
  registry.bind_stream(
      "note", [this](std::ostream& out) { out << note_; },
      [this](std::istream& in) { in >> note_; }, replicated);
  registry.bind_patches<double>(
      "fine/patches", 1,
      [this](PatchList<double>& list) {
        // The odd ones change only with the mesh.
        for (auto& [key, values] : patches_)
          list.add(
              {key, values.size(), values.data(), {}, key % 2 == 1 && !has_scribbled_ ? mesh : 0});
      },
      [this](std::span<const PatchInfo> wanted) {
        patches_.clear();
        has_scribbled_ = false;
        for (const auto& [key, shape] : wanted) patches_[key].resize(shape.elements());
      },
      {.checks = finite});
  bind_field(cut);
  fill();
}

void StormState::bind_field(unsigned cut) {
  const std::size_t axis = cut % 2;
  const std::uint64_t ghosts = cut / 2 % 3;
  std::array<std::uint64_t, 2> origin{};
  std::array<std::uint64_t, 2> shape = domain;
  origin.at(axis) = domain.at(axis) * rank_ / ranks_;
  shape.at(axis) = (domain.at(axis) * (rank_ + 1) / ranks_) - origin.at(axis);
  field_.resize(2 * (shape[0] + (2 * ghosts)) * (shape[1] + (2 * ghosts)));
  box_ = box(field_.data(), {origin[0], origin[1]}, Shape(shape), ghosts);
  registry.bind_field(
      "field", {.domain = Shape(domain), .components = {{"a"}, {"b"}}, .checks = finite}, box_);
}

// Calls visit(value, its place in the whole field).
template <class Visit>
void StormState::for_each_cell(Visit visit) {
  const std::uint64_t ghosts = box_.ghosts[0];
  const Patch<double> cells =
      interior(0, {2, box_.shape[0], box_.shape[1]}, field_.data(), {0, ghosts, ghosts});
  for (std::uint64_t part = 0; part < 2; ++part) {
    for (std::uint64_t j = 0; j < box_.shape[0]; ++j) {
      for (std::uint64_t i = 0; i < box_.shape[1]; ++i)
        visit(cells(part, j, i),
              (((part * domain[0]) + box_.origin[0] + j) * domain[1]) + box_.origin[1] + i);
    }
  }
}

double StormState::patch_value(std::uint64_t key, std::size_t at) const {
  return value_of(mix(key % 2 == 1 ? mesh : salt, key), at);
}

void StormState::advance() {
  salt = mix(salt, std::bit_cast<std::uint64_t>(dt));
  if (salt % 4 == 0) mesh = salt | 1U;
  time += dt;
  fill();
}

void StormState::fill() {
  const auto start_of = [&](std::uint64_t rank) {
    return total_rows() * rank * rank / ranks_ / ranks_;
  };
  const std::uint64_t first = start_of(rank_);
  const std::uint64_t rows = start_of(rank_ + 1) - first;
  if (registry.is_lent(other_.get()) || other_ == now_) other_ = std::make_shared<Values>();
  now_.swap(other_);
  now_->resize(rows);
  bound_.resize(rows);
  const std::span<double> shared = shared_.overwrite(rows);
  for (std::uint64_t row = 0; row < rows; ++row) {
    shared[row] = value_of(salt, first + row);
    (*now_)[row] = -shared[row];
    bound_[row] = value_of(mesh, first + row);
  }
  patches_.clear();
  has_scribbled_ = false;
  for (std::uint64_t key = 0; key < patch_count(); ++key) {
    if (std::cmp_not_equal((key + mesh) % ranks_, rank_)) continue;
    Values& values = patches_[key] = Values(1 + (mix(mesh, key) % 900));
    for (std::size_t at = 0; at < values.size(); ++at) values[at] = patch_value(key, at);
  }
  for_each_cell([&](double& value, std::uint64_t place) { value = value_of(salt, place); });
  note_ = std::string(salt % 50, '*') + std::to_string(salt);
}

std::string StormState::first_mistake() {
  std::array<std::uint64_t, 2> totals{bound_.size(), patches_.size()};
  std::uint64_t first = 0;
  MPI_Exscan(totals.data(), &first, 1, MPI_UINT64_T, MPI_SUM, comm_);
  MPI_Allreduce(MPI_IN_PLACE, totals.data(), 2, MPI_UINT64_T, MPI_SUM, comm_);
  if (rank_ == 0) first = 0;
  if (totals != std::array{total_rows(), patch_count()}) return "the numbers of rows and patches";
  if (shared_.rows() != bound_.size() || now_->size() != bound_.size()) return "the layout";
  const std::span<const double> shared = shared_.read();
  for (std::uint64_t row = 0; row < bound_.size(); ++row) {
    if (shared[row] != value_of(salt, first + row)) return fmt::format("shared[{}]", row);
    if ((*now_)[row] != -shared[row]) return fmt::format("lent[{}]", row);
    if (bound_[row] != value_of(mesh, first + row)) return fmt::format("bound[{}]", row);
  }
  for (const auto& [key, values] : patches_) {
    bool is_right = values.size() == 1 + (mix(mesh, key) % 900);
    for (std::size_t at = 0; at < values.size(); ++at)
      is_right = is_right && values[at] == patch_value(key, at);
    if (!is_right) return fmt::format("patch {}", key);
  }
  bool is_field_right = true;
  for_each_cell([&](double value, std::uint64_t place) {
    is_field_right = is_field_right && value == value_of(salt, place);
  });
  if (!is_field_right) return "the field";
  return note_ == std::string(salt % 50, '*') + std::to_string(salt) ? "" : "the stream";
}

bool StormState::spoil(unsigned which) {
  if (which % 5 == 0) {
    for_each_cell([](double& value, std::uint64_t /*place*/) { value = NAN; });
    return true;
  }
  if (which % 5 == 1) {
    has_scribbled_ = !patches_.empty();
    if (has_scribbled_) patches_.begin()->second.back() = NAN;
    return has_scribbled_;
  }
  if (bound_.empty()) return false;
  (which % 5 == 2 ? bound_.back() : which % 5 == 3 ? now_->back() : shared_.write().back()) = NAN;
  return true;
}

void StormState::scribble_on_group() {
  has_scribbled_ = true;
  for (auto& [key, values] : patches_) values.assign(values.size() + 1, -1);
  patches_[100 + rank_] = {1, 2};
}

}  // namespace belay::test
