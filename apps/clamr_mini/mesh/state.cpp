#include "mesh/state.hpp"

#include <algorithm>
#include <belay/error.hpp>
#include <string>

#include "gpu/device.hpp"

namespace clamr {
namespace {

void require_within_limit(std::uint64_t rows) {
  if (rows <= max_cells_per_rank) return;
  throw belay::Error(belay::ErrorCode::limit_exceeded,
                     std::to_string(rows) + " cells on one rank are more than the limit of " +
                         std::to_string(max_cells_per_rank) + "; use more ranks");
}

}  // namespace

State::State(belay::Registry& registry, Device* device) : registry_(registry), device_(device) {
  if (device != nullptr) device->attach(registry);
  const belay::Flags place = device != nullptr ? belay::on_device : belay::Flags{};
  const std::array<std::string, 3> mesh_names{"level", "i", "j"};
  const std::array<std::string, 3> water_names{"H", "U", "V"};
  for (std::size_t at = 0; at < 3; ++at) {
    belay::ArrayOptions options{.layout = cell_layout, .flags = belay::by_reference};
    mesh_[at] = registry.allocate<std::int32_t>("mesh/" + mesh_names[at], 0, options);
    next_mesh_[at] = registry.allocate<std::int32_t>("next/" + mesh_names[at], 0, belay::scratch);
    options.flags = options.flags | place;
    options.checks = at == 0 ? belay::positive : belay::finite;
    water_[at] = registry.allocate<double>("state/" + water_names[at], 0, options);
    next_water_[at] =
        registry.allocate<double>("next/" + water_names[at], 0, belay::scratch | place);
  }
  registry.bind("grid/n", grid.n);
  registry.bind("grid/levels", grid.levels);
  registry.bind(time_name, time);
  registry.bind("clock/cfl", cfl, belay::kept);
  registry.bind("energy/mean_depth", energy.mean_depth);
  registry.bind("energy/initial", energy.initial);
  registry.bind("energy/gained", energy.gained);
}

ConstCells State::cells() const {
  return {mesh_[0].read().data(), mesh_[1].read().data(), mesh_[2].read().data()};
}

ConstFields State::water() const {
  return {water_[0].read_with_ghosts().data(), water_[1].read_with_ghosts().data(),
          water_[2].read_with_ghosts().data()};
}

Fields State::ghosts() const {
  return {water_[0].ghosts().data(), water_[1].ghosts().data(), water_[2].ghosts().data()};
}

std::array<belay::AnyArray, 6> State::arrays() const {
  return {mesh_[0], mesh_[1], mesh_[2], water_[0], water_[1], water_[2]};
}

Cells State::next_cells(std::uint64_t rows) {
  require_within_limit(rows);
  return {next_mesh_[0].overwrite(rows).data(), next_mesh_[1].overwrite(rows).data(),
          next_mesh_[2].overwrite(rows).data()};
}

Fields State::next_water(std::uint64_t rows) {
  require_within_limit(rows);
  const auto fresh = [&](const belay::Array<double>& array) {
    (void)array.overwrite(rows);
    array.set_ghost_rows(ghost_rows_);
    return array.write().data();
  };
  return {fresh(next_water_[0]), fresh(next_water_[1]), fresh(next_water_[2])};
}

void State::swap_in_cells() {
  for (std::size_t at = 0; at < 3; ++at) registry_.swap(mesh_[at], next_mesh_[at]);
}

void State::swap_in_water() {
  for (std::size_t at = 0; at < 3; ++at) registry_.swap(water_[at], next_water_[at]);
}

void State::set_ghost_rows(Index rows) {
  ghost_rows_ = rows;
  for (const auto& array : water_) array.set_ghost_rows(rows);
}

std::span<const double> State::on_host(std::size_t field, const StayingRows& staying) const {
  const std::span<const double> values = water_[field].read();
  if (device_ == nullptr) return values;
  downloaded_[field].resize(values.size());
  const std::size_t end = staying.from + staying.count;
  device_->download(downloaded_[field].data(), values.data(), staying.from);
  device_->download(downloaded_[field].data() + end, values.data() + end, values.size() - end);
  device_->check();
  return downloaded_[field];
}

ConstFields State::host_water(const StayingRows& staying) const {
  return {on_host(0, staying).data(), on_host(1, staying).data(), on_host(2, staying).data()};
}

Fields State::next_host_water(std::uint64_t rows) {
  const Fields resident = next_water(rows);
  if (device_ == nullptr) return resident;
  for (std::vector<double>& field : to_upload_) field.resize(rows);
  return {to_upload_[0].data(), to_upload_[1].data(), to_upload_[2].data()};
}

void State::swap_in_host_water(const StayingRows& staying) {
  const std::size_t end = staying.to + staying.count;
  for (std::size_t at = 0; device_ != nullptr && at < 3; ++at) {
    double* const next = next_water_[at].write().data();
    device_->move(next + staying.to, water_[at].read().data() + staying.from, staying.count);
    device_->upload(next, to_upload_[at].data(), staying.to);
    device_->upload(next + end, to_upload_[at].data() + end, to_upload_[at].size() - end);
  }
  swap_in_water();
}

void State::change_depth(const std::function<void(std::span<double>)>& change) {
  const std::span<double> depth = water_[0].write();
  if (device_ == nullptr) {
    change(depth);
    return;
  }
  (void)host_depth();
  change(downloaded_[0]);
  device_->upload(depth.data(), downloaded_[0].data(), depth.size());
  device_->check();
}

void State::add_mass(belay::ExactSum& sum) const {
  const std::span<const double> h = host_depth();
  const std::span<const std::int32_t> level = mesh_[0].read();
  std::array<double, 1024> terms{};
  for (std::size_t first = 0; first < h.size(); first += terms.size()) {
    const std::size_t count = std::min(terms.size(), h.size() - first);
    for (std::size_t at = 0; at < count; ++at) {
      terms[at] = h[first + at] * cell_area(level[first + at]);
    }
    sum.add(std::span(terms).first(count));
  }
}

belay::SumTerms State::mass_terms() const {
  belay::SumTerms terms{.array = depth().name(), .weights = mesh_[0].name()};
  for (int level = 0; level <= max_levels; ++level) terms.weight_table.push_back(cell_area(level));
  return terms;
}

double total_mass(const Team& team, const State& state) {
  belay::ExactSum sum;
  team.agree([&] { state.add_mass(sum); });
  return sum.total(team.comm());
}

}  // namespace clamr
