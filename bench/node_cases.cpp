// These treat each rank as a node, and write under /dev/shm or under BELAY_BENCH_NODE_DIR.

#include <fmt/core.h>

#include "scratch_folder.hpp"
#include "workload.hpp"

namespace belay::bench {
namespace {

constexpr Redundancy three_plus_one{3, 1};

class NodeCase {
 public:
  explicit NodeCase(Redundancy redundancy)
      : options_(fixed_options(
            {.node = {
                 .directory = folder_.path(), .redundancy = redundancy, .ranks_per_node = 1}})) {
    options_.logger = [](Severity, std::string_view) {};
    launch();
  }

  void save() {
    service_->snapshot({.step = service_->step() + 1, .level = Level::node});
    service_->wait();
    saved_ = load.generation();
  }

  /// As if the job had died, with the last node if the redundancy covers that.
  void relaunch() {
    service_->suspend();
    if (rank() == 0 && options_.node.redundancy.parity > 0) {
      std::filesystem::remove_all(folder_.path() / fmt::format("node-{}", ranks() - 1));
    }
    launch();
  }

  void resume() { restored_ = service_->resume(); }

  void verify() {
    require(restored_ && restored_->level == Level::node && load.holds(saved_),
            "the node copies did not restore correctly");
  }
  void close() { service_->close(); }

  Workload load{standard_bytes, Storage::copied};

 private:
  void launch() { service_.emplace(MPI_COMM_WORLD, load.state(), options_); }

  ScratchFolder folder_ = ScratchFolder::on_node();
  Options options_;
  std::optional<Service> service_;
  std::optional<SnapshotCopy> restored_;
  std::int32_t saved_ = 0;
};

void time_save(benchmark::State& state, Redundancy redundancy) {
  NodeCase node(redundancy);
  compare(
      state, node.load.bytes(), [&] { node.load.change(); }, {"save", [&] { node.save(); }},
      node.load.memcpy_baselines());
  node.load.change();
  node.relaunch();
  node.resume();
  node.verify();
  node.close();
}

// All of resume(): checking, decoding, restoring the redundancy and the state, and a snapshot.
void time_rebuild(benchmark::State& state, Redundancy redundancy) {
  NodeCase node(redundancy);
  node.save();
  node.relaunch();
  const Action lose_again = [&] {
    node.verify();
    node.relaunch();
  };
  compare(
      state, node.load.bytes(), [&] { node.load.change(); },
      {"rebuild", [&] { node.resume(); }, lose_again}, node.load.memcpy_baselines(), 1);
  node.resume();
  node.close();
}

void add_node_case(const char* name, int rounds, Redundancy redundancy,
                   void (*body)(benchmark::State&, Redundancy)) {
  add_case(name, rounds, [=](benchmark::State& state) {
    const int needed = redundancy.data + redundancy.parity;
    if (ranks() >= needed) return body(state, redundancy);
    state.SkipWithError(fmt::format("skipped: run it under mpiexec -n {}", needed).c_str());
  });
}

}  // namespace

void add_node_cases() {
  add_node_case("node_local", 21, no_redundancy, time_save);
  add_node_case("node_partner", 21, partner, time_save);
  add_node_case("node_parity", 21, three_plus_one, time_save);
  add_node_case("node_rebuild", 5, three_plus_one, time_rebuild);
}

}  // namespace belay::bench
