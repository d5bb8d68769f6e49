#include <cmath>

#include "fields/field_job.hpp"

namespace belay::test {
namespace {

TEST(FieldFault, NamesTheComponentCellAndValueInEveryArrangement) {
  for (int arrangement = 0; arrangement < 8; ++arrangement) {
    FieldOptions field = plane_field;
    field.interleaved = arrangement % 2 == 0;
    field.column_major = arrangement / 2 % 2 == 0;
    field.level = 2;
    FieldJob job(MPI_COMM_WORLD, field, {.memory = {.every = arrangement < 4 ? 1 : 100}});
    job.take(plane_quarters, 1);
    job.service.start();
    job.u.set({1, 6}, 1, -2);
    for (auto& held : job.u.boxes) held.values.front() = NAN;
    EXPECT_FALSE(job.service.check()) << "E may be negative, and a ghost cell anything";
    job.u.set({4, 5}, 0, -3);
    const Fault fault = job.service.finish_step().value().fault;
    EXPECT_EQ(fault.array, "u");
    EXPECT_EQ(fault.component, "rho");
    EXPECT_EQ(fault.cell, CellIndex(4, 5));
    EXPECT_EQ(fault.value, -3);
    EXPECT_TRUE(fault.reason.starts_with("u.rho at cell (4, 5) of level 2 is -3")) << fault.reason;
  }
}

TEST(FieldFault, CountsAndBoundsTheBadCellsOfEveryName) {
  FieldJob job(MPI_COMM_WORLD, plane_field, {});
  FieldOwner v(job.state, "v", plane_field);
  std::vector<double> list(5);
  job.state.bind("list", list, {.checks = finite});
  job.take(plane_quarters, 1);
  v.take(job.dealt(plane_columns));
  v.fill(1);
  job.service.start();
  job.u.set({1, 6}, 0, NAN);
  job.u.set({1, 6}, 1, NAN);
  job.u.set({4, 2}, 1, HUGE_VAL);
  job.u.set({3, 3}, 0, 0);
  v.set({5, 4}, 1, NAN);
  list[1] = list[3] = NAN;
  EXPECT_EQ(job.service.finish_step().value().fault.bad_cells,
            (std::vector<BadCells>{
                {"list", 2UL * ranks()}, {"u", 3, {1, 2}, {4, 6}}, {"v", 1, {5, 4}, {5, 4}}}));
}

TEST(FieldFault, NamesTheFinestLevelOnAnyRank) {
  FieldJob job(MPI_COMM_WORLD, plane_field, {});
  FieldOwner fine(job.state, "v", {.domain = 9, .checks = finite, .has_gaps = true, .level = 1});
  if (is_last_rank()) fine.take({{4, 1}});
  job.take(plane_quarters, 1);
  job.service.start();
  job.u.fill(NAN);
  fine.fill(NAN);
  const Fault fault = job.service.finish_step().value().fault;
  EXPECT_TRUE(fault.array == "v" && fault.level == 1 && fault.rank == ranks() - 1) << fault.reason;
}

TEST(Callbacks, OnFaultSeesTheFailedStateAndMayCommunicateOrThrow) {
  ProtectedState run;
  const auto values = run.ramp("values", 4, 0, {.checks = non_negative});
  double lowest = 0;
  run.service.on_fault([&](const Fault& fault) {
    EXPECT_EQ(fault.value, -5);
    MPI_Allreduce(values.read().data(), &lowest, 1, MPI_DOUBLE, MPI_MIN, MPI_COMM_WORLD);
    if (is_last_rank()) throw std::runtime_error("no room for the plot");
  });
  run.service.start();
  EXPECT_FALSE(run.service.finish_step());
  if (is_last_rank()) values.write()[0] = -5;
  EXPECT_TRUE(run.service.finish_step());
  EXPECT_EQ(lowest, -5);
  EXPECT_EQ(values_of(values), ramp_of(4, 0));
  EXPECT_TRUE(run.has_warned("no room for the plot"));
}

TEST(Callbacks, BeforeCaptureRunsOnceForEachSnapshot) {
  ProtectedState run({.memory = {.every = 2}});
  int calls = 0;
  int packed = 0;
  bool refuses = false;
  run.state.bind("packed", packed);
  run.service.before_capture([&] {
    MPI_Barrier(MPI_COMM_WORLD);
    if (refuses && is_last_rank()) throw std::runtime_error("cannot pack");
    packed = ++calls;
  });
  run.service.start();
  for (int step = 1; step <= 5; ++step) EXPECT_FALSE(run.service.finish_step());
  EXPECT_EQ(calls, 3);
  refuses = true;
  EXPECT_TRUE(
      all_throw(ErrorCode::callback_failed, "cannot pack", [&] { run.service.snapshot(); }));
  packed = 0;
  run.service.rollback();
  EXPECT_EQ(packed, 3);
}

}  // namespace
}  // namespace belay::test
