#include "workload.hpp"

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace belay::bench {
namespace {

constexpr std::uint64_t cell_bytes = 3 * (sizeof(double) + sizeof(std::int32_t));

template <class T>
T value_at(std::size_t row, std::size_t array, std::int32_t generation) {
  const auto offset = static_cast<std::uint32_t>((array * 1000) + generation);
  return static_cast<T>(static_cast<std::int32_t>(static_cast<std::uint32_t>(row) + offset));
}

template <class Visit>
void for_each_typed(const std::vector<AnyArray>& arrays, Visit&& visit) {
  for (std::size_t at = 0; at < arrays.size(); ++at) {
    if (arrays[at].type() == Scalar::float64) {
      visit(Array<double>(arrays[at]), at);
    } else {
      visit(Array<std::int32_t>(arrays[at]), at);
    }
  }
}

}  // namespace

Options fixed_options(Options options) {
  options.read_environment = false;
  return options;
}

Workload::Workload(std::uint64_t bytes, Storage storage) {
  const std::uint64_t rows = (bytes / ranks() + cell_bytes - 1) / cell_bytes;
  agree(MPI_COMM_WORLD, [&] {
    for (const std::string name : {"H", "U", "V", "i", "j", "level"}) {
      const bool is_real = arrays_.size() < 3;
      const Scalar type = is_real ? Scalar::float64 : Scalar::int32;
      const ArrayOptions options{.layout = "cells",
                                 .flags = storage == Storage::shared ? by_reference : Flags{},
                                 .checks = is_real ? finite : Checks{}};
      if (storage == Storage::bound) {
        void* memory = outside_.allocate(name, type, rows).write_bytes().data();
        arrays_.push_back(state_.bind(name, type, memory, rows, options));
      } else {
        arrays_.push_back(state_.allocate(name, type, rows, options));
      }
      rooms_.push_back(outside_.allocate("copy of " + name, type, rows));
    }
  });
  change();
}

std::uint64_t Workload::bytes() const { return arrays_[0].rows() * cell_bytes * ranks(); }

void Workload::change() {
  const std::int32_t generation = ++generation_;
  for_each_typed(arrays_, [&]<class T>(const Array<T>& array, std::size_t at) {
    const std::span<T> values = array.overwrite(array.rows());
    for (std::size_t row = 0; row < values.size(); ++row)
      values[row] = value_at<T>(row, at, generation);
  });
}

bool Workload::holds(std::int32_t generation) const {
  bool same = true;
  for_each_typed(arrays_, [&]<class T>(const Array<T>& array, std::size_t at) {
    const std::span<const T> values = array.read();
    same = same && array.rows() == rooms_[at].rows();
    for (std::size_t row = 0; row < values.size(); ++row) {
      same = same && values[row] == value_at<T>(row, at, generation);
    }
  });
  return same;
}

std::span<std::byte> Workload::room_for(std::size_t array) {
  return rooms_[array].overwrite_bytes(arrays_[array].rows());
}

std::vector<Timed> Workload::memcpy_baselines() {
  const Action each_array = [this] {
    for (std::size_t at = 0; at < arrays_.size(); ++at) {
      const auto source = arrays_[at].read_bytes();
      std::memcpy(room_for(at).data(), source.data(), source.size());
    }
  };
  if (bytes() / mebibyte != standard_bytes / mebibyte) return {{"memcpy", each_array}};
  const auto from = outside_.allocate<std::byte>("all", bytes() / ranks()).read();
  const auto to = outside_.allocate<std::byte>("copy of all", from.size()).write();
  return {{"memcpy", each_array},
          {"memcpy", [=] { std::memcpy(to.data(), from.data(), from.size()); }}};
}

Timed Workload::fmemopen_baseline() {
  return {"fmemopen", [this] {
            const std::size_t size = (arrays_[0].rows() * cell_bytes) + 1;
            last_malloc_.reset(std::malloc(size), std::free);
            std::FILE* file = last_malloc_ ? fmemopen(last_malloc_.get(), size, "w") : nullptr;
            if (file == nullptr) throw std::bad_alloc();
            for (const AnyArray& array : arrays_) {
              std::fwrite(array.read_bytes().data(), 1, array.read_bytes().size(), file);
            }
            std::fclose(file);
          }};
}

}  // namespace belay::bench
