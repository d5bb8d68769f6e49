// What a block-structured code in C needs.

#include <cmath>
#include <map>
#include <numeric>

#include "belay/belay.hpp"
#include "belay/inspect.h"
#include "c_fixture.hpp"

namespace belay::test {
namespace {

/// Patches of 2 x (key + 1) cells, with one ghost cell along the rows. A cell holds its key.
struct Blocks {
  static int list(belay_boxes* list, void* self) {
    for (auto& [key, cells] : static_cast<Blocks*>(self)->cells) {
      const belay_patch patch{.key = key,
                              .shape = {2, std::ssize(cells) / 2 - 2},
                              .data = cells.data(),
                              .ghosts = {0, 1}};
      belay_add_patch(list, &patch);
    }
    return 0;
  }
  static int allocate(const belay_patch* patches, std::size_t count, void* self) {
    auto& cells = static_cast<Blocks*>(self)->cells;
    cells.clear();
    for (const belay_patch& patch : std::span(patches, count))
      cells[patch.key].assign(2 * (patch.shape[1] + 2), -1);
    return 0;
  }
  void add(std::uint64_t key) {
    cells[key].assign(2 * (key + 3), key);
    for (const auto ghost : {0UL, key + 2, key + 3, (2 * key) + 5}) cells[key][ghost] = -1;
  }

  std::map<std::uint64_t, std::vector<double>> cells;
};

class CBlocks : public CApi {
 protected:
  CBlocks() {
    EXPECT_OK(belay_bind_patches(state, "fine/u", BELAY_FLOAT64, 2, Blocks::list, Blocks::allocate,
                                 &blocks, 0, "checks=non_negative"));
    blocks.add(rank());
    EXPECT_OK(belay_set_option(options, "disk.directory", folder.path().c_str()));
  }
  void save(std::int64_t step) {
    EXPECT_OK(belay_snapshot(service, BELAY_LEVEL_DISK, step, nullptr));
    EXPECT_OK(belay_wait(service));
  }
  double statistic(const char* key) {
    double value = -1;
    EXPECT_OK(belay_statistic(service, key, &value));
    return value;
  }

  TempDir folder;
  Blocks blocks;
};

TEST_F(CBlocks, PatchesRollBackAcrossARegrid) {
  make_service();
  int rollbacks = 0;
  EXPECT_OK(belay_on_rollback(
      service, [](void* count) { return ++*static_cast<int*>(count) - 1; }, &rollbacks));
  EXPECT_OK(belay_start(service, 0));
  const auto before = blocks.cells;
  blocks.add(10 + rank());
  if (is_last_rank()) blocks.cells[rank()][1] = NAN;
  EXPECT_EQ(finish_step(), 1);
  EXPECT_EQ(blocks.cells, before);
  EXPECT_EQ(rollbacks, 1);
  EXPECT_TRUE(std::string(belay_fault_reason(service)).find("patch 3") != std::string::npos);
  EXPECT_EQ(statistic("falls") + statistic("memory.restores"), 2);
  EXPECT_TRUE(fails(belay_statistic(service, "disk.falls", nullptr), BELAY_INVALID_ARGUMENT,
                    "is no statistic"));
  const char* table = "";
  EXPECT_OK(belay_statistics_table(service, &table));
  EXPECT_TRUE(std::string(table).find("memory") != std::string::npos) << table;
}

TEST_F(CBlocks, ABadPatchFailsTheCallOnAllRanks) {
  const auto list = [](belay_boxes* patches, void*) {
    const belay_patch patch{.key = 7, .shape = {is_last_rank() ? -1 : 0}};
    if (is_last_rank()) belay_add_patch(patches, &patch);
    return 0;
  };
  EXPECT_OK(belay_bind_patches(state, "bad", BELAY_INT32, 1, list, nullptr, nullptr, 0, nullptr));
  EXPECT_TRUE(
      fails(belay_bind_patches(state, "deep", BELAY_INT32, 7, list, nullptr, nullptr, 0, nullptr),
            BELAY_LIMIT_EXCEEDED, "6 dimensions"));
  make_service();
  EXPECT_TRUE(fails(belay_start(service, 0), BELAY_INVALID_ARGUMENT, "patch 7 has a shape"));
}

TEST_F(CBlocks, AGroupIsRetriedAlone) {
  double flux = 1;
  double coarse = 1;
  EXPECT_OK(belay_bind(state, "fine/flux", BELAY_FLOAT64, &flux, 1, BELAY_GROUP_ONLY, nullptr));
  EXPECT_OK(belay_bind(state, "coarse/u", BELAY_FLOAT64, &coarse, 1, 0, nullptr));
  make_service();
  EXPECT_OK(belay_start(service, 0));
  int good = 0;
  EXPECT_OK(belay_snapshot_group(service, "fine", 1, &good));
  EXPECT_EQ(good, 1);
  flux = coarse = blocks.cells[rank()][1] = -2;
  EXPECT_OK(belay_check_group(service, "fine", 1, &good));
  EXPECT_EQ(good, 0);
  EXPECT_OK(belay_rollback_group(service, "fine"));
  EXPECT_EQ(std::tuple(flux, coarse, blocks.cells[rank()][1]), std::tuple(1, -2, rank()));
  EXPECT_TRUE(fails(belay_rollback_group(service, is_last_rank() ? nullptr : "fine"),
                    BELAY_NOTHING_TO_RESTORE, "group"));
  EXPECT_OK(belay_drop_group(service, "fine"));
  EXPECT_TRUE(
      fails(belay_rollback_group(service, "fine"), BELAY_NOTHING_TO_RESTORE, "no snapshot"));
}

TEST_F(CBlocks, TheReplayCheckFindsStateThatIsNotRegistered) {
  make_service();
  EXPECT_OK(belay_start(service, 0));
  static double hidden = 0;
  static double increment = 0;
  const auto step = [](void* self) {
    static_cast<Blocks*>(self)->cells[rank()][1] += (hidden += increment);
    return 0;
  };
  for (increment = 0; increment < 2; ++increment) {
    int same = -1;
    EXPECT_OK(belay_check_replay(service, step, nullptr, &blocks, &same));
    EXPECT_EQ(same, 1 - increment) << belay_fault_reason(service);
  }
}

TEST_F(CBlocks, RestoresInStagesAndFallsBackFromDamage) {
  static std::int64_t shift = 0;
  static std::string log;
  EXPECT_OK(belay_bind(state, "mesh/shift", BELAY_INT64, &shift, 1, BELAY_REPLICATED, nullptr));
  EXPECT_OK(belay_set_logger(
      options,
      [](int severity, const char* message, void*) {
        if (severity == BELAY_SEVERITY_WARNING) log += message;
      },
      nullptr));
  make_service();
  for (shift = 1; shift <= 2; ++shift) {
    if (shift == 2) blocks.cells[rank()][1] = 123.456;
    save(shift);
  }
  end_service();
  if (rank() == 0) {
    const double mark = 123.456;
    std::string bytes = read_file(folder / "step-00000002.belay");
    bytes.at(bytes.find(std::string(reinterpret_cast<const char*>(&mark), sizeof mark))) ^= 1;
    write_file(folder / "step-00000002.belay", bytes);
  }
  make_service();
  const auto restorer = [](belay_checkpoint* checkpoint, void* own) {
    const belay_patch* patches = nullptr;
    std::size_t count = 0;
    EXPECT_OK(belay_stored_patches(checkpoint, "fine/u", &patches, &count));
    EXPECT_EQ(count, 1U);
    EXPECT_TRUE(fails(belay_read_rows(checkpoint, "mesh/shift", 0, &count, 8), BELAY_INVALID_CALL,
                      "only restore"));
    EXPECT_OK(belay_restore(checkpoint, "mesh/"));
    const std::uint64_t key = (patches[0].key + shift) % ranks();
    belay_want_patches(static_cast<belay_service*>(own), "fine/u", &key, 1);
    return belay_restore(checkpoint, nullptr);
  };
  EXPECT_OK(belay_set_restorer(service, restorer, service));
  EXPECT_OK(belay_resume(service, nullptr));
  Blocks expected;
  expected.add((rank() + 1) % ranks());
  EXPECT_EQ(blocks.cells, expected.cells);
  EXPECT_EQ(log.find("skipping a checkpoint") != std::string::npos, rank() == 0) << log;
}

TEST_F(CBlocks, ListsAndReadsACheckpointOfEitherFormat) {
  std::array<std::int32_t, 6> rows{};
  std::iota(rows.begin(), rows.end(), 6 * rank());
  EXPECT_OK(belay_bind(state, "rows", BELAY_INT32, rows.data(), 2, 0, "row_shape=3"));
  EXPECT_OK(belay_set_attribute_text(state, "rows", "unit", "m"));
  const std::int64_t domain[] = {ranks(), 3};
  const belay_box box{.origin = {rank(), 5}, .shape = {1, 3}, .data = rows.data()};
  EXPECT_OK(belay_bind_field(state, "q", BELAY_INT32, 2, domain, &box, 0,
                             "components=a b, first_cell=0x5"));
  for (const char* format : {"mpiio", "hdf5"}) {
    EXPECT_OK(belay_set_option(options, "disk.format", format));
    make_service();
    save(4);
    belay_checkpoint* file = nullptr;
    EXPECT_OK(belay_open(folder.path().c_str(), &file));
    const belay_contents* contents = nullptr;
    EXPECT_OK(belay_get_contents(file, &contents));
    EXPECT_EQ(std::tuple(contents->step, contents->ranks, contents->names),
              std::tuple(4, ranks(), 3));
    std::array<const belay_stored*, 3> stored{};
    for (std::size_t at = 0; at < 3; ++at) EXPECT_OK(belay_get_stored(file, at, &stored.at(at)));
    EXPECT_EQ(std::tuple(std::string(stored[0]->name), stored[0]->kind, stored[0]->dimensions),
              std::tuple("fine/u", BELAY_KIND_PATCHES, 2));
    EXPECT_EQ(std::tuple(std::string(stored[1]->components[1]), stored[1]->first_cell[1]),
              std::tuple("b", 5));
    EXPECT_EQ(std::tuple(stored[2]->shape[0], stored[2]->shape[1], stored[2]->type),
              std::tuple(2 * ranks(), 3, BELAY_INT32));
    EXPECT_STREQ(static_cast<const char*>(stored[2]->attributes[0].values), "m");

    std::vector<std::int32_t> got(6);
    EXPECT_OK(belay_read_rows(file, "rows", 1, got.data(), 24));
    EXPECT_EQ(got, (std::vector{3, 4, 5, 6, 7, 8}));
    const std::int64_t origin[] = {1, 6};
    const std::int64_t shape[] = {3, 2};
    EXPECT_OK(belay_read_box(file, "q", origin, shape, 1, got.data(), 24, nullptr));
    EXPECT_EQ(got, (std::vector{10, 11, 16, 17, 22, 23}));
    std::vector<double> patch(6);
    EXPECT_OK(belay_read_patch(file, "fine/u", 2, patch.data(), 48));
    EXPECT_EQ(patch, std::vector<double>(6, 2));

    EXPECT_TRUE(
        fails(belay_read_rows(file, "rows", 7, got.data(), 24), BELAY_SIZE_MISMATCH, "whole rows"));
    EXPECT_TRUE(
        fails(belay_read_rows(file, "q", 0, got.data(), 4), BELAY_TYPE_MISMATCH, "not an array"));
    EXPECT_TRUE(fails(belay_read_patch(file, "fine/u", 1, patch.data(), 48), BELAY_SIZE_MISMATCH,
                      "32 bytes"));
    EXPECT_TRUE(fails(belay_read_patch(file, "fine/u", 9, patch.data(), 48), BELAY_UNKNOWN_NAME,
                      "no patch 9"));
    EXPECT_TRUE(fails(belay_read_box(file, "q", shape, shape, 0, got.data(), 24, nullptr),
                      BELAY_INVALID_ARGUMENT, "leaves the domain"));
    EXPECT_TRUE(fails(belay_restore(file, nullptr), BELAY_INVALID_CALL, "only a restorer"));
    belay_checkpoint_destroy(file);
  }
}

}  // namespace
}  // namespace belay::test
