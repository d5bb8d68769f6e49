#include <unistd.h>
#include <cstring>
#include <random>

#include "workload.hpp"

namespace belay::bench {
namespace {

struct Setting {
  std::uint64_t bytes = standard_bytes;
  Storage storage = Storage::copied;
  bool changes = true;
  int threads = 1;
  bool with_fmemopen = false;
  bool with_sums = false;
};

// Live state, baseline, one snapshot and its successor, and some to spare.
bool fits_in_memory(benchmark::State& state, const Setting& setting) {
  const auto physical = static_cast<std::uint64_t>(sysconf(_SC_PHYS_PAGES) * sysconf(_SC_PAGESIZE));
  if (6 * setting.bytes <= physical) return true;
  state.SkipWithError("skipped: too little memory");
  return false;
}

Options options_for(const Setting& setting) {
  return fixed_options(
      {.memory = {.depth = setting.bytes > standard_bytes ? 1 : 2, .threads = setting.threads}});
}

void time_snapshots(benchmark::State& state, const Setting& setting) {
  if (!fits_in_memory(state, setting)) return;
  Workload load(setting.bytes, setting.storage);
  Service service(MPI_COMM_WORLD, load.state(), options_for(setting));
  for (const AnyArray& array : load.arrays()) {
    // All values change in every step, and so does their sum.
    if (setting.with_sums && array.type() == Scalar::float64)
      service.conserve_sum(array.name(), {{array.name()}}, {.absolute = 1e300});
  }
  service.start();
  std::vector<Timed> baselines = load.memcpy_baselines();
  if (setting.with_fmemopen) baselines.push_back(load.fmemopen_baseline());
  bool fell = false;
  const Action change = [&] {
    if (setting.changes) load.change();
  };
  compare(state, load.bytes(), change, {"snapshot", [&] { fell = service.finish_step() || fell; }},
          baselines);

  const std::int32_t saved = load.generation();
  load.change();
  service.rollback();
  require(!fell && load.holds(saved), "the snapshot did not restore correctly");
  service.close();
}

void time_rollbacks(benchmark::State& state, const Setting& setting) {
  if (!fits_in_memory(state, setting)) return;
  Workload load(setting.bytes, setting.storage);
  Service service(MPI_COMM_WORLD, load.state(), options_for(setting));
  service.start();
  const std::int32_t saved = load.generation();
  compare(
      state, load.bytes(), [&] { load.change(); }, {"rollback", [&] { service.rollback(); }},
      load.memcpy_baselines());
  require(load.holds(saved), "the rollback did not restore correctly");
  service.close();
}

void time_exact_sum(benchmark::State& state, const Setting& setting) {
  Registry memory;
  const auto terms =
      memory.allocate<double>("terms", setting.bytes / sizeof(double) / ranks()).write();
  const auto room = memory.allocate<double>("room", terms.size()).write();
  std::mt19937_64 random(rank());
  std::normal_distribution<double> normal;
  ExactSum singly;
  for (double& term : terms) singly.add(term = normal(random));
  ExactSum at_once;
  compare(state, setting.bytes, [&] { at_once = {}; }, {"sum", [&] { at_once.add(terms); }},
          {{"memcpy", [&] { std::memcpy(room.data(), terms.data(), terms.size_bytes()); }}});
  at_once = {};
  at_once.add(terms);
  require(at_once.value() == singly.value(), "the sum is not exact");
}

void add(const std::string& name, void (*time)(benchmark::State&, const Setting&),
         const Setting& setting) {
  int rounds = setting.bytes > standard_bytes ? 7 : 31;
  if (setting.bytes <= mebibyte) rounds = 1001;
  add_case(name, rounds, [=](benchmark::State& state) { time(state, setting); });
}

}  // namespace

void add_memory_cases() {
  add("snapshot_copy", time_snapshots, {.with_fmemopen = true});
  add("snapshot_shared", time_snapshots, {.storage = Storage::shared});
  add("snapshot_unchanged", time_snapshots, {.storage = Storage::shared, .changes = false});
  add("rollback_copy", time_rollbacks, {});
  add("snapshot_conserved", time_snapshots, {.with_sums = true});
  add("exact_sum", time_exact_sum, {});
  add("rollback_bound", time_rollbacks, {.storage = Storage::bound});
  add("copy_two_threads", time_snapshots, {.threads = 2});

  const std::array<std::pair<std::string, std::uint64_t>, 4> sizes{{{"64KiB", mebibyte / 16},
                                                                    {"1MiB", mebibyte},
                                                                    {"1GiB", 1024 * mebibyte},
                                                                    {"2.5GiB", 2560 * mebibyte}}};
  for (const auto& [size, bytes] : sizes) {
    add("copy_" + size, time_snapshots, {.bytes = bytes, .with_fmemopen = bytes <= standard_bytes});
    add("shared_" + size, time_snapshots, {.bytes = bytes, .storage = Storage::shared});
    add("restore_" + size, time_rollbacks, {.bytes = bytes});
  }
}

}  // namespace belay::bench
