#include <cmath>

#include "fields/field_job.hpp"

namespace belay::test {
namespace {

TEST(BadField, IsRefusedWhenItIsBound) {
  const auto refused = [](ErrorCode code, std::string_view words, const FieldOptions& field) {
    Registry state;
    const auto result = throws(code, words, [&] { const FieldOwner u(state, "u", field); });
    EXPECT_FALSE(state.contains("u"));
    return result;
  };
  EXPECT_TRUE(refused(ErrorCode::invalid_argument, "needs a domain", {}));
  EXPECT_TRUE(refused(ErrorCode::invalid_argument, "has no cells", {.domain = {4, 0}}));
  EXPECT_TRUE(refused(ErrorCode::invalid_argument, "has no cells", {.domain = {4, -2}}));
  EXPECT_TRUE(
      refused(ErrorCode::limit_exceeded, "past the limit", {.domain = {1L << 32, 1L << 32}}));
  EXPECT_TRUE(refused(ErrorCode::limit_exceeded, "past the limit",
                      {.domain = 9, .first_cell = INT64_MAX - 2}));
  EXPECT_TRUE(
      refused(ErrorCode::invalid_argument, "its nodal has 1", {.domain = {4, 4}, .nodal = {true}}));
  EXPECT_TRUE(
      refused(ErrorCode::duplicate_name, "named 'E'", {.domain = 4, .components = {{"E"}, {"E"}}}));
  EXPECT_TRUE(refused(ErrorCode::invalid_argument, "cell size", {.domain = 4, .cell_size = {NAN}}));
  EXPECT_TRUE(
      refused(ErrorCode::invalid_argument, "a distribution", {.domain = 4, .flags = replicated}));
}

TEST(BadBoxes, GiveOneErrorOnAllRanksAndLeaveTheSnapshots) {
  FieldJob job(MPI_COMM_WORLD, plane_field, {});
  job.take(plane_quarters, 1);
  job.service.start();
  const auto refused = [&](ErrorCode code, std::string_view words, const BoxInfo& last) {
    auto boxes = plane_quarters;
    boxes.back() = last;
    job.take(boxes, 2);
    return all_throw(code, words, [&] { std::ignore = job.service.finish_step(); });
  };
  constexpr auto invalid = ErrorCode::invalid_argument;
  EXPECT_TRUE(refused(invalid, "3 x 5 at (3, 4) leaves the domain", {{3, 4}, {3, 5}}));
  EXPECT_TRUE(refused(invalid, "leaves the domain", {{-1, 4}, {3, 4}}));
  EXPECT_TRUE(
      refused(invalid, "3 x 5 at (3, 3) overlaps the box of 3 x 4 at (3, 0)", {{3, 3}, {3, 5}}));
  EXPECT_TRUE(refused(invalid, "overlaps", plane_quarters[0]));
  EXPECT_TRUE(refused(invalid, "cell (3, 7), and 3 of", {{3, 4}, {3, 3}}));
  EXPECT_TRUE(refused(invalid, "2 dimensions", {3, 3}));
  EXPECT_EQ(job.service.step(), 0);
  job.take(plane_quarters, 2);
  job.service.rollback();
  EXPECT_TRUE(job.u.holds(1));
}

TEST(BadBoxes, ExtentsThatOverflowAreRefused) {
  double cell = 0;
  const std::int64_t huge = std::int64_t{1} << 30;
  for (const FieldBox<double>& box :
       std::vector<FieldBox<double>>{{{0, 0}, {huge, huge}, &cell},
                                     {{0, 0}, {1, 1}, &cell, -1},
                                     {{0, 0}, {1, 1}, &cell, {huge, huge}},
                                     {{0, 0}, {2, 2}, &cell, 1, {INT64_MAX, 1}}}) {
    ProtectedState run;
    run.state.bind_field("u", {.domain = {huge, huge}, .has_gaps = true},
                         is_last_rank() ? box : FieldBox<double>{{0, 0}, {0, 0}});
    EXPECT_TRUE(all_throw(ErrorCode::limit_exceeded, "limit", [&] { run.service.start(); }));
  }
}

TEST(BadBoxes, RanksMustAgreeOnTheField) {
  if (ranks() == 1) GTEST_SKIP();
  FieldJob job(MPI_COMM_WORLD, {.domain = is_last_rank() ? 9 : 8, .has_gaps = true}, {});
  EXPECT_TRUE(all_throw(ErrorCode::ranks_disagree, "a domain of 9", [&] { job.service.start(); }));
}

class BadRestart : public OnDisk {
 protected:
  void write(const FieldOptions& field, const std::vector<BoxInfo>& boxes) {
    FieldJob job(MPI_COMM_WORLD, field, options(1));
    job.take(boxes, 1);
    job.service.start();
  }
  testing::AssertionResult refused(const FieldOptions& field, const std::vector<BoxInfo>& boxes,
                                   ErrorCode code, std::string_view words) {
    FieldJob job(MPI_COMM_WORLD, field, options(never));
    job.take(boxes, 2);
    const auto result = all_throw(code, words, [&] { job.service.resume(); });
    EXPECT_TRUE(job.u.holds(2));
    return result;
  }
};
INSTANTIATE_TEST_SUITE_P(, BadRestart, both_formats);

TEST_P(BadRestart, AnotherFieldIsRefused) {
  write(plane_field, plane_quarters);
  FieldOptions other = plane_field;
  other.domain = {6, 9};
  EXPECT_TRUE(refused(other, {{{0, 0}, {6, 9}}}, ErrorCode::schema_mismatch, "a domain of 6 x 8"));
  other = plane_field;
  other.first_cell = {0, 1};
  EXPECT_TRUE(refused(other, {{{0, 1}, {6, 8}}}, ErrorCode::schema_mismatch, "from (0, 0)"));
  other = plane_field;
  std::swap(other.components[0], other.components[1]);
  EXPECT_TRUE(refused(other, plane_columns, ErrorCode::schema_mismatch, "components rho, E"));
  EXPECT_TRUE(refused(plane_field, {plane_columns[0]}, ErrorCode::invalid_argument, "cell (0, 0)"));
  EXPECT_TRUE(refused(plane_field, {plane_columns[0], {{0, 0}, {6, 6}}},
                      ErrorCode::invalid_argument, "overlaps"));
}

TEST_P(BadRestart, CellsThatOnlyOneSideHasNeedLeave) {
  FieldOptions field = plane_field;
  field.has_gaps = true;
  write(field, {plane_quarters[0], plane_quarters[1]});
  EXPECT_TRUE(refused(field, plane_columns, ErrorCode::schema_mismatch, "cell (3, 0) is wanted"));
  EXPECT_TRUE(
      refused(field, {plane_quarters[0]}, ErrorCode::schema_mismatch, "cell (0, 4) was saved"));

  FieldJob job(MPI_COMM_WORLD, field, options(never));
  job.take({plane_columns[2], plane_columns[1]}, 2);
  job.service.resume(
      {.extra = RestoreOptions::Extra::skip, .unsaved = RestoreOptions::Unsaved::keep});
  job.u.for_each([](const Cell& cell, std::size_t component, double value) {
    EXPECT_EQ(value, FieldOwner::value_at(cell, component, cell[0] < 3 ? 1 : 2));
  });
}

TEST_P(BadRestart, DamageIsFoundBeforeAnyCellChanges) {
  write(plane_field, plane_quarters);
  damage(file(0), FieldOwner::value_at({4, 6}, 1, 1));
  EXPECT_TRUE(refused(plane_field, plane_columns, ErrorCode::damaged, "u/"));
}

TEST_P(BadRestart, AnotherProcessGridDoesNotReshapeABoundArray) {
  if (ranks() < 4) GTEST_SKIP();
  const auto run = [&](std::array<int, 2> grid, std::size_t rows,
                       const std::function<void(Service&)>& work) {
    MPI_Comm comm = MPI_COMM_NULL;
    const std::array periodic{0, 0};
    MPI_Cart_create(MPI_COMM_WORLD, 2, grid.data(), periodic.data(), 0, &comm);
    Registry state;
    std::vector<double> part(rows);
    state.bind("part", part);
    Service service(comm, state, options(1));
    work(service);
    service.close();
    MPI_Comm_free(&comm);
    return part.size();
  };
  run({2, 2}, 36, [](Service& service) { service.start(); });
  const auto refuse = [](Service& service) {
    EXPECT_TRUE(all_throw(ErrorCode::schema_mismatch, "bind_field", [&] { service.resume(); }));
  };
  EXPECT_EQ(run({1, 4}, 40, refuse), 40U);
  const auto allow = [](Service& service) {
    service.resume({.reshaped = RestoreOptions::Reshaped::allow});
  };
  EXPECT_EQ(run({1, 4}, 40, allow), 36U);
}

}  // namespace
}  // namespace belay::test
