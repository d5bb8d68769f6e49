// With no ring and blocking saves, the levels work on the live state.

#include <cmath>

#include "fields/field_job.hpp"
#include "support/patch_owner.hpp"

namespace belay::test {
namespace {

struct FullJob : FieldJob {
  explicit FullJob(const Options& options)
      : FieldJob(MPI_COMM_WORLD, {.domain = {200, 200}}, options), patches(state, "patches") {
    state.bind("bound", bound, {.checks = finite});
    owned = state.allocate<double>("owned", 0);
  }
  void set(double base) {
    take({{{0, 0}, {200, 70}}, {{0, 70}, {200, 130}}}, base);
    const auto rows = static_cast<std::size_t>(30'000 + base);
    bound = ramp_of(rows, base + (1e6 * me));
    owned.resize(rows);
    std::ranges::fill(owned.write(), -base);
    patches.set(me, {100, 100}, base);
  }
  [[nodiscard]] bool holds(double base) {
    const auto rows = static_cast<std::size_t>(30'000 + base);
    return u.holds(base) && bound == ramp_of(rows, base + (1e6 * me)) &&
           values_of(owned) == std::vector(rows, -base) &&
           patches.values().at(me).second == ramp_of(10'000, base);
  }

  PatchOwner patches;
  std::vector<double> bound;
  Array<double> owned;
};

class InPlace : public OnDisk {
 protected:
  [[nodiscard]] Options blocking() const {
    Options how = options(1, never);
    how.disk.background = false;
    how.logger = [](Severity, std::string_view) {};
    return how;
  }
};
INSTANTIATE_TEST_SUITE_P(, InPlace, both_formats);

TEST_P(InPlace, SavesRollsBackAndResumesWithoutACopy) {
  for (const Level level : {Level::disk, Level::node}) {
    const TempDir nodes;
    Options how = blocking();
    if (level == Level::node)
      how.node = {.every = 1,
                  .directory = nodes.path(),
                  .redundancy = partner,
                  .ranks_per_node = 1,
                  .background = false};
    {
      FullJob job(how);
      job.set(0.5);
      job.service.start();
      job.set(1.5);
      EXPECT_FALSE(job.service.finish_step());
      job.set(2.5);
      job.bound.back() = NAN;
      EXPECT_EQ(job.service.finish_step().value().restored.level, level);
      EXPECT_TRUE(job.holds(1.5));
      EXPECT_TRUE(job.service.snapshots().empty());
      EXPECT_LT(job.state.memory_report().pool.peak_snapshot_bytes, 20'000U);
    }
    FullJob job(how);
    job.set(7);
    EXPECT_EQ(job.service.resume().value().level, level);
    EXPECT_TRUE(job.holds(1.5));
  }
}

TEST_P(InPlace, ADamagedCheckpointChangesNothing) {
  {
    FullJob job(blocking());
    job.set(0.5);
    job.service.start();
    job.set(1.25);
    EXPECT_FALSE(job.service.finish_step());
  }
  FullJob job(blocking());
  job.set(7);
  damage(file(1), FieldOwner::value_at({199, 199}, 0, 1.25));
  EXPECT_TRUE(all_throw(ErrorCode::damaged, "u/", [&] { job.service.restart(file(1)); }));
  EXPECT_TRUE(job.holds(7));
  EXPECT_EQ(job.service.resume().value().step, 0);
  EXPECT_TRUE(job.holds(0.5));
}

TEST_P(InPlace, ASnapshotThatIsAskedForInMemoryIsACopy) {
  FullJob job(blocking());
  job.set(0.5);
  job.service.snapshot();
  job.set(1.5);
  EXPECT_EQ(job.service.rollback().level, Level::memory);
  EXPECT_TRUE(job.holds(0.5));
}

}  // namespace
}  // namespace belay::test
