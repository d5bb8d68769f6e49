#include <fmt/core.h>

#include <fstream>
#include <random>

#include "disk/folder/listing.hpp"
#include "faulty_file_system.hpp"
#include "sample.hpp"
#include "support/leaks.hpp"

namespace belay::test {
namespace {

using namespace detail;
namespace fs = std::filesystem;

class Differential : public testing::TestWithParam<int> {
 protected:
  void open(FileSystem& files = real_files()) {
    store = std::make_unique<DiskStore>(world(), options, log, files);
  }
  void TearDown() override {
    if (store) store->close(false);
  }

  /// Changes one byte, and returns how much all ranks have then written.
  std::int64_t save() {
    sample.description.info = {1, id + 1, id, static_cast<std::int64_t>(id + 1)};
    Bytes& bytes = largest();
    bytes[random() % bytes.size()] ^= std::byte{1};
    samples[++id] = sample;
    const std::int64_t before = bytes_written();
    save_fully(*store, sample.view(rank(), ranks()));
    Comm::Words written{bytes_written() - before};
    world().sum(written);
    return written[0];
  }
  Bytes& largest() {
    return std::ranges::max_element(sample.arrays, {},
                                    [](const auto& array) { return array.bytes.size(); })
        ->bytes;
  }
  [[nodiscard]] fs::path file(std::uint64_t step) const {
    return options.directory / fmt::format("step-{:08}.belay", step);
  }
  /// Returns the newest id.
  std::uint64_t expect_all_whole() {
    std::int64_t newest = 0;
    on_rank_zero([&] {
      for (const ListedCheckpoint& entry : list_folder(options.directory, real_files())) {
        if (entry.state == CheckpointState::unfinished) continue;
        ASSERT_FALSE(entry.problem) << entry.problem->what();
        expect_file(entry.path, samples.at(entry.info.id), ranks());
        newest = std::max<std::int64_t>(newest, entry.info.id);
      }
    });
    return world().max(newest);
  }
  static std::int64_t bytes_written() {
    std::ifstream counts("/proc/self/io");
    std::int64_t bytes = 0;
    for (std::string key; key != "wchar:" && counts >> key >> bytes;) {
    }
    return bytes;
  }

  TempDir dir;
  Log log{[](Severity, std::string_view) {}, 0};
  DiskOptions options{.directory = dir / "run",
                      .keep = 1,
                      .subfiles = GetParam(),
                      .read_retries = 0,
                      .differential = true};
  Sample sample = small_sample({}, 1'000'000);
  std::map<std::uint64_t, Sample> samples;
  std::uint64_t id = 0;
  std::mt19937 random{1};
  std::unique_ptr<DiskStore> store;
};

TEST_P(Differential, WritesLittleButForAPeriodicFullWriteOfEachFile) {
  options.full_write_every = 3;
  open();
  const std::int64_t full = save();
  std::string writes;
  for (int round = 0; round < 9; ++round) {
    writes += save() > full / 3 ? 'F' : '.';
    EXPECT_EQ(expect_all_whole(), id);
  }
  EXPECT_EQ(writes, "F....FF..");
  std::exchange(store, nullptr)->close(false);
  on_rank_zero([&] { EXPECT_EQ(list_folder(options.directory, real_files()).size(), 1U); });
}

TEST_P(Differential, FollowsAStateThatGrowsAndShrinks) {
  options.keep = 2;
  open();
  for (const int rows :
       {300'000, 300'000, 300'000, 400'001, 7, 300'000, 200'000, 300'000, 300'000, 1, 300'000}) {
    sample = small_sample({}, rows);
    save();
    EXPECT_EQ(expect_all_whole(), id);
  }
}

TEST_P(Differential, NeverWritesToAFileThatHasAnotherName) {
  open();
  for (int round = 0; round < 3; ++round) save();
  on_rank_zero([&] {
    fs::create_directory(dir / "branch");
    for (const fs::path& path : fs::directory_iterator(options.directory)) {
      if (path.filename().string().starts_with("step-00000003"))
        fs::copy(path, dir / "branch" / path.filename(),
                 fs::copy_options::recursive | fs::copy_options::create_hard_links);
    }
  });
  for (int round = 0; round < 4; ++round) save();
  EXPECT_EQ(expect_all_whole(), id);
  expect_file(dir / "branch" / file(3).filename(), samples.at(3), ranks());
}

TEST_P(Differential, WritesAllOfAFileThatSomeoneHasReplacedOrRemoved) {
  open();
  for (int round = 0; round < 4; ++round) {
    save();
    on_rank_zero([&] {
      if (id == 1) fs::copy_file(file(1), dir / "first");
      if (id == 3) fs::copy_file(dir / "first", file(3), fs::copy_options::overwrite_existing);
      if (id == 4) fs::remove(file(4));
    });
  }
  for (int round = 0; round < 3; ++round) {
    save();
    EXPECT_EQ(expect_all_whole(), id);
  }
}

TEST_P(Differential, AKillOrAPowerCutAtAnyMomentLeavesTheKeptOnesWhole) {
  const LeaksAllowed killed_stores_keep_their_communicators;
  for (int k = 0, struck = 1; struck != 0 && !world().any(HasFailure()); ++k) {
    SCOPED_TRACE(k);
    const TempDir place("/dev/shm");
    options.directory = place / "run";
    sample = small_sample({}, 100'000);
    id = 0;
    FaultyFileSystem files(place.path());
    open(files);
    save();
    save();
    if (rank() == 0) files.kill_at(k);
    std::ignore = attempt([&] { save(); });
    store.reset();
    struck = world().any(files.struck()) ? 1 : 0;
    files.lose_unsynced(k % 2 == 0);
    EXPECT_GE(expect_all_whole(), struck != 0 ? 2U : 3U);
    open();
    std::exchange(store, nullptr)->close(false);
    on_rank_zero([&] {
      for (const ListedCheckpoint& entry : list_folder(options.directory, real_files()))
        EXPECT_EQ(entry.state, CheckpointState::current);
    });
  }
}

INSTANTIATE_TEST_SUITE_P(Subfiles, Differential, testing::Values(0, 2));

TEST(DifferentialOptions, AreRefusedWhereNoFileCouldBeUsedAgain) {
  const TempDir dir;
  const Log log({}, 0);
  for (DiskOptions options :
       {DiskOptions{.format = FileFormat::hdf5}, {.compression = Compression::lz4}, {.keep = 0}}) {
    options.directory = dir.path();
    options.differential = true;
    EXPECT_TRUE(all_throw(ErrorCode::invalid_argument, "disk.differential needs",
                          [&] { DiskStore(world(), options, log, real_files()); }));
  }
}

}  // namespace
}  // namespace belay::test
