// The library against a plain model, under a seeded mix of every kind of fault.
//
// BELAY_STORM_FAULTS and BELAY_STORM_SEED set the size of the campaign and its first run. A killed
// service leaves its communicators behind, so one process takes at most about 1,000 faults.

#include <fmt/ranges.h>

#include <numeric>

#include "belay/inspect.hpp"
#include "disk/sample.hpp"
#include "storm_launch.hpp"
#include "support/disk_fixture.hpp"
#include "support/leaks.hpp"

namespace belay::test {
namespace {

namespace fs = std::filesystem;

/// One simulation, over several launches.
class StormRun {
 public:
  StormRun(unsigned seed, FaultCounts& counts) : random_(seed), counts_(counts) {
    const bool is_hdf5 = pick(4) == 0;
    options_.memory = {.every = 1 + pick(2),
                       .depth = 1 + pick(4),
                       .budget = pick(4) == 0 ? 3'500'000U : 0U,
                       .thinning = pick(4) == 0};
    options_.node = {.every = 1 + pick(4),
                     .directory = folder_ / "node",
                     .keep = 1 + pick(2),
                     .ranks_per_node = 1,
                     .background = pick(3) != 0};
    options_.disk = {.every = 1 + pick(6),
                     .directory = folder_ / "disk",
                     .format = is_hdf5 ? FileFormat::hdf5 : FileFormat::mpiio,
                     .compression = pick(4) == 0 ? Compression::lz4 : Compression::none,
                     .keep = 1 + pick(3),
                     .subfiles = !is_hdf5 && pick(4) == 0 ? 2 : 0,
                     .background = pick(3) != 0,
                     .read_retries = 0};
    options_.disk.differential =
        !is_hdf5 && options_.disk.compression == Compression::none && pick(2) == 0;
    options_.recovery = {.attempts_per_snapshot = 1 + pick(3), .attempts = 60};
    options_.logger = [](Severity, std::string_view message) {
      if (std::getenv("BELAY_STORM_VERBOSE") != nullptr) fmt::print("{}\n", message);
    };
  }

  void run() {
    int size = ranks();
    for (int launch = 0, goes_on = 1;
         launch < 6 && goes_on != 0 && !world().any(testing::Test::HasFailure()); ++launch) {
      SCOPED_TRACE(fmt::format("launch {}", launch));
      if (pick(3) == 0) size = 1 + pick(ranks());
      options_.node.redundancy = size > 1 ? Redundancy{size - 1, 1} : no_redundancy;
      const TempDir scratch("/dev/shm");
      const unsigned seed = random_();
      on_first_ranks(size, [&](const detail::Comm& comm) {
        goes_on = StormLaunch(comm.handle(), options_, scratch.path(), seed, model_, counts_).live()
                      ? 1
                      : 0;
      });
      MPI_Bcast(&goes_on, 1, MPI_INT, 0, MPI_COMM_WORLD);
      std::mt19937 choices(random_());
      on_rank_zero([&] {
        expect_bounded_folders();
        strike_between_launches(size, choices);
      });
      model_.share();
    }
  }

 private:
  int pick(int count) { return static_cast<int>(random_() % count); }

  static std::vector<fs::path> files_below(const fs::path& folder, std::string_view start) {
    std::vector<fs::path> files;
    std::error_code missing;
    for (const auto& entry : fs::recursive_directory_iterator(folder, missing)) {
      if (entry.is_regular_file() && entry.file_size() > 0 &&
          entry.path().filename().native().starts_with(start))
        files.push_back(entry);
    }
    std::ranges::sort(files);
    return files;
  }

  // Retries pin what there was, and a kill may come between a commit and its retention.
  void expect_bounded_folders() const {
    const auto is_current = [&](const fs::path& file) {
      return file.parent_path() == options_.disk.directory;
    };
    EXPECT_LE(std::ranges::count_if(files_below(options_.disk.directory, "step-"), is_current),
              (2 * options_.disk.keep) + 3);
    EXPECT_LE(std::ssize(files_below(options_.node.directory, "slot-")),
              2 * ranks() * ((2 * options_.node.keep) + 1));
  }

  void strike_between_launches(int size, std::mt19937& choices) {
    const auto damage_one_of = [&](const std::vector<fs::path>& files) {
      if (files.empty()) return false;
      const fs::path& file = files[choices() % files.size()];
      flip(file, choices() % fs::file_size(file));
      return true;
    };
    const unsigned kind = choices() % 6;
    if (kind == 0 &&
        fs::remove_all(options_.node.directory / fmt::format("node-{}", choices() % size)) != 0) {
      ++counts_["lost node"];
      if (size == 1 || std::exchange(has_lost_node_, true)) model_.floors.node = -1;
    } else if (kind == 1 && damage_one_of(files_below(options_.node.directory, "slot-"))) {
      ++counts_["damaged node copy"];
      has_lost_node_ = true;
      model_.floors.node = -1;
    } else if (kind == 2 && damage_one_of(files_below(options_.disk.directory, "step-"))) {
      ++counts_["damaged checkpoint"];
      model_.floors.disk = -1;
      model_.floors.is_disk_damaged = true;
    }
  }

  std::mt19937 random_;
  FaultCounts& counts_;
  TempDir folder_{"/dev/shm"};
  Options options_;
  StormModel model_;
  bool has_lost_node_ = false;
};

TEST(ApiStorm, NeverGivesWrongBytesHangsOrLosesStoredWork) {
  const LeaksAllowed killed_services_keep_their_communicators;
  const auto setting_or = [](const char* variable, int otherwise) {
    const char* text = std::getenv(variable);
    return text != nullptr ? std::stoi(text) : otherwise;
  };
  FaultCounts counts;
  int faults = 0;
  for (int seed = setting_or("BELAY_STORM_SEED", 1); faults < setting_or("BELAY_STORM_FAULTS", 250);
       ++seed) {
    SCOPED_TRACE(fmt::format("BELAY_STORM_SEED={}", seed));
    StormRun(seed, counts).run();
    if (world().any(HasFailure())) return;
    faults = std::accumulate(counts.begin(), counts.end(), 0,
                             [](int sum, const auto& kind) { return sum + kind.second; });
    MPI_Bcast(&faults, 1, MPI_INT, 0, MPI_COMM_WORLD);
  }
  if (rank() == 0) fmt::print("{} faults: {}\n", faults, counts);
}

}  // namespace
}  // namespace belay::test
