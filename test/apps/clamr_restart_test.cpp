#include <fmt/core.h>
#include <openssl/evp.h>

#include <algorithm>
#include <belay/belay.hpp>
#include <map>

#include "apps/clamr_support.hpp"

namespace clamr::test {
namespace {

namespace fs = std::filesystem;
using Names = std::vector<std::string>;

const std::string problem = "-n 16 -l 2 ";

std::string clean_digest(const std::string& flags) {
  return run(flags, MPI_COMM_SELF).ending.value().digest;
}

std::string name_of(int step, const std::string& extension = ".belay") {
  return fmt::format("step-{:08}{}", step, extension);
}

// Does `work` on the first `count` ranks, while the others wait.
void on_ranks(int count, const std::function<void(MPI_Comm)>& work) {
  MPI_Comm comm = MPI_COMM_NULL;
  MPI_Comm_split(MPI_COMM_WORLD, rank() < count ? 0 : MPI_UNDEFINED, 0, &comm);
  if (comm != MPI_COMM_NULL) {
    work(comm);
    MPI_Comm_free(&comm);
  }
  MPI_Barrier(MPI_COMM_WORLD);
}

void expect_restart(const Report& report, int step, const std::string& digest) {
  ASSERT_EQ(report.error.value_or(""), "");
  EXPECT_EQ(report.restarted_from.value().step, step);
  EXPECT_EQ(report.restarted_from.value().level, belay::Level::disk);
  EXPECT_EQ(report.ending.value().digest, digest);
}

void expect_error(const Report& report, const std::string& words) {
  EXPECT_NE(report.error.value_or("").find(words), std::string::npos) << report.error.value_or("");
}

class Restart : public testing::Test {
 protected:
  Report save(const std::string& flags) { return run(flags + " --dir " + folder.string()); }
  [[nodiscard]] std::string from(const std::string& name = "") const {
    return " -R " + (folder / name).string();
  }

  // Every file under the test's folder, with its bytes.
  [[nodiscard]] std::map<fs::path, std::string> files() const {
    MPI_Barrier(MPI_COMM_WORLD);
    std::map<fs::path, std::string> all;
    for (const auto& entry : fs::recursive_directory_iterator(temp.path())) {
      const bool has_bytes = entry.is_regular_file() && entry.path().has_extension();
      all[entry.path()] = has_bytes ? read_file(entry.path()) : "";
    }
    MPI_Barrier(MPI_COMM_WORLD);
    return all;
  }
  [[nodiscard]] Names checkpoints() const {
    Names names;
    for (const auto& [path, bytes] : files()) {
      const bool is_checkpoint = path.extension() == ".belay" || path.extension() == ".h5";
      if (is_checkpoint) names.push_back(path.lexically_relative(folder));
    }
    return names;
  }
  void damage(const std::string& name) const {
    on_ranks(1, [&](MPI_Comm) {
      std::string bytes = read_file(folder / name);
      for (std::size_t at = bytes.size() / 4; at < bytes.size() / 2; ++at) bytes[at] ^= 1;
      write_file(folder / name, bytes);
    });
  }
  // A checkpoint at step 0 whose bytes are sound, of a state that `spoil` has changed.
  void forge(const std::function<void(State&)>& spoil) const {
    on_ranks(1, [&](MPI_Comm comm) {
      fs::remove_all(folder);
      Model model(Problem::circle, {16, 2}, comm);
      spoil(model.state);
      belay::Service service(comm, model.registry, {.disk = {.every = 1, .directory = folder}});
      service.start();
      service.close();
    });
  }

  TempDir temp;
  fs::path folder = temp / "backups";
};

TEST_F(Restart, EitherFormatOnAnyRanksEndsAsARunThatNeverStopped) {
  const std::string digest = clean_digest(problem + "-t 24");
  for (const std::string format : {"mpiio", "hdf5"}) {
    for (int writers = 1; writers <= ranks(); ++writers) {
      const std::string dir = folder / (format + std::to_string(writers));
      on_ranks(writers, [&](MPI_Comm comm) {
        run(problem + "-t 13 -c 50 --format " + format + " --dir " + dir, comm);
      });
      for (int readers = 1; readers <= ranks(); ++readers) {
        SCOPED_TRACE(dir + " on " + std::to_string(readers));
        on_ranks(readers,
                 [&](MPI_Comm comm) { expect_restart(run("-t 24 -R " + dir, comm), 13, digest); });
      }
    }
  }
}

TEST_F(Restart, AtEveryStepAcrossRefinementAndCoarsening) {
  const std::string small = problem + "-t ";
  constexpr int last = 17;
  std::vector<std::uint64_t> cells;
  for (int step = 0; step <= last; ++step) {
    const Ending ending = save(small + std::to_string(step) + " -c 100 --resume").ending.value();
    EXPECT_EQ(ending.digest, clean_digest(small + std::to_string(step))) << step;
    cells.push_back(ending.cells);
  }
  EXPECT_NE(std::ranges::adjacent_find(cells, std::less{}), cells.end());
  EXPECT_NE(std::ranges::adjacent_find(cells, std::greater{}), cells.end());
}

TEST_F(Restart, SavesAtTheStartEveryIntervalAndTheEndAndKeepsThree) {
  save(problem + "-t 7 -c 5");
  EXPECT_EQ(checkpoints(), (Names{name_of(0), name_of(5), name_of(7)}));
  save("-t 15 -c 5 --resume");
  EXPECT_EQ(checkpoints(), (Names{name_of(7), name_of(10), name_of(15)}));
  const auto before = files();
  EXPECT_EQ(save("-t 3 -c 5 --resume").ending.value().step, 15);
  EXPECT_EQ(files(), before);
}

TEST_F(Restart, CompressedFilesAreSmallerAndRestoreTheSame) {
  const std::string wide = "-n 64 -l 1 ";
  const std::string digest = clean_digest(wide + "-t 6");
  for (const auto& [format, extension] : {std::pair{"mpiio", ".belay"}, {"hdf5", ".h5"}}) {
    std::map<std::string, std::uintmax_t> bytes;
    for (const std::string method : {"none", "lz4", "zstd"}) {
      folder = temp / (format + method);
      save(wide + "-t 3 -c 9 --format " + format + " --compress " + method);
      bytes[method] = fs::file_size(folder / name_of(3, extension));
      expect_restart(run("-t 6" + from(name_of(3, extension))), 3, digest);
    }
    EXPECT_LT(bytes["lz4"], bytes["none"]) << format;
    EXPECT_LT(bytes["zstd"], bytes["none"]) << format;
  }
}

TEST_F(Restart, DigestIsTheMd5OfTheCheckpointsArrays) {
  const std::string digest = save(problem + "-t 7 -c 5").ending.value().digest;
  belay::Registry registry;
  belay::Checkpoint checkpoint(MPI_COMM_SELF, folder / name_of(7));
  checkpoint.restore(registry, {.extra = belay::RestoreOptions::Extra::adopt});
  checkpoint.close();
  std::vector<std::byte> bytes;
  for (const char* name : {"mesh/level", "mesh/i", "mesh/j", "state/H", "state/U", "state/V"}) {
    std::ranges::copy(registry.get(name).read_bytes(), std::back_inserter(bytes));
  }
  std::array<unsigned char, 16> md5{};
  EVP_Digest(bytes.data(), bytes.size(), md5.data(), nullptr, EVP_md5(), nullptr);
  std::string text;
  for (const unsigned char byte : md5) text += fmt::format("{:02x}", byte);
  EXPECT_EQ(digest, text);
}

TEST_F(Restart, WithoutAnIntervalNoFolderIsMadeOrChanged) {
  save(problem + "-t 10 -c 5");
  const auto before = files();
  expect_restart(save("-t 12" + from(name_of(5))), 5, clean_digest(problem + "-t 12"));
  run("-t 12 --dir " + (temp / "other").string() + " --node-dir " + (temp / "node").string() +
      from());
  EXPECT_FALSE(run(problem + "-t 1 --resume --dir " + (temp / "new").string()).restarted_from);
  EXPECT_EQ(files(), before);
  EXPECT_EQ(save("-t 11 --resume").restarted_from.value().step, 10);
}

TEST_F(Restart, FlagsWinOverABackupButTheGridMustMatch) {
  save(problem + "-t 10 -c 5 --cfl 0.5");
  EXPECT_EQ(run("-t 11" + from()).ending.value().cfl, 0.5);
  EXPECT_EQ(run(problem + "-t 11 --cfl 0.25" + from()).ending.value().cfl, 0.25);
  const Names before = checkpoints();
  EXPECT_THROW(save("-n 17 -c 5" + from(name_of(5))), UsageError);
  EXPECT_THROW(save("-l 1 -c 5 --resume"), UsageError);
  EXPECT_EQ(checkpoints(), before);
}

TEST_F(Restart, ResumeNeedsTheStateFileOnlyIfThereNeverWasACopy) {
  const std::string flags = "-t 8 -c 5 --resume --initial-state " + (temp / "absent.crx").string();
  expect_error(save(flags), "absent.crx");
  save(problem + "-t 5 -c 5");
  expect_restart(save(flags), 5, clean_digest(problem + "-t 8"));
}

TEST_F(Restart, DamagedCheckpointsAreSkippedButNeverMeanAFreshStart) {
  save(problem + "-t 5 -c 5");
  damage(name_of(5));
  expect_restart(run("-t 9" + from()), 0, clean_digest(problem + "-t 9"));
  expect_error(run("-t 9" + from(name_of(5))), name_of(5));
  damage(name_of(0));
  expect_error(save(problem + "-t 9 -c 5 --resume"), "no older checkpoint is sound");
}

TEST_F(Restart, RollbackEscalatesToDisk) {
  const std::string digest = clean_digest(problem + "-t 20");
  for (const std::string ring : {"", "-C 4 -b 1 --inject snapshot@17 "}) {
    const Report report = save(problem + ring + "-t 20 -c 10 --inject nan@18");
    EXPECT_EQ(report.rollbacks.at(0).restored.level, belay::Level::disk);
    EXPECT_EQ(report.rollbacks.at(0).restored.step, 10);
    EXPECT_EQ(report.ending.value().digest, digest);
  }
}

TEST_F(Restart, FaultUpToTheFirstStepIsIgnoredEvenInAReplay) {
  save(problem + "-t 10 -c 5");
  const Report report = save(
      "-t 14 -c 5 --resume --inject nan@10 --inject nan@11 --inject nan@12 "
      "--inject nan@13 --inject nan@8 --cfl 400");
  ASSERT_GT(report.rollbacks.size(), 4);
  EXPECT_LT(report.rollbacks.at(4).restored.step, 8);
  for (const belay::Fall& fall : report.rollbacks) {
    const bool is_injected = fall.fault.reason.find("nan") != std::string::npos;
    EXPECT_FALSE(is_injected && (fall.failed_step == 8 || fall.failed_step == 10));
  }
}

TEST_F(Restart, GivingUpLeavesTheLastGoodStateAndTheFailedOne) {
  expect_error(save(problem + "-t 9 -C 1 -c 5 --cfl 1e300"), "gave up");
  std::map<std::int64_t, bool> failed_by_step;
  for (const std::string& name : checkpoints()) {
    belay::Checkpoint checkpoint(MPI_COMM_WORLD, folder / name);
    failed_by_step[checkpoint.contents().info.step] = checkpoint.contents().failed;
    checkpoint.close();
  }
  EXPECT_EQ(failed_by_step, (std::map<std::int64_t, bool>{{0, false}, {1, true}}));
  expect_restart(save("-t 9 --resume --cfl 0.8"), 0, clean_digest(problem + "-t 9"));
}

TEST_F(Restart, ForeignCheckpointIsRefused) {
  {
    belay::Registry registry;
    registry.allocate<double>("state/H", 3);
    belay::Service service(MPI_COMM_WORLD, registry, {.disk = {.every = 1, .directory = folder}});
    service.start();
    service.close();
  }
  expect_error(run(from()), "not a checkpoint of clamr_mini");
  expect_error(save("--resume"), "not a checkpoint of clamr_mini");
  expect_error(run(from("absent")), "absent");
}

TEST_F(Restart, InconsistentCheckpointIsRefused) {
  const auto set = [](const char* name, std::int32_t value) {
    return [=](State& state) { state.registry().get<std::int32_t>(name).write()[0] = value; };
  };
  const std::vector<std::pair<std::function<void(State&)>, std::string>> cases{
      {set("grid/n", 0), "grid size is 0"},
      {set("grid/levels", 99), "finest level is 99"},
      {set("grid/n", 17), "leave a hole"},
      {set("mesh/level", -1), "outside the grid"},
      {set("mesh/j", 1 << 30), "outside the grid"},
      {set("mesh/i", 1), "overlap"},
      {[](State& state) { state.cfl = 0; }, "Courant number is 0"},
      {[](State& state) { state.energy.initial = -1; }, "initial energy is -1"}};
  for (const auto& [spoil, words] : cases) {
    forge(spoil);
    const Report report = run(from(name_of(0)));
    expect_error(report, words);
    expect_error(report, name_of(0));
  }
}

}  // namespace
}  // namespace clamr::test
