#include <fmt/ranges.h>

#include "support/collective_counter.hpp"
#include "support/disk_fixture.hpp"

namespace belay::test {
namespace {

struct ScaleCosts {
  std::map<std::string, std::uint64_t> collectives;
  double memory_per_patch = 0;
  double file_per_patch = 0;
};

// Patches of one number, which on restart all move to the next rank.
ScaleCosts costs_on(MPI_Comm comm, int size, std::uint64_t patches,
                    const std::filesystem::path& folder) {
  const std::uint64_t count = patches / size;
  std::vector<std::uint64_t> keys(count);
  std::iota(keys.begin(), keys.end(), rank() * count);
  std::vector<std::uint64_t> cells = keys;
  Registry state;
  state.bind_patches<std::uint64_t>("u", 1, [&](PatchList<std::uint64_t>& list) {
    for (std::uint64_t at = 0; at < count; ++at) list.add({keys[at], 1, &cells[at]});
  });
  ScaleCosts costs;
  const auto measure = [&](const std::string& name, const std::function<void()>& work) {
    const std::uint64_t before = collectives();
    work();
    costs.collectives[name] = collectives() - before;
  };
  Service service(comm, state,
                  {.memory = {.depth = 1},
                   .node = {.directory = folder / "nodes",
                            .redundancy = partner,
                            .ranks_per_node = 1,
                            .background = false},
                   .disk = {.directory = folder / "disk", .background = false}});
  service.start();
  measure("step", [&] { EXPECT_FALSE(service.finish_step()); });
  measure("rollback", [&] { service.rollback(); });
  costs.memory_per_patch = 1.0 * state.memory_report().pool.snapshot_bytes / count;
  measure("node", [&] { service.snapshot({.level = Level::node}); });
  measure("disk", [&] { service.snapshot({.level = Level::disk}); });
  service.close();

  const auto file = folder / "disk/step-00000001.belay";
  costs.file_per_patch = 1.0 * std::filesystem::file_size(file) / patches;
  std::iota(keys.begin(), keys.end(), (rank() + 1) % size * count);
  measure("restart", [&] {
    Checkpoint checkpoint(comm, file);
    checkpoint.restore(state, {.keys = {{"u", keys}}});
    checkpoint.close();
  });
  EXPECT_TRUE(cells == keys);
  return costs;
}

ScaleCosts costs_with(int size, std::uint64_t patches) {
  const TempDir folder;
  ScaleCosts costs;
  on_ranks(size, [&](MPI_Comm comm, int its_size) {
    costs = costs_on(comm, its_size, patches, folder.path());
  });
  return costs;
}

TEST(Scale, CollectivesAndBytesPerPatchAreFlatUpToAMillionPatches) {
  const ScaleCosts few = costs_with(2, 10'000);
  const ScaleCosts many = costs_with(2, 1'000'000);
  if (rank() >= 2) return;
  EXPECT_EQ(many.collectives, few.collectives);
  EXPECT_EQ(many.collectives.at("step"), 1U);
  EXPECT_NEAR(many.memory_per_patch / few.memory_per_patch, 1, 0.13);
  EXPECT_NEAR(many.file_per_patch / few.file_per_patch, 1, 0.02);
}

TEST(Scale, CollectivesDoNotGrowWithTheRanks) {
  const ScaleCosts two = costs_with(2, 640);
  for (int size = 4; size <= ranks(); size *= 2) {
    const ScaleCosts more = costs_with(size, 640);
    if (rank() >= 2) continue;
    EXPECT_EQ(more.collectives, two.collectives) << size << " ranks";
  }
  if (rank() == 0) fmt::print("collectives from 2 to {} ranks: {}\n", ranks(), two.collectives);
}

}  // namespace
}  // namespace belay::test
