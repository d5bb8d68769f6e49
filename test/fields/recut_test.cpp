#include <cmath>

#include "belay/inspect.hpp"
#include "comm/comm.hpp"
#include "fields/field_job.hpp"
#include "support/collective_counter.hpp"

namespace belay::test {
namespace {

FieldOptions random_field(std::mt19937_64& random) {
  const std::size_t dimensions = 1 + (random() % 4);
  constexpr std::array longest{200, 150, 30, 9};
  FieldOptions field{.checks = finite};
  std::vector<std::uint64_t> domain;
  Cell first;
  const bool has_nodes = random() % 2 == 0;
  for (std::size_t axis = 0; axis < dimensions; ++axis) {
    domain.push_back(1 + (random() % longest[dimensions - 1]));
    first.push_back(static_cast<std::int64_t>(random() % 20) - 10);
    field.nodal.push_back(has_nodes && random() % 2 == 0);
  }
  field.domain = Shape(domain);
  field.first_cell = CellIndex(first);
  field.components.resize(random() % 4);
  for (std::size_t at = 0; at < field.components.size(); ++at)
    field.components[at] = {fmt::format("c{}", at), at == 1 ? positive : Checks{}};
  field.interleaved = random() % 2 == 0;
  field.column_major = random() % 2 == 0;
  field.has_gaps = random() % 4 == 0;
  return field;
}

std::vector<std::string> digests_of(const std::filesystem::path& file) {
  CheckpointReader reader(file);
  EXPECT_TRUE(reader.verify().empty());
  std::vector<std::string> digests;
  for (std::size_t at = 0; const StoredArray& array : reader.contents().arrays) {
    const std::string digest = reader.compute_md5(at++);
    EXPECT_TRUE(array.md5.empty() || array.md5 == digest) << array.name;
    if (!array.name.ends_with("/table")) digests.push_back(digest);
  }
  return digests;
}

class Recut : public OnDisk {
 protected:
  void cut_twice(std::uint64_t seed) {
    std::mt19937_64 random(seed);
    const FieldOptions field = random_field(random);
    const TempDir place("/dev/shm");
    Options how{.memory = {.every = static_cast<int>(random() % 2)},
                .disk = {.every = 1,
                         .directory = place / "disk",
                         .format = GetParam(),
                         .compression = random() % 3 == 0 ? Compression::lz4 : Compression::none,
                         .md5 = random() % 2 == 0,
                         .background = random() % 2 == 0}};
    const bool from_nodes = random() % 4 == 0;
    if (from_nodes)
      how.node = {
          .every = 1, .directory = place / "node", .ranks_per_node = 1, .background = false};
    const int writers = 1 + static_cast<int>(random() % 4);
    const int readers = from_nodes ? writers : 1 + static_cast<int>(random() % 4);
    const auto written = random_cut(field, 1 + static_cast<int>(random() % 30), random);
    const auto read = random_cut(field, 1 + static_cast<int>(random() % 30), random);

    on_ranks(writers, [&, random](MPI_Comm comm, int size) mutable {
      FieldJob job(comm, field, how, static_cast<int>(random() % 3));
      job.u.take(random_share(written, job.me, size, random));
      job.u.fill(0.5);
      job.service.start();
    });
    random.discard(1000);
    on_ranks(readers, [&](MPI_Comm comm, int size) {
      const bool allocates = random() % 2 == 0;
      FieldJob job(comm, field, how, static_cast<int>(random() % 3), allocates);
      const auto mine = random_share(read, job.me, size, random);
      RestoreOptions restore;
      allocates ? void(restore.boxes["u"] = mine) : job.u.take(mine);
      EXPECT_EQ(job.service.resume(restore).value().level, from_nodes ? Level::node : Level::disk);
      EXPECT_TRUE(job.u.holds(0.5));
      EXPECT_TRUE(std::ranges::is_permutation(job.u.infos(), mine));
      job.u.fill(7);
      job.service.rollback();
      EXPECT_TRUE(job.u.holds(0.5));
      EXPECT_TRUE(std::ranges::is_permutation(job.u.infos(), mine));
      EXPECT_FALSE(job.service.finish_step());
    });
    if (rank() == 0) expect_the_same_digests(place / "disk");
  }

  void expect_the_same_digests(const std::filesystem::path& directory) const {
    const auto first = digests_of(directory / file(0).filename());
    EXPECT_EQ(digests_of(directory / file(1).filename()).front(), first.front());
    const FileFormat other = GetParam() == FileFormat::hdf5 ? FileFormat::mpiio : FileFormat::hdf5;
    convert_checkpoint(directory / file(1).filename(), directory / "converted", {.format = other});
    EXPECT_EQ(digests_of(directory / "converted").front(), first.front());
  }
};
INSTANTIATE_TEST_SUITE_P(, Recut, both_formats);

TEST_P(Recut, AnyCutOfAnyDomainGivesEveryCellOfAnother) {
  const int seeds = std::getenv("BELAY_TEST_THOROUGH") != nullptr ? 1000 : 30;
  const detail::Comm world(MPI_COMM_WORLD);
  for (int seed = 0; seed < seeds && !world.any(HasFailure()); ++seed) {
    SCOPED_TRACE(seed);
    cut_twice((2UL * seed) + static_cast<int>(GetParam()));
  }
}

TEST_P(Recut, SharedNodesGoBackToTheirBoxesOrComeFromTheLast) {
  const FieldOptions field{.domain = 9, .nodal = {true}};
  const std::vector<BoxInfo> halves{{0, 5}, {4, 5}};
  {
    FieldJob job(MPI_COMM_WORLD, field, options(1), 0);
    job.u.take(job.dealt(halves));
    for (auto& held : job.u.boxes) std::ranges::fill(held.values, held.info.origin[0]);
    job.service.start();
  }
  {
    FieldJob job(MPI_COMM_WORLD, field, options(never), 0);
    job.u.take(job.dealt({halves[1], halves[0]}));
    job.service.resume();
    for (auto& held : job.u.boxes)
      EXPECT_EQ(held.values, std::vector<double>(5, held.info.origin[0]));
  }
  FieldJob job(MPI_COMM_WORLD, field, options(never), 0);
  job.u.take(job.dealt({{0, 9}}));
  job.service.resume();
  for (auto& held : job.u.boxes)
    EXPECT_EQ(held.values, (std::vector<double>{0, 0, 0, 0, 4, 4, 4, 4, 4}));
}

TEST_P(Recut, WithoutAWishRanksGetTheSavedBoxes) {
  FieldOptions field = plane_field;
  field.has_gaps = true;
  on_ranks(3, [&](MPI_Comm comm, int) {
    FieldJob job(comm, field, options(1));
    job.take({plane_quarters[0], plane_quarters[3]}, 1);
    job.service.start();
  });
  FieldJob job(MPI_COMM_WORLD, field, options(never), 2, true);
  job.service.resume([&](Checkpoint& checkpoint) {
    const auto listed = checkpoint.boxes("u");
    checkpoint.restore(job.state);
    EXPECT_EQ(job.u.infos(), listed);
  });
  EXPECT_TRUE(job.u.holds(1));
  std::array count{std::ssize(job.u.boxes)};
  detail::Comm(MPI_COMM_WORLD).sum(count);
  EXPECT_EQ(count[0], 2);
}

TEST_P(Recut, ARollbackCrossesARegridOnEveryLevel) {
  for (const bool allocates : {true, false}) {
    for (const Level level : {Level::memory, Level::node, Level::disk}) {
      const TempDir place;
      Options how{.memory = {.every = level == Level::memory ? 1 : 0}};
      if (level == Level::node) how.node = {.every = 1, .directory = place.path()};
      if (level == Level::disk)
        how.disk = {.every = 1, .directory = place.path(), .format = GetParam()};
      FieldJob job(MPI_COMM_WORLD, plane_field, how, 1, allocates);
      job.take(plane_quarters, 1);
      job.service.start();
      job.service.wait();
      job.take(plane_columns, NAN);
      EXPECT_EQ(job.service.finish_step().value().restored.level, level);
      EXPECT_TRUE(job.u.holds(1));
      EXPECT_EQ(job.u.infos(), job.dealt(allocates ? plane_quarters : plane_columns));
    }
  }
}

TEST_P(Recut, BoxesLargerThanARoundArriveWhole) {
  const FieldOptions field{.domain = {130, 100, 200}};
  const auto run = [&](const std::vector<BoxInfo>& boxes, bool writes) {
    on_ranks(2, [&](MPI_Comm comm, int) {
      FieldJob job(comm, field, options(100, never));
      job.u.take(job.dealt(boxes));
      if (writes) job.u.fill(0);
      job.service.resume();
      EXPECT_TRUE(writes || job.u.holds(0));
    });
  };
  if (ranks() == 1) GTEST_SKIP();
  run({{{0, 0, 0}, {130, 100, 90}}, {{0, 0, 90}, {130, 100, 110}}}, true);
  run({{{0, 0, 0}, {1, 100, 200}}, {{1, 0, 0}, {129, 100, 200}}}, false);
}

TEST_P(Recut, TakesAsManyCollectivesForAnyBoxesAndRanks) {
  const auto collectives_for = [&](int size, int count) {
    std::uint64_t taken = 0;
    const TempDir place;
    on_ranks(size, [&](MPI_Comm comm, int) {
      std::mt19937_64 random(1);
      const FieldOptions field{.domain = {100, 100}};
      FieldJob job(comm, field,
                   {.disk = {.every = 100, .directory = place.path(), .format = GetParam()}});
      job.take(random_cut(field, count, random), 1);
      job.service.start();
      job.service.wait();
      std::uint64_t before = collectives();
      EXPECT_FALSE(job.service.finish_step());
      EXPECT_EQ(collectives() - before, 1U) << "while the boxes stay";
      job.take(random_cut(field, count, random), 2);
      before = collectives();
      Checkpoint checkpoint(comm, place.path());
      checkpoint.restore(job.state);
      checkpoint.close();
      taken = collectives() - before;
      EXPECT_TRUE(job.u.holds(1));
    });
    return taken;
  };
  const std::uint64_t few = collectives_for(2, 10);
  const std::uint64_t many = collectives_for(4, 3000);
  if (rank() == 0) {
    EXPECT_EQ(many, few);
  }
}

}  // namespace
}  // namespace belay::test
