// Snapshots of real CLAMR states, which are read from BELAY_REFERENCE_DATA.

#include <fmt/core.h>
#include <hdf5.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

#include "workload.hpp"

namespace belay::bench {
namespace {

using Columns = std::vector<std::vector<std::byte>>;

// This rank's share of each array.
Columns read_state(const std::filesystem::path& path, const std::vector<AnyArray>& arrays) {
  Columns columns;
  const hid_t file = H5Fopen(path.c_str(), H5F_ACC_RDONLY, H5P_DEFAULT);
  require(file >= 0, "cannot open a CLAMR state");
  for (const AnyArray& array : arrays) {
    const hid_t dataset = H5Dopen2(file, array.name().c_str(), H5P_DEFAULT);
    const hid_t space = H5Dget_space(dataset);
    const hssize_t cells = std::max<hssize_t>(H5Sget_simple_extent_npoints(space), 0);
    const auto size = static_cast<hssize_t>(array.type().size());
    std::vector<std::byte> all(cells * size);
    const hid_t type = array.type() == Scalar::float64 ? H5T_NATIVE_DOUBLE : H5T_NATIVE_INT32;
    require(H5Dread(dataset, type, H5S_ALL, H5S_ALL, H5P_DEFAULT, all.data()) >= 0,
            "cannot read a CLAMR state");
    H5Sclose(space);
    H5Dclose(dataset);
    columns.emplace_back(all.begin() + (cells * rank() / ranks() * size),
                         all.begin() + (cells * (rank() + 1) / ranks() * size));
  }
  H5Fclose(file);
  return columns;
}

void time_states(benchmark::State& state, const std::string& mesh, int first_cycle, Storage storage,
                 bool has_budget) {
  const char* root = std::getenv("BELAY_REFERENCE_DATA");
  if (root == nullptr) {
    state.SkipWithError("skipped: BELAY_REFERENCE_DATA is not set");
    return;
  }
  Workload load(mebibyte, storage);
  // Their meshes differ, so going round them regrids.
  std::vector<Columns> cycles;
  for (const int later : {0, 1, 10}) {
    cycles.push_back(read_state(
        fmt::format("{}/clamr/{}-cycle{:05}.h5", root, mesh, first_cycle + later), load.arrays()));
  }
  std::size_t current = 0;
  const Action change = [&] {
    current = (current + 1) % cycles.size();
    for (std::size_t at = 0; at < load.arrays().size(); ++at) {
      const AnyArray& array = load.arrays()[at];
      const std::vector<std::byte>& column = cycles[current][at];
      std::ranges::copy(column, array.overwrite_bytes(column.size() / array.type().size()).begin());
    }
  };
  change();
  const std::uint64_t raw = load.bytes() / ranks();
  Service service(
      MPI_COMM_WORLD, load.state(),
      fixed_options(has_budget ? Options{.memory = {.depth = 100, .budget = 4 * raw}} : Options{}));
  service.start();
  bool sound = true;
  compare(state, load.bytes(), change,
          {"snapshot", [&] { sound = !service.finish_step() && sound; }},
          {load.memcpy_baselines().front(), load.fmemopen_baseline()});

  if (has_budget) {
    state.counters["held"] = static_cast<double>(service.snapshots().size());
    state.counters["peak"] =
        static_cast<double>(load.state().memory_report().pool.peak_snapshot_bytes) /
        static_cast<double>(raw);
  }

  const Columns& saved = cycles[current];
  change();
  service.rollback();
  for (std::size_t at = 0; at < saved.size(); ++at) {
    sound = sound && std::ranges::equal(load.arrays()[at].read_bytes(), saved[at]);
  }
  require(sound, "the snapshot did not restore correctly");
  service.close();
}

}  // namespace

void add_clamr_cases() {
  for (const auto& data : {std::pair{"n256-l2", 9000}, std::pair{"n512-l3", 6000}}) {
    const auto add = [&](const char* kind, Storage storage, bool has_budget) {
      add_case(fmt::format("clamr_{}_{}", data.first, kind), 201, [=](benchmark::State& state) {
        time_states(state, data.first, data.second, storage, has_budget);
      });
    };
    add("copy", Storage::copied, false);
    add("shared", Storage::shared, false);
    add("budget", Storage::copied, true);
  }
}

}  // namespace belay::bench
