// Saving, skipping, abandoning, privacy and identity.

#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#include <chrono>
#include <csignal>
#include <thread>

#include "belay/limits.hpp"
#include "belay/node_copies.hpp"
#include "node/part_format.hpp"
#include "node_job.hpp"
#include "support/disk_fixture.hpp"
#include "support/leaks.hpp"

// A store that is destroyed during a save leaves the buffers of its open requests to MPI.
extern "C" const char* __lsan_default_suppressions() {
  return "leak:Exchange::run\nleak:Transfer::Transfer\nleak:swap_letters\n";
}

namespace belay::test {
namespace {

namespace fs = std::filesystem;
constexpr std::int64_t header = detail::part_header_bytes;
constexpr Redundancy two_plus_one{2, 1};

std::vector<std::int64_t> steps_of(NodeJob& job) {
  std::vector<std::int64_t> steps;
  for (const auto& candidate : job.store->candidates()) steps.push_back(candidate.info.step);
  return steps;
}

// The bytes of step 1, with one of them changed on rank 0.
std::shared_ptr<MemoryView> nearly_the_same(const NodeJob& job, int step) {
  const auto first = job.state(1);
  if (rank() == 0) first->data[0][7] = static_cast<std::byte>(step);
  auto view = std::make_shared<MemoryView>();
  for (std::size_t at = 0; at < first->data.size(); ++at) {
    view->add(first->description.arrays[at].spec, first->data[at]);
  }
  view->description.info = job.state(step)->description.info;
  return view;
}

TEST(NodeStore, SlotsFollowAStateThatGrowsAndShrinks) {
  // Slots are mapped in the first, and written with pwrite in the second unless that is RAM too.
  for (const fs::path& parent : {fs::path("/dev/shm"), fs::temp_directory_path()}) {
    const TempDir folder(parent);
    Options options = node_options(folder.path(), two_plus_one);
    options.node.buffer_bytes = 1 << 20;
    NodeJob job(options);
    job.begin();
    int step = 0;
    for (const std::size_t bytes : {block, 0UL, (30 * block) + 1, block - 1, 9 * block, 0UL, 1UL}) {
      job.bytes_of = [=](int rank) { return rank == 1 ? bytes / 3 : bytes; };
      const auto view = job.state(++step);
      view->staged = step % 2 == 1;
      view->checksummed = step % 3 != 0;
      job.save(view);
      EXPECT_EQ(view.use_count(), 1);
      if (step % 4 == 3) on_first([&] { lose_node(folder.path(), 0); });
      job.expect_holds(job.store->candidates().at(0), *view);
    }
  }
}

TEST(NodeStore, ManySmallArraysWasteNoRoom) {
  const RamDir folder;
  NodeJob job(node_options(folder.path(), no_redundancy));
  auto view = std::make_shared<MemoryView>();
  view->description.info = {7, 1};
  for (int array = 0; array < 1000; ++array) {
    view->add(detail::make_spec(fmt::format("{:04}", array), Scalar::uint8, {}),
              random_bytes(3000, array));
  }
  job.save(view);
  job.expect_holds(job.store->candidates().at(0), *view);
  EXPECT_LT(fs::file_size(file_named(folder.path(), "slot-0.rank-0")), 3'300'000);
}

TEST(NodeStore, KeepsAsManyAsAskedAndAbandonsDurably) {
  const RamDir folder;
  Options options = node_options(folder.path(), partner);
  options.node.keep = 3;
  {
    NodeJob job(options);
    job.begin();
    for (int step = 1; step <= 9; ++step) job.save(step);
    EXPECT_EQ(steps_of(job), (std::vector<std::int64_t>{9, 8, 7, 6}));
    EXPECT_EQ(files_under(folder.path()).size(), 4 * 2 * ranks());
    EXPECT_EQ(job.store->continue_from(job.state(7)->description.info)->step, 7);
  }
  options.node.keep = 1;
  NodeJob job(options);
  EXPECT_EQ(job.resume(), 7);
  for (int step = 10; step <= 12; ++step) job.save(step);
  EXPECT_EQ(files_under(folder.path()).size(), 2 * 2 * ranks());
}

TEST(NodeStore, UnchangedBlocksAreSkippedUntilTheFullWrite) {
  for (const bool checksummed : {true, false}) {
    const RamDir folder;
    Options options = node_options(folder.path(), two_plus_one);
    options.node.full_write_every = 3;
    NodeJob job(options);
    job.begin();
    const auto save_and_count_damage = [&](int step) {
      const auto view = nearly_the_same(job, step);
      view->checksummed = checksummed;
      job.save(view);
      const auto damage = verify_node_runs(folder.path()).at(0).damage.size();
      MPI_Barrier(MPI_COMM_WORLD);
      return damage;
    };
    EXPECT_EQ(save_and_count_damage(1), 0);
    on_first([&] {
      flip_byte(file_named(folder.path(), "slot-0.rank-1"), header + block);
      flip_byte(file_named(folder.path(), "slot-0.rank-1.parity-1"), header + block);
    });
    for (int step = 2; step <= 6; ++step) EXPECT_EQ(save_and_count_damage(step), 2);
    EXPECT_EQ(save_and_count_damage(7), 0);
    EXPECT_EQ(save_and_count_damage(8), 0);
    EXPECT_EQ(save_and_count_damage(9), 0);
    on_first([&] { lose_node(folder.path(), 0); });
    job.expect_holds(job.store->candidates().at(0), *nearly_the_same(job, 9));
  }
}

TEST(NodeStore, ADamagedSkippedBlockDoesNotSpoilTheParity) {
  const RamDir folder;
  NodeJob job(node_options(folder.path(), two_plus_one));
  job.save(nearly_the_same(job, 1));
  job.save(nearly_the_same(job, 2));
  // It shares a stripe with the block that changes on rank 0.
  on_first([&] { flip_byte(file_named(folder.path(), "slot-0.rank-1"), header + (3 * block)); });
  job.save(nearly_the_same(job, 3));
  EXPECT_TRUE(job.has_said("writing all of step 3 to the node level again")) << job.said;
  on_first([&] { lose_node(folder.path(), 0); });
  job.expect_holds(job.store->candidates().at(0), *nearly_the_same(job, 3));
}

TEST(NodeStore, ASnapshotDamagedInMemoryIsNotSaved) {
  const RamDir folder;
  NodeJob job(node_options(folder.path(), partner));
  job.save(1);
  for (const std::size_t offset : {block + 1, (4 * block) + 1}) {
    const auto view = job.state(2);
    if (rank() == 1) view->data[0][offset] ^= std::byte{1};
    EXPECT_TRUE(all_throw(ErrorCode::damaged, "'large'", [&] { job.save(view); }));
    EXPECT_EQ(job.resume(), 1);
  }
}

// Each name of patches is stored as two arrays, so a registry can get there.
TEST(NodeStore, MoreArraysThanAReaderTakesAreNotSaved) {
  const RamDir folder;
  NodeJob job(node_options(folder.path(), partner));
  job.save(1);
  const auto view = job.state(2);
  const detail::SpecPtr spec = view->description.arrays.back().spec;
  while (view->data.size() <= limits::arrays) view->add(spec, {});
  EXPECT_TRUE(all_throw(ErrorCode::limit_exceeded, "100001 arrays", [&] { job.save(view); }));
  EXPECT_EQ(job.resume(), 1);
}

TEST(NodeStore, NoRoomOnOneRankIsOneErrorAndTheRunGoesOn) {
  const RamDir folder;
  NodeJob job(node_options(folder.path(), partner));
  job.save(1);
  job.save(2);
  rlimit before{};
  getrlimit(RLIMIT_FSIZE, &before);
  const auto handler = std::signal(SIGXFSZ, SIG_IGN);
  // Rank 1 has room for its own image, but not for the copy of rank 0's.
  const rlimit limit{rank() == 1 ? 100 * block : before.rlim_cur, before.rlim_max};
  setrlimit(RLIMIT_FSIZE, &limit);
  const auto usual =
      std::exchange(job.bytes_of, [](int rank) { return rank == 0 ? 101 * block : 1; });
  const auto refused = all_throw(ErrorCode::no_space, "cannot reserve", [&] { job.save(3); });
  setrlimit(RLIMIT_FSIZE, &before);
  std::signal(SIGXFSZ, handler);
  EXPECT_TRUE(refused);
  job.bytes_of = usual;
  EXPECT_EQ(job.resume(), 2);
  job.save(4);
  EXPECT_EQ(job.resume(), 4);
}

TEST(NodeStore, ARepairWithoutRoomForParityStillRestores) {
  const RamDir folder;
  const Options options = node_options(folder.path(), two_plus_one);
  NodeJob(options).save(1);
  on_first([&] { lose_node(folder.path(), 1); });
  NodeJob job(options);
  job.files.before = [](std::string_view operation, const fs::path& path) {
    if (operation == "reserve" && path.extension() == ".parity-1")
      throw Error(ErrorCode::no_space, "full");
  };
  EXPECT_EQ(job.resume(), 1);
  EXPECT_TRUE(job.has_said("could not be restored")) << job.said;
}

TEST(NodeStore, AFolderRemovedUnderALiveRunIsMadeAgain) {
  const RamDir folder;
  const Options options = node_options(folder / "nodes", no_redundancy);
  NodeJob job(options);
  for (int step = 1; step <= 3; ++step) job.save(nearly_the_same(job, step));
  on_first([&] { fs::remove_all(folder / "nodes"); });
  job.save(nearly_the_same(job, 4));
  job.expect_holds(job.store->candidates().at(0), *nearly_the_same(job, 4));
  EXPECT_TRUE(list_node_runs(folder / "nodes").at(0).live);
}

TEST(NodeStore, SavesRunBehindTheCallerAndADestructorDoesNotWaitForOthers) {
  const LeaksAllowed only_close_frees_the_communicator;
  const RamDir folder;
  const Options options = node_options(folder.path(), two_plus_one);
  {
    NodeJob job(options);
    job.save(1);
    std::atomic<bool> held = true;
    job.files.before = [&](std::string_view, const fs::path&) {
      while (held) std::this_thread::sleep_for(std::chrono::milliseconds(1));
    };
    job.store->save(job.state(2));
    EXPECT_TRUE(job.store->busy());
    EXPECT_FALSE(job.store->ready());
    // The last rank stays stuck until the others have gone.
    if (is_last_rank()) MPI_Barrier(MPI_COMM_WORLD);
    held = false;
    job.store.reset();
    if (!is_last_rank()) MPI_Barrier(MPI_COMM_WORLD);
  }
  MPI_Barrier(MPI_COMM_WORLD);
  EXPECT_EQ(NodeJob(options).resume(), 1);
}

TEST(NodeStore, ADestructorMayComeAtAnyPointOfASave) {
  const LeaksAllowed only_close_frees_the_communicator;
  const RamDir folder;
  const Options options = node_options(folder.path(), two_plus_one);
  for (int pause = 0; pause < 8; ++pause) {
    NodeJob job(options);
    job.bytes_of = [](int) { return 40 * block; };
    if (pause == 0) job.save(0);
    const int step = job.resume();
    EXPECT_GE(step, 0) << job.why;
    const auto view = job.state(step + 1);
    MPI_Barrier(MPI_COMM_WORLD);
    job.store->save(view);
    std::this_thread::sleep_for(std::chrono::microseconds(1500 * pause));
    job.store.reset();
    MPI_Barrier(MPI_COMM_WORLD);
  }
}

TEST(NodeIdentity, TwoLiveJobsOfOneIdentityAreRefusedAndOthersSeeNothing) {
  const RamDir folder;
  Options options = node_options(folder.path(), partner);
  NodeJob first(options);
  first.save(1);
  EXPECT_TRUE(all_throw(ErrorCode::in_use, "(name test)", [&] { NodeJob{options}; }));
  on_first([&] {
    const NodeRun run = list_node_runs(folder.path()).at(0);
    EXPECT_TRUE(throws(ErrorCode::in_use, "live job", [&] { remove_node_run(run); }));
  });

  options.node.run_name = "";
  for (const char* checkpoints : {"", "a", "b"}) {
    options.disk.directory = checkpoints;
    NodeJob other(options);
    EXPECT_EQ(other.resume(), found_nothing);
    other.begin();
    other.save(2);
  }
  options.disk.directory = fs::current_path() / "b/../a/";
  NodeJob same(options);
  EXPECT_EQ(same.resume(), 2);
  same.close(true);
  EXPECT_EQ(first.resume(), 1);
}

TEST(NodeIdentity, ALiveJobIsNoticedUnderAnotherIndexToo) {
  const RamDir folder;
  const Options options = node_options(folder.path(), no_redundancy, ranks());
  const NodeJob first(options);
  on_first([&] { fs::rename(folder / "node-0", folder / "node-5"); });
  EXPECT_TRUE(all_throw(ErrorCode::in_use, "node-5", [&] { NodeJob{options}; }));
}

TEST(NodePrivacy, FoldersAndFilesAreTheUsersAlone) {
  const RamDir folder;
  const mode_t mask = umask(0);
  on_first([&] { fs::create_directories(folder / "node-0"); });
  NodeJob job(node_options(folder.path(), partner));
  job.save(1);
  job.store->begin_restore(job.store->candidates().at(0));
  umask(mask);
  for (const fs::path& path : files_under(folder.path(), "")) {
    EXPECT_EQ(static_cast<int>(fs::status(path).permissions()),
              fs::is_directory(path) ? 0700 : 0600)
        << path;
  }
}

TEST(NodePrivacy, LinksAndOpenFoldersAreRefused) {
  const RamDir folder;
  const auto refused = [&](const char* directory, std::string_view words) {
    return all_throw(ErrorCode::io_failed, words,
                     [&] { NodeJob{node_options(folder / directory, partner)}; });
  };
  on_first([&] {
    for (const char* name : {"elsewhere", "linked", "open"}) fs::create_directory(folder / name);
    fs::create_directory_symlink(folder / "elsewhere", folder / "linked/node-1");
    fs::create_directory_symlink("elsewhere", folder / "own");
    fs::create_directory_symlink("loop", folder / "loop");
    fs::permissions(folder / "open", fs::perms::all);
    write_file(folder / "file", "precious");
  });
  EXPECT_TRUE(refused("linked", "it is a link"));
  EXPECT_TRUE(refused("open", "any user may replace"));
  EXPECT_TRUE(refused("loop", "cannot follow"));
  EXPECT_TRUE(refused("file/inside", "Not a directory"));
  EXPECT_TRUE(fs::is_empty(folder / "elsewhere"));
  {
    NodeJob job(node_options(folder / "own", partner));
    job.begin();
    on_first([&] {
      fs::create_symlink(folder / "file",
                         files_under(folder / "elsewhere/node-0", "run-").at(0) / "slot-0.rank-0");
    });
    EXPECT_TRUE(all_throw(ErrorCode::io_failed, "not a regular file", [&] { job.save(1); }));
    job.save(1);
    EXPECT_EQ(read_file(folder / "file"), "precious");
  }
  if (geteuid() != 0) return;  // Only root can give things away.
  on_first([&] {
    EXPECT_EQ(lchown((folder / "own").c_str(), 12345, 12345), 0);
    EXPECT_EQ(lchown((folder / "elsewhere/node-1").c_str(), 12345, 12345), 0);
  });
  EXPECT_TRUE(refused("own", "another user's link"));
  EXPECT_TRUE(refused("elsewhere", "another user's"));
}

}  // namespace
}  // namespace belay::test
