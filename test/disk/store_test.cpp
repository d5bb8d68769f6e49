#include <future>
#include <thread>

#include "disk/folder/listing.hpp"
#include "faulty_file_system.hpp"
#include "sample.hpp"

namespace {
std::atomic<int> reductions = 0;
std::atomic<int> opens_with_hint = 0;
}  // namespace

// Through MPI's profiling interface. Each phase of a write, and each agreement, has one of these.
// NOLINTBEGIN(readability-inconsistent-declaration-parameter-name): each MPI has its own.
extern "C" int MPI_Allreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op,
                             MPI_Comm comm) {
  ++reductions;
  return PMPI_Allreduce(in, out, count, type, op, comm);
}
extern "C" int MPI_Iallreduce(const void* in, void* out, int count, MPI_Datatype type, MPI_Op op,
                              MPI_Comm comm, MPI_Request* request) {
  ++reductions;
  return PMPI_Iallreduce(in, out, count, type, op, comm, request);
}
extern "C" int MPI_File_open(MPI_Comm comm, const char* name, int mode, MPI_Info info,
                             MPI_File* file) {
  int length = 0;
  int found = 0;
  if (info != MPI_INFO_NULL) MPI_Info_get_valuelen(info, "striping_factor", &length, &found);
  opens_with_hint += found;
  return PMPI_File_open(comm, name, mode, info, file);
}
// NOLINTEND(readability-inconsistent-declaration-parameter-name)

namespace belay::test {
namespace {

using namespace detail;
namespace fs = std::filesystem;
using Steps = std::vector<std::int64_t>;

/// In these tests, a snapshot's id is one more than its step unless it matters.
SnapshotInfo at(std::int64_t step, std::uint64_t id = 0, std::uint64_t run = 1) {
  return {run, id != 0 ? id : step + 1, 0, step};
}

bool has_mpi_threads() {
  int level = 0;
  MPI_Query_thread(&level);
  return level == MPI_THREAD_MULTIPLE;
}

class StoreTest : public testing::Test {
 protected:
  void TearDown() override { close(); }

  /// As a new job would.
  void launch(const SnapshotInfo& head = {}) {
    close();
    store = make();
    newest = store->continue_from(head);
  }
  std::unique_ptr<DiskStore> make() {
    const Log log(
        [this](Severity severity, std::string_view text) {
          if (severity == Severity::warning) warnings.emplace_back(text);
        },
        rank());
    return std::make_unique<DiskStore>(comm, options, log, files);
  }
  void close() {
    if (store) store->close(false);
    store.reset();
  }
  static auto view(const SnapshotInfo& info) { return small_sample(info).view(rank(), ranks()); }
  /// So large that every rank with rows writes pages of its own.
  static auto large_view(const SnapshotInfo& info) {
    return small_sample(info, 100'000).view(rank(), ranks());
  }
  void save(const SnapshotInfo& info) { save_fully(*store, view(info)); }
  void save_steps(const Steps& steps) {
    for (const std::int64_t step : steps) save(at(step));
  }
  Steps steps() {
    Steps found;
    for (const Candidate& each : find_checkpoints(comm, folder, files, 0)) {
      found.push_back(each.info.step);
    }
    return found;
  }
  void expect_names(const fs::path& where, const Names& names) {
    on_rank_zero([&] { EXPECT_EQ(names_in(where), names); });
  }
  void expect_one_warning(std::string_view words) {
    ASSERT_EQ(warnings.size(), rank() == 0 ? 1 : 0);
    for (const std::string& text : warnings) EXPECT_NE(text.find(words), text.npos) << text;
    warnings.clear();
  }
  void wait_until_ready() {
    while (!store->ready()) std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }

  TempDir dir;
  Comm comm = world();
  fs::path folder = dir / "job: \"é\"" / "backups";
  fs::path superseded = folder / "superseded";
  DiskOptions options{.directory = folder};
  FaultyFileSystem files;
  Names warnings;
  std::optional<SnapshotInfo> newest;
  std::unique_ptr<DiskStore> store;
};

TEST_F(StoreTest, SavesAndReadsBackEveryVariant) {
  const Sample sample = full_sample(20'000);
  for (const Variant& variant : all_variants()) {
    for (const bool background : {true, false}) {
      SCOPED_TRACE(variant.name);
      options = variant.options;
      options.directory = folder;
      options.background = background;
      launch();
      save_fully(*store, sample.view(rank(), ranks()));
      const auto candidates = store->candidates();
      ASSERT_EQ(candidates.size(), 1);
      EXPECT_TRUE(candidates[0].info == sample.description.info && !candidates[0].problem);
      expect_shares(comm, *store->open(candidates[0]), sample);
    }
  }
}

TEST_F(StoreTest, CallerGoesOnWhileTheDataIsWritten) {
  options.hints = {{"striping_factor", "2"}};
  launch();
  std::promise<void> release;
  files.before = [held = release.get_future().share(), caller = std::this_thread::get_id()](
                     std::string_view operation, const fs::path&) {
    const bool behind = std::this_thread::get_id() != caller;
    if (operation == "open_through_mpi") {
      EXPECT_EQ(behind, has_mpi_threads());
    }
    if (operation == "write" || (operation == "reserve" && behind)) held.wait();
  };
  auto snapshot = large_view(at(5));
  const std::weak_ptr<MemoryView> watched = snapshot;
  store->save(std::move(snapshot));
  EXPECT_TRUE(store->busy() && !store->ready() && !watched.expired());
  EXPECT_TRUE(throws(ErrorCode::invalid_call, "still being written", [&] { save(at(6)); }));
  release.set_value();
  wait_until_ready();
  EXPECT_TRUE(store->ready() && watched.expired());
  // With threads, it is durable without another call.
  EXPECT_EQ(steps(), has_mpi_threads() ? Steps{5} : Steps{});
  while (store->busy()) store->advance();
  EXPECT_EQ(steps(), Steps{5});
}

TEST_F(StoreTest, CollectivesAndWritesDoNotGrowWithTheArrays) {
  launch();
  std::vector<int> costs;
  std::atomic<int> writes = 0;
  files.before = [&](std::string_view operation, const fs::path&) {
    writes += operation == "write";
  };
  for (const int arrays : {1, 1000}) {
    Sample sample;
    sample.description.info = at(arrays);
    for (int array = 0; array < arrays; ++array) {
      sample.arrays.push_back(
          {make_spec(fmt::format("{:04}", array), Scalar::int8, {}), Bytes(50)});
    }
    reductions = writes = 0;
    save_fully(*store, sample.view(rank(), ranks()));
    expect_shares(comm, *store->open(store->candidates().at(0)), sample);
    costs.push_back(reductions);
    EXPECT_LT(writes, 10);
  }
  files.before = nullptr;
  EXPECT_GT(costs[0], 0);
  EXPECT_EQ(costs[0], costs[1]);
}

TEST_F(StoreTest, HintsReachMpiIoOnEveryRank) {
  options.hints = {{"striping_factor", "2"}};
  options.background = false;
  for (const FileFormat format : {FileFormat::mpiio, FileFormat::hdf5}) {
    options.format = format;
    opens_with_hint = 0;
    launch();
    save_fully(*store, large_view(at(1)));
    // Rank 0 also makes the file with them, and the one between has no rows.
    EXPECT_GE(opens_with_hint, rank() == 0 ? 2 : is_last_rank() ? 1 : 0);
  }
}

TEST_F(StoreTest, DestructorStopsAWriteAndCommitsNothing) {
  launch();
  files.before = [](std::string_view operation, const fs::path&) {
    if (operation == "write") std::this_thread::sleep_for(std::chrono::milliseconds(50));
  };
  store->save(view(at(5)));
  // Rank 0 goes first and alone, as after an exception there.
  on_rank_zero([&] { store.reset(); });
  store.reset();
  files.before = nullptr;
  on_rank_zero([] {});
  EXPECT_EQ(steps(), Steps{});
  launch();
  expect_names(folder, {});
}

TEST_F(StoreTest, FullDiskOnOneRankFailsAllAndTheRunGoesOn) {
  for (const FileFormat format : {FileFormat::mpiio, FileFormat::hdf5}) {
    options.format = format;
    options.keep = 1;
    launch();
    save(at(1));
    files.before = [](std::string_view operation, const fs::path& path) {
      if (operation == "write" && is_last_rank()) fail(ErrorCode::no_space, {.path = path}, "full");
    };
    EXPECT_TRUE(
        all_throw(ErrorCode::no_space, "full", [&] { save_fully(*store, large_view(at(2))); }));
    files.before = nullptr;
    EXPECT_FALSE(store->busy());
    EXPECT_EQ(steps(), Steps{1});
    save(at(3));
    EXPECT_EQ(steps(), Steps{3});
  }
}

TEST_F(StoreTest, RetentionCountsAcrossLaunchesAndFormats) {
  options.keep = 2;
  options.keep_every = 3;
  launch();
  save_steps({10, 20, 30, 40});
  EXPECT_EQ(steps(), (Steps{40, 30}));
  options.format = FileFormat::hdf5;
  launch(at(40));
  EXPECT_TRUE(newest == at(40));
  save_steps({50, 60, 70});
  options = {.directory = folder, .keep = 1, .subfiles = 2};
  launch(at(70));
  save_steps({80, 90});
  EXPECT_EQ(steps(), (Steps{90, 60, 30}));
  on_rank_zero([&] { EXPECT_EQ(names_in(folder).size(), 4); });
  EXPECT_EQ(warnings, Names{});
}

TEST_F(StoreTest, OtherFilesAreLeftAlone) {
  options.keep = 1;
  launch();
  save(at(1));
  const Names others{"notes.partial", "step-00000001.belay.bak", "step-1.belay"};
  on_rank_zero([&] {
    for (const std::string& name : others) fs::copy(folder / "step-00000001.belay", folder / name);
  });
  launch(at(1));
  on_rank_zero([&] { write_file(folder / "step-00000001.belay", "mine now"); });
  save_steps({2, 3});
  expect_names(folder,
               {others[0], "step-00000001.belay", others[1], "step-00000003.belay", others[2]});
}

TEST_F(StoreTest, SecondLiveJobIsRefused) {
  launch();
  EXPECT_TRUE(all_throw(ErrorCode::in_use, "another live job", [&] { make(); }));
  save(at(1));
  EXPECT_EQ(steps(), Steps{1});
  close();
  on_rank_zero([&] { EXPECT_EQ(files.list(folder), Names{"step-00000001.belay"}); });
}

TEST_F(StoreTest, FreshRunMovesOldCheckpointsAsideAndOverwritesNone) {
  for (const std::uint64_t run : {1, 2}) {
    launch();
    save(at(1, 0, run));
    save(at(2, 0, run));
  }
  warnings.clear();
  launch();
  EXPECT_FALSE(newest);
  expect_one_warning("2 checkpoints");
  expect_names(folder, {"superseded"});
  expect_names(superseded, {"step-00000001.1.belay", "step-00000001.belay", "step-00000002.1.belay",
                            "step-00000002.belay"});
  expect_file(superseded / "step-00000002.belay", small_sample(at(2)), ranks());
}

TEST_F(StoreTest, GoingBackAbandonsAllButAncestors) {
  options = {.directory = folder, .keep = 0, .subfiles = 1};
  launch();
  save_steps({10, 20, 30});
  on_rank_zero([&] {
    const DiskOptions hdf5{.format = FileFormat::hdf5};
    write_alone(small_sample(at(20, 25)), 1, folder / "step-00000020.h5", hdf5);
    write_alone(small_sample(at(5, 0, 99)), 1, folder / "step-00000005.belay", {});
    write_file(folder / "step-00000040.belay", "");
  });
  const auto candidates = store->candidates();
  ASSERT_EQ(candidates.size(), 6);
  EXPECT_EQ(candidates[0].problem->code(), ErrorCode::damaged);
  EXPECT_TRUE(store->continue_from(at(22, 23)) == at(20));
  expect_one_warning("4 checkpoints");
  EXPECT_EQ(steps(), (Steps{20, 10}));
  expect_file(superseded / "step-00000030.belay", small_sample(at(30)), ranks());
  on_rank_zero([&] { EXPECT_EQ(names_in(superseded).size(), 5); });
}

TEST_F(StoreTest, NewestIsByIdWithinARun) {
  launch();
  save(at(50, 1));
  save(at(10, 2));
  EXPECT_EQ(steps(), (Steps{10, 50}));
}

TEST_F(StoreTest, SameStepAgainSupersedesEitherFormat) {
  launch();
  save(at(1, 1));
  save(at(1, 2));
  options.format = FileFormat::hdf5;
  launch(at(1, 2));
  save(at(1, 3));
  expect_names(folder, {"step-00000001.h5", "superseded"});
  expect_file(superseded / "step-00000001.belay", small_sample(at(1, 1)), ranks());
  expect_file(superseded / "step-00000001.1.belay", small_sample(at(1, 2)), ranks());
}

TEST_F(StoreTest, FailedStatesStayAndAreNeverOffered) {
  options.keep = 1;
  launch();
  Sample failed = small_sample(at(9));
  failed.description.failed = true;
  store->save_failed_state(*failed.view(rank(), ranks()));
  store->save_failed_state(*failed.view(rank(), ranks()));
  launch();
  save_steps({1, 2});
  expect_names(folder, {"failed-step-00000009.1.belay", "failed-step-00000009.belay",
                        "step-00000002.belay"});
  expect_file(folder / "failed-step-00000009.belay", failed, ranks());
  on_rank_zero(
      [&] { fs::rename(folder / "failed-step-00000009.belay", folder / "step-00000009.belay"); });
  EXPECT_EQ(steps(), Steps{2});
}

TEST_F(StoreTest, CrashesWhileRestoringAreCounted) {
  launch();
  save(at(1));
  for (int crashes = 0; crashes < 3; ++crashes) {
    launch(at(1));
    const Candidate candidate = store->candidates().at(0);
    EXPECT_EQ(candidate.crashed_restores, crashes);
    store->begin_restore(candidate);
  }
  store->end_restore(store->candidates().at(0));
  expect_names(folder, {"step-00000001.belay"});
}

TEST_F(StoreTest, ListingGivesEveryState) {
  launch();
  save_steps({1, 2, 3});
  store->continue_from(at(2));
  Sample failed = small_sample(at(9));
  failed.description.failed = true;
  store->save_failed_state(*failed.view(rank(), ranks()));
  on_rank_zero([&] {
    write_file(folder / "step-00000004.h5.0123456789abcdef.partial", "abc");
    using enum CheckpointState;
    std::vector<std::pair<std::int64_t, CheckpointState>> found;
    for (const ListedCheckpoint& entry : list_folder(folder, files)) {
      found.emplace_back(entry.info.step, entry.state);
      EXPECT_EQ(entry.storage.bytes, fs::file_size(entry.path));
      EXPECT_EQ(entry.ranks, entry.state == unfinished ? 0 : ranks());
    }
    EXPECT_TRUE((found == decltype(found){{2, current},
                                          {1, current},
                                          {9, CheckpointState::failed},
                                          {3, CheckpointState::superseded},
                                          {4, unfinished}}));
  });
}

TEST_F(StoreTest, FindingChangesNothing) {
  EXPECT_TRUE(all_throw(ErrorCode::nothing_to_restore, "backups", [&] { steps(); }));
  expect_names(dir.path(), {});
  launch();
  save_steps({1, 2});
  const auto named = find_checkpoints(comm, folder / "step-00000001.belay", files, 0);
  ASSERT_EQ(named.size(), 1);
  EXPECT_TRUE(named[0].info == at(1));
}

TEST_F(StoreTest, FolderThatIsAFileIsRefused) {
  options.directory = dir / "file";
  on_rank_zero([&] { write_file(options.directory, "x"); });
  EXPECT_TRUE(all_throw(ErrorCode::io_failed, "not a folder", [&] { make(); }));
}

TEST_F(StoreTest, ReadsAreRetriedABoundedNumberOfTimes) {
  options.read_retries = 2;
  for (const FileFormat format : {FileFormat::mpiio, FileFormat::hdf5}) {
    options.format = format;
    launch();
    save(at(1));
    const auto reader = store->open(store->candidates().at(0));
    int failures_left = 2;
    files.before = [&](std::string_view operation, const fs::path& path) {
      if (operation == "read" && is_last_rank() && failures_left-- > 0) {
        fail(ErrorCode::io_failed, {.path = path}, "a hiccup");
      }
    };
    expect_shares(comm, *reader, small_sample(at(1)));
    failures_left = 3;
    EXPECT_TRUE(all_throw(ErrorCode::io_failed, "a hiccup",
                          [&] { expect_shares(comm, *reader, small_sample(at(1))); }));
    files.before = nullptr;
  }
}

}  // namespace
}  // namespace belay::test
