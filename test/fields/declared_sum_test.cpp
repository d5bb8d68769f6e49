#include <cmath>

#include "fields/field_job.hpp"

namespace belay::test {
namespace {

// With no tolerance, the next verdict passes only if the sum is exactly what it was.
constexpr Tolerance exactly{0, 0};

double stored_sum(Service& service, const TempDir& folder) {
  service.snapshot({.level = Level::disk});
  service.wait();
  Checkpoint checkpoint(MPI_COMM_WORLD, folder.path());
  const double sum = checkpoint.contents().conserved.at("sum");
  checkpoint.close();
  return sum;
}

TEST(DeclaredSum, OfArraysIsThatOfTheirTerms) {
  for (const int threads : {1, 2}) {
    const TempDir folder;
    ProtectedState run({.memory = {.threads = threads}, .disk = {.directory = folder.path()}});
    std::mt19937_64 random(rank());
    std::vector<double> plain(300'001);
    std::vector<float> narrow(5000);
    std::vector<double> volume(narrow.size());
    std::vector<std::int32_t> level(narrow.size());
    const std::vector<double> table{1, 0.3, 0.07};
    ExactSum expected;
    for (double& term : plain)
      expected.add(term = std::ldexp(1.0 * random(), -static_cast<int>(random() % 9)) - 1e18);
    for (std::size_t at = 0; at < narrow.size(); ++at) {
      narrow[at] = static_cast<float>(random());
      expected.add(narrow[at] * (volume[at] = 1.0 / (1 + at)));
      expected.add(narrow[at] * table[level[at] = static_cast<int>(at % 3)]);
    }
    run.state.bind("plain", plain);
    run.state.bind("narrow", narrow);
    run.state.bind("volume", volume, scratch);
    run.state.bind("level", level);
    run.service.conserve_sum(
        "sum", {{"plain"}, {"narrow", "", "volume"}, {"narrow", "", "level", table}}, exactly);
    EXPECT_EQ(stored_sum(run.service, folder), expected.total(MPI_COMM_WORLD));
    std::ranges::reverse(plain);
    EXPECT_FALSE(run.service.check());
    EXPECT_FALSE(run.service.finish_step());
    run.service.begin_snapshot();
    run.service.add_to_snapshot("plain");
    run.service.commit_snapshot();
    level[7] = 3;
    EXPECT_EQ(run.service.finish_step().value().fault.kind, Fault::Kind::conserved_sum);
  }
}

TEST(DeclaredSum, OfAComponentHasItsWeightsAndNoGhostCells) {
  for (const bool interleaved : {false, true}) {
    const TempDir folder;
    FieldOptions field{
        .domain = {40, 90}, .components = {{"rho"}, {"E"}}, .interleaved = interleaved};
    FieldJob job(MPI_COMM_WORLD, field, {.disk = {.directory = folder.path()}});
    FieldOwner cover(job.state, "cover", {.domain = field.domain, .flags = scratch}, 2);
    std::mt19937_64 random(3);
    const auto regrid = [&] {
      job.take(random_cut(field, 7, random), 0.1);
      cover.take(job.u.infos());
      cover.fill(0.7);
    };
    regrid();
    job.u.weight = 0.125;
    ExactSum expected;
    job.u.for_each([&](const Cell& cell, std::size_t component, double value) {
      expected.add(value * (component == 0 ? FieldOwner::value_at(cell, 0, 0.7) : 1) * 0.125);
    });
    job.service.conserve_sum("sum", {{"u", "E"}, {"u", "rho", "cover"}}, exactly);
    EXPECT_EQ(stored_sum(job.service, folder), expected.total(MPI_COMM_WORLD));
    regrid();
    EXPECT_FALSE(job.service.finish_step());
    job.u.set({39, 89}, 1, 0);
    EXPECT_EQ(job.service.finish_step().value().fault.check, "sum");
  }
}

TEST(DeclaredSum, CountsWhatSnapshotsShare) {
  ProtectedState run;
  run.ramp("shared", 1000, 1, by_reference);
  const auto patches = run.state.allocate_patches<double>("patches", 1, by_reference);
  patches.add(rank(), 3)(1) = 5;
  run.service.conserve_sum("sum", {{"shared"}, {"patches"}}, exactly);
  run.service.start();
  EXPECT_FALSE(run.service.finish_step());
  EXPECT_FALSE(run.service.check());
  patches.write(rank())(2) = 1;
  EXPECT_TRUE(run.service.finish_step());
}

TEST(DeclaredSum, RefusesWhatItCannotAdd) {
  FieldJob job(MPI_COMM_WORLD, plane_field, {});
  job.take(plane_quarters, 1);
  std::vector<double> values(4);
  std::vector<double> weights(is_last_rank() ? 3 : 4);
  job.state.bind("values", values);
  job.state.bind("weights", weights);
  const auto refused = [&](ErrorCode code, std::string_view words, const SumTerms& terms) {
    return throws(code, words, [&] { job.service.conserve_sum("sum", {terms}); });
  };
  EXPECT_TRUE(refused(ErrorCode::unknown_name, "nothing", {"nothing"}));
  EXPECT_TRUE(refused(ErrorCode::unknown_name, "no component 'T'", {"u", "T"}));
  EXPECT_TRUE(refused(ErrorCode::type_mismatch, "cannot be its weights", {"u", "", "values"}));
  EXPECT_TRUE(
      refused(ErrorCode::type_mismatch, "cannot be its weights", {"values", "", "weights", {1}}));
  job.state.bind_field("nodes", {.domain = {4}, .nodal = {true}}, box(values.data(), {0}, {4}));
  EXPECT_TRUE(refused(ErrorCode::invalid_argument, "count each node once", {"nodes"}));
  job.state.remove("nodes");
  job.service.conserve_sum("sum", {{"values", "", "weights"}});
  EXPECT_TRUE(all_throw(ErrorCode::size_mismatch, "another size", [&] { job.service.start(); }));
}

}  // namespace
}  // namespace belay::test
