// Fails each allocation of each collective call in turn, on one rank. The quick suite takes a
// sample.

#include <atomic>
#include <cmath>
#include <cstdlib>
#include <istream>
#include <ostream>

#include "comm/comm.hpp"
#include "support/failing_allocations.hpp"
#include "support/protected_state.hpp"

namespace belay::test {
namespace {

namespace fs = std::filesystem;

const bool is_thorough = std::getenv("BELAY_TEST_THOROUGH") != nullptr;

// Every kind of state, whose values all follow from `count`.
struct Launch {
  explicit Launch(const fs::path& place)
      : folder(place),
        options{.node = {.directory = place / "node", .redundancy = partner, .ranks_per_node = 1},
                .disk = {.directory = place / "disk", .keep = 1},
                .logger = [](Severity, std::string_view) {}} {
    state.bind("count", count);
    state.bind("a group with a long name/cells", cells, {.checks = finite});
    state.bind_stream(
        "note", [this](std::ostream& out) { out << note; },
        [this](std::istream& in) { in >> note; });
    state.bind_patches<double>("patches", 1, [this](PatchList<double>& list) {
      list.add({static_cast<std::uint64_t>(rank()), 1, &patch});
    });
    state.bind_field<double>(
        "field", {.domain = {ranks(), 2}, .checks = finite},
        [this](auto& boxes) { boxes.add(box(row.data(), {row_number, 0}, {1, 2})); });
    set(0);
  }

  void open() { service.emplace(MPI_COMM_WORLD, state, options); }
  void set(std::int64_t to) {
    count = note = to;
    patch = row[0] = row[1] = to + 0.5;
    std::ranges::fill(cells, to + rank());
  }
  [[nodiscard]] bool is_whole() const {
    return note == count && patch == count + 0.5 && row[1] == patch &&
           std::ranges::count(cells, count + rank()) == std::ssize(cells);
  }
  void save_step(Level level) {
    set(service->step() + 1);
    service->snapshot({.step = count, .level = level});
    service->wait();
  }
  void begin() {
    open();
    service->conserve("a sum with a long name", [](ExactSum& sum) { sum.add(1.0); });
    service->conserve_sum("declared", {{"field"}}, {.absolute = 100});
    service->start();
    save_step(Level::disk);
    save_step(Level::node);
    set(3);
  }
  void begin_again() {
    begin();
    service->suspend();
    open();
  }

  fs::path folder;
  Options options;
  std::int64_t count = 0;
  std::int64_t note = 0;
  double patch = 0;
  std::array<double, 2> row{};
  int row_number = rank();
  std::vector<double> cells = std::vector<double>(9000 + (100 * rank()));
  Registry state;
  std::optional<Service> service;
  fs::path checkpoints = folder / "disk";
  RestoreOptions own_keys{.rows = {{"a group with a long name/cells", cells.size()}},
                          .keys = {{"patches", {static_cast<std::uint64_t>(rank())}}}};
  SnapshotRequest to_node{3, Level::node, {{"a long name of an attribute", 1.0}}};
  SnapshotRequest to_disk{3, Level::disk, to_node.attributes};
  std::uint64_t id = 0;
};

struct Scene {
  const char* name;
  std::function<void(Launch&)> prepare;
  std::function<void(Launch&)> call;
};

// Whatever has failed, the run must be able to go on, and to be resumed.
void expect_usable(Launch& run) {
  const detail::Comm world(MPI_COMM_WORLD);
  if (run.service) {
    EXPECT_EQ(world.max(run.service->step()), run.service->step());
    const auto pending = detail::attempt([&] { run.service->wait(); });
    if (pending && pending->code() == ErrorCode::invalid_call) run.service.reset();
  }
  if (!run.service) run.open();
  if (detail::attempt([&] { run.service->rollback(); })) {
    run.set(0);
    run.service->resume();
  }
  EXPECT_TRUE(run.is_whole() && run.count == run.service->step()) << run.count;
  run.save_step(Level::disk);
  run.save_step(Level::node);
  const std::int64_t last = run.count;
  run.service->suspend();
  run.set(0);
  run.open();
  EXPECT_EQ(run.service->resume().value_or(SnapshotCopy{}).step, last);
  EXPECT_TRUE(run.is_whole() && run.count == last);
  run.service->close();
}

// Returns whether the failure came about.
bool try_failure(const Scene& scene, int victim, std::int64_t allocation, bool stays) {
  SCOPED_TRACE(testing::Message() << "allocation " << allocation << " of rank " << victim
                                  << (stays ? " and all after it" : ""));
  const detail::Comm world(MPI_COMM_WORLD);
  const TempDir folder("/dev/shm");
  Launch run(folder.path());
  scene.prepare(run);
  allocations_left = allocation;
  stays_out_of_memory = stays;
  is_armed = rank() == victim;
  std::optional<Error> error;
  try {
    scene.call(run);
  } catch (const Error& thrown) {
    error = thrown;
  }
  is_armed = false;
  const bool struck = world.any(allocations_left < 0);
  // A rank with no memory at all cannot hold another's message.
  const std::string outcome = !error ? "" : stays ? "an error" : error->what();
  EXPECT_EQ(world.broadcast(outcome, 0), outcome);
  EXPECT_TRUE(struck || !error || error->code() == ErrorCode::gave_up) << outcome;
  if (!world.any(testing::Test::HasFailure())) expect_usable(run);
  return struck && !world.any(testing::Test::HasFailure());
}

class AllocationSweep : public testing::TestWithParam<Scene> {};

TEST_P(AllocationSweep, GivesAllRanksOneResultAndAServiceThatGoesOn) {
  for (const int victim : {0, ranks() - 1}) {
    for (const bool stays : {false, true}) {
      std::int64_t allocation = is_thorough ? 0 : victim + (stays ? 2 : 0);
      while (try_failure(GetParam(), victim, allocation, stays)) {
        allocation += is_thorough ? 1 : 3 + (allocation / 2);
      }
    }
  }
}

void in_format(Launch& run, FileFormat format, Compression compression) {
  run.options.disk.format = format;
  run.options.disk.compression = compression;
  run.begin();
}
void save_to_disk(Launch& run) {
  run.service->snapshot(run.to_disk);
  run.service->wait();
}
void step_badly(Launch& run) { std::ignore = run.service->finish_step(false); }

const std::vector<Scene> scenes{
    {"opening",
     [](Launch& run) {
       run.options.trace.file = run.folder / "trace.json";
       run.options.disk.every = automatic;
       run.options.stop.wall_time = Seconds(1e6);
     },
     [](Launch& run) {
       const bool was_armed = is_armed.exchange(false);  // The argument is the caller's.
       Options options = run.options;
       is_armed = was_armed;
       run.service.emplace(MPI_COMM_WORLD, run.state, std::move(options));
     }},
    {"start",
     [](Launch& run) {
       run.options.node.every = run.options.disk.every = 100;
       run.open();
     },
     [](Launch& run) {
       run.service->start();
       run.service->wait();
     }},
    {"step", &Launch::begin, [](Launch& run) { std::ignore = run.service->finish_step(); }},
    {"fall", &Launch::begin, step_badly},
    {"bad_array",
     [](Launch& run) {
       run.begin();
       if (rank() == 1) run.cells[5] = run.row[1] = NAN;
       run.service->on_fault([](const Fault&) {});
       run.service->before_capture([] {});
     },
     [](Launch& run) { std::ignore = run.service->finish_step(); }},
    {"giving_up",
     [](Launch& run) {
       run.options.recovery.attempts = 0;
       run.options.memory.every = never;
       run.begin();
     },
     step_badly},
    {"stop",
     [](Launch& run) {
       run.options.stop.file = run.folder;
       run.options.trace.file = run.folder / "trace.json";
       run.open();
       run.service->start();
     },
     step_badly},
    {"node_save", &Launch::begin,
     [](Launch& run) {
       run.service->snapshot(run.to_node);
       run.service->wait();
     }},
    {"disk_save", &Launch::begin, save_to_disk},
    {"hdf5_save", [](Launch& run) { in_format(run, FileFormat::hdf5, Compression::none); },
     save_to_disk},
    {"hdf5_chunks", [](Launch& run) { in_format(run, FileFormat::hdf5, Compression::lz4); },
     save_to_disk},
    {"array_by_array", &Launch::begin,
     [](Launch& run) {
       run.service->begin_snapshot(run.to_node);
       run.service->add_to_snapshot("a group with a long name/cells");
       run.service->commit_snapshot();
       run.service->wait();
     }},
    {"rollback_to_disk",
     [](Launch& run) {
       run.begin();
       run.save_step(Level::memory);
       run.id = run.service->last_saved(Level::disk)->id;
     },
     [](Launch& run) { run.service->rollback(run.id); }},
    {"resume_from_nodes", &Launch::begin_again, [](Launch& run) { run.service->resume(); }},
    {"resume_with_a_repair",
     [](Launch& run) {
       run.begin();
       run.service->suspend();
       if (rank() == 0) fs::remove_all(run.folder / "node/node-1");
       run.open();
     },
     [](Launch& run) { run.service->resume(); }},
    {"restart", &Launch::begin_again,
     [](Launch& run) {
       run.service->restart(run.checkpoints,
                            [&](Checkpoint& from) { from.restore(run.state, run.own_keys); });
     }},
    {"moved_boxes",
     [](Launch& run) {
       run.begin();
       run.row_number = ranks() - 1 - rank();
     },
     [](Launch& run) {
       run.service->rollback();
       run.set(3);
       std::ignore = run.service->finish_step();
     }},
    {"in_place",
     [](Launch& run) {
       run.options.memory.every = never;
       run.options.node.background = run.options.disk.background = false;
       run.begin();
       run.row_number = ranks() - 1 - rank();
     },
     [](Launch& run) {
       run.service->restart(run.checkpoints);
       run.set(3);
       run.service->snapshot(run.to_disk);
     }},
    {"checkpoint_alone", &Launch::begin,
     [](Launch& run) {
       Checkpoint checkpoint(MPI_COMM_WORLD, run.checkpoints);
       const auto error = detail::attempt([&] { checkpoint.restore(run.state); });
       checkpoint.close();
       if (error) throw Error(*error);
     }},
    {"groups", &Launch::begin,
     [](Launch& run) {
       std::ignore = run.service->snapshot_group("a group with a long name");
       std::ignore = run.service->check_group("a group with a long name", false);
       run.service->rollback_group("a group with a long name");
     }},
    {"replay_and_statistics", &Launch::begin,
     [](Launch& run) {
       std::ignore = run.service->check_replay([&] { run.patch = static_cast<double>(++run.id); });
       std::ignore = run.service->job_statistics();
     }},
    {"close", &Launch::begin, [](Launch& run) { run.service->close(); }},
};

INSTANTIATE_TEST_SUITE_P(Calls, AllocationSweep, testing::ValuesIn(scenes),
                         [](const auto& scene) { return scene.param.name; });

}  // namespace
}  // namespace belay::test
