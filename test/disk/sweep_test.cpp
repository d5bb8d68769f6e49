// Fails, and kills, every file operation of a short job on every rank in turn.

#include "disk/folder/listing.hpp"
#include "faulty_file_system.hpp"
#include "sample.hpp"

namespace belay::test {
namespace {

using namespace detail;
namespace fs = std::filesystem;

enum class Fault { error, kill, power_cut };

/// What a restart may find: the state before the action that was under way, or the one after it.
struct Allowed {
  std::uint64_t before = 0;
  std::uint64_t after = 0;
};

std::int64_t step_of(std::uint64_t id) { return id == 5 ? 10 : 10 * static_cast<std::int64_t>(id); }
// A few pages, so that ranks write both their own and seams.
constexpr std::uint64_t rows = 40'000;
Sample sample_of(std::uint64_t id) { return small_sample({1, id, 0, step_of(id)}, rows); }
const Log silent([](Severity, std::string_view) {}, 0);

/// Starts with checkpoints 0 to 2. Saves 3, which retires 0; rolls back to 1, which abandons two;
/// and saves 5 under the name of 1.
class Job {
 public:
  Job(DiskOptions options, FaultyFileSystem& files, bool goes_on)
      : options_(std::move(options)), files_(files), goes_on_(goes_on) {}

  Allowed run() {
    act(2, [&] { store_ = std::make_unique<DiskStore>(world(), options_, silent, files_); });
    if (!store_) return allowed_;
    act(2, [&] { store_->continue_from(sample_of(2).description.info); });
    act(3, [&] { save(3); });
    act(1, [&] { store_->continue_from(sample_of(1).description.info); });
    act(5, [&] { save(5); });
    store_->close(false);
    return allowed_;
  }

 private:
  void save(std::uint64_t id) { save_fully(*store_, sample_of(id).view(rank(), ranks())); }

  void act(std::uint64_t newest_after, const std::function<void()>& action) {
    if (dead_) return;
    allowed_.after = newest_after;
    auto error = attempt(action);
    const std::string text = error ? error->what() : "";
    EXPECT_EQ(world().broadcast(text, 0), text);
    if (error) {
      EXPECT_EQ(error->code(), ErrorCode::io_failed) << text;
      dead_ = !goes_on_;
      if (dead_) return;
      action();
    }
    allowed_.before = newest_after;
  }

  DiskOptions options_;
  FaultyFileSystem& files_;
  bool goes_on_;
  bool dead_ = false;
  Allowed allowed_{2, 2};
  std::unique_ptr<DiskStore> store_;
};

void expect_restart(const DiskOptions& options, const Allowed& allowed) {
  FaultyFileSystem files;
  const auto store = std::make_unique<DiskStore>(world(), options, silent, files);
  const auto candidates = store->candidates();
  ASSERT_FALSE(candidates.empty());
  const std::uint64_t id = candidates[0].info.id;
  EXPECT_TRUE(id == allowed.before || id == allowed.after)
      << id << " is neither " << allowed.before << " nor " << allowed.after;
  expect_shares(world(), *store->open(candidates[0]), sample_of(id));
  store->close(false);
  if (rank() != 0) return;
  for (const ListedCheckpoint& entry : list_folder(options.directory, files)) {
    SCOPED_TRACE(entry.path);
    ASSERT_NE(entry.state, CheckpointState::unfinished);
    ASSERT_FALSE(entry.problem) << entry.problem->what();
    expect_file(entry.path, sample_of(entry.info.id), ranks());
  }
}

void sweep(DiskOptions options, Fault fault) {
  const TempDir dir;
  options.read_retries = 0;
  options.keep = 3;
  options.directory = dir / "start";
  {
    const auto store = std::make_unique<DiskStore>(world(), options, silent, real_files());
    for (const int id : {0, 1, 2}) save_fully(*store, sample_of(id).view(rank(), ranks()));
    store->close(false);
  }
  options.directory = dir / "case/folder";
  for (int victim = 0; victim < ranks(); ++victim) {
    for (int k = 0;; ++k) {
      SCOPED_TRACE(fmt::format("operation {} on rank {}", k, victim));
      on_rank_zero([&] {
        fs::remove_all(dir / "case");
        fs::create_directory(dir / "case");
        fs::copy(dir / "start", options.directory, fs::copy_options::recursive);
      });
      FaultyFileSystem files(dir / "case");
      if (rank() == victim) fault == Fault::error ? files.fail_at(k) : files.kill_at(k);
      const Allowed allowed = Job(options, files, fault == Fault::error).run();
      const bool struck = world().any(files.struck());
      files.lose_unsynced(fault == Fault::power_cut);
      MPI_Barrier(MPI_COMM_WORLD);
      expect_restart(options, allowed);
      if (world().any(testing::Test::HasFailure())) return;
      if (!struck) {
        EXPECT_TRUE(k > 5 || (victim == 1 && ranks() > 2)) << k;  // That one has no rows.
        EXPECT_EQ(allowed.before, 5);
        break;
      }
    }
  }
}

class Sweep : public testing::TestWithParam<Fault> {};

TEST_P(Sweep, OneFile) { sweep({}, GetParam()); }
TEST_P(Sweep, Subfiles) { sweep({.compression = Compression::lz4, .subfiles = 2}, GetParam()); }
TEST_P(Sweep, Hdf5) { sweep({.format = FileFormat::hdf5}, GetParam()); }

INSTANTIATE_TEST_SUITE_P(Faults, Sweep,
                         testing::Values(Fault::error, Fault::kill, Fault::power_cut));

}  // namespace
}  // namespace belay::test
