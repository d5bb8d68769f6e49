#include "service/lineage.hpp"

#include <gtest/gtest.h>

namespace belay::detail {
namespace {

using enum Lineage::Phase;

TEST(Lineage, IdsRiseAcrossRollbacksAndEachSnapshotNamesItsParent) {
  Lineage lineage;
  lineage.set_head({.run = 7, .step = 10});
  const SnapshotInfo first = lineage.next_snapshot();
  EXPECT_EQ(first, (SnapshotInfo{7, 1, 0, 10}));
  lineage.set_head(first);
  lineage.reach(11, 0.5);
  lineage.set_head(lineage.next_snapshot());
  EXPECT_EQ(lineage.head_id(), 2U);

  lineage.set_head(first);
  EXPECT_EQ(lineage.next_snapshot(), (SnapshotInfo{7, 3, 1, 10}));
  lineage.skip_ids_below(100);
  lineage.skip_ids_below(50);
  EXPECT_EQ(lineage.next_snapshot().id, 100U);
}

TEST(Lineage, OnlyARunThatIsUnderWayCanStall) {
  Lineage lineage;
  lineage.stall();
  EXPECT_EQ(lineage.phase(), unbegun);
  lineage.set_head({.run = 7});
  lineage.stall();
  EXPECT_TRUE(lineage.phase() == stalled && lineage.has_begun());
  lineage.reach(1, {});
  EXPECT_EQ(lineage.phase(), running);
  lineage.end_run();
  EXPECT_FALSE(lineage.has_begun());
  lineage.close();
  lineage.stall();
  EXPECT_EQ(lineage.phase(), closed);
}

}  // namespace
}  // namespace belay::detail
