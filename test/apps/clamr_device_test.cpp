#include <random>

#include "apps/clamr_delayed_backend.hpp"
#include "apps/clamr_support.hpp"
#include "gpu/device.hpp"
#include "mesh/partition.hpp"

namespace clamr::test {
namespace {

const std::string problem = "-n 16 -l 2 -t 30 ";

Report run_on_device(const std::string& flags,
                     std::shared_ptr<Backend> backend = std::make_shared<DelayedBackend>()) {
  return simulate(Team(MPI_COMM_WORLD), settings_of("-i 0 --device cuda " + flags), {},
                  std::move(backend));
}

void expect_as_on_cpu(const Report& report, const std::string& flags) {
  ASSERT_EQ(report.error.value_or(""), "") << flags;
  const Ending wanted = run(flags, MPI_COMM_SELF).ending.value();
  EXPECT_EQ(report.ending.value().digest, wanted.digest) << flags;
  EXPECT_EQ(report.ending.value().time, wanted.time) << flags;
  EXPECT_EQ(report.ending.value().mass, wanted.mass) << flags;
}

struct DeviceModel {
  DeviceModel(Problem kind, Grid grid) {
    state.grid = grid;
    state.cfl = default_cfl;
    set_up(kind, team, state, solver);
  }

  Team team{MPI_COMM_WORLD};
  std::shared_ptr<DelayedBackend> backend = std::make_shared<DelayedBackend>();
  Device device{backend};
  belay::Registry registry;
  State state{registry, &device};
  Solver solver{team, state};
};

TEST(OnDevice, GivesTheBitsOfTheCpu) {
  for (const char* flags : {"-n 8 -l 3 -t 70", "-n 9 -l 2 --problem dam --end-time 0.2",
                            "-n 12 -l 0 --problem hump -t 5", "-n 1 -l 0 -t 3", "-n 1 -l 2 -t 3"}) {
    expect_as_on_cpu(run_on_device(flags), flags);
  }
}

TEST(OnDevice, EveryKindOfFaultIsTakenBack) {
  const std::string last = ":" + std::to_string(ranks() - 1);
  const Report report =
      run_on_device(problem + "-C 4 --inject nan@3" + last + " --inject bitflip@10" +
                    " --inject mass@17" + last + " --inject snapshot@26 --inject nan@27");
  expect_as_on_cpu(report, problem);
  ASSERT_EQ(report.rollbacks.size(), 4);
  EXPECT_EQ(report.rollbacks[1].restored.step, 8);
  EXPECT_EQ(report.rollbacks[1].restored.level, belay::Level::device);
  EXPECT_EQ(report.rollbacks[2].fault.check, "mass");
  // Which copy is damaged and which takes its place depends on how far the spills have got.
  EXPECT_LE(report.rollbacks[3].restored.step, 24);
}

TEST(OnDevice, UnstableRunFallsWhereItDoesOnTheCpu) {
  const std::string flags = "-n 16 -l 1 --end-time 0.2 -C 1 --cfl 4";
  const Report report = run_on_device(flags);
  expect_as_on_cpu(report, flags);
  EXPECT_GE(report.rollbacks.size(), 3);
}

TEST(OnDevice, KeepsNoSnapshotUnlessAsked) {
  EXPECT_NE(run_on_device(problem + "--inject nan@2").error.value_or("").find("no snapshot"),
            std::string::npos);
}

TEST(OnDevice, CheckpointsGoToAndFromTheCpuAndServeARollback) {
  for (const std::string format : {"mpiio", "hdf5"}) {
    const TempDir folder;
    const std::string flags =
        " -c 5 --resume --format " + format + " --dir " + folder.path().string();
    run(problem + "-t 9" + flags);
    const Report middle = run_on_device("-t 21 --inject nan@17" + flags);
    EXPECT_EQ(middle.restarted_from.value().step, 9);
    EXPECT_EQ(middle.rollbacks.at(0).restored.level, belay::Level::disk);
    const Report end = run("-t 30 -u 1e-12" + flags);
    EXPECT_EQ(end.restarted_from.value().step, 21);
    expect_as_on_cpu(end, problem);
  }
}

TEST(OnDevice, NodeCopiesOutliveAFailedRun) {
  const TempDir folder;
  const std::string flags =
      problem + "--resume --node-every 4 --node-dir " + folder.path().string();
  if (rank() == 0) write_file(folder / "one_try.ini", "[recovery]\nattempts = 0\n");
  EXPECT_TRUE(
      run_on_device(flags + " --inject nan@10 --config " + (folder / "one_try.ini").string())
          .error);
  const Report report = run_on_device(flags);
  expect_as_on_cpu(report, problem);
  EXPECT_EQ(report.restarted_from.value().step, 8);
  EXPECT_EQ(report.restarted_from.value().level, belay::Level::node);
  EXPECT_FALSE(run(flags).restarted_from);
}

TEST(OnDevice, DrawsTheFramesOfTheCpu) {
  const TempDir folder;
  const std::string flags = "-n 8 -t 4 -g 9 --frames-dir ";
  run(flags + (folder / "cpu").string());
  run_on_device(flags + (folder / "gpu").string());
  const std::string frame = read_file(folder / "gpu/frame-00000004.png");
  EXPECT_FALSE(frame.empty());
  EXPECT_TRUE(frame == read_file(folder / "cpu/frame-00000004.png"));
}

TEST(OnDevice, WaterStaysThereOnAnOrdinaryStep) {
  DeviceModel model(Problem::circle, {192, 1});
  const std::uint64_t one_field = model.state.depth().read().size_bytes();
  const std::uint64_t cells = model.solver.total_cells();
  for (int step = 0; step < 4; ++step) {
    model.backend->downloaded_bytes = 0;
    EXPECT_TRUE(model.solver.step().passed);
    const double mass = model.solver.total_mass();
    EXPECT_LT(model.backend->downloaded_bytes, ranks() == 1 ? one_field / 7 : one_field * 3 / 4);
    EXPECT_EQ(mass, total_mass(model.team, model.state));
  }
  EXPECT_NE(model.solver.total_cells(), cells);
}

TEST(OnDevice, RebalancingDownloadsOnlyTheCellsThatLeave) {
  DeviceModel model(Problem::circle, {64, 1});
  const double mass = total_mass(model.team, model.state);
  model.backend->downloaded_bytes = 0;
  rebalance(model.team, model.state, model.team.gather(Share::of(model.state)));
  EXPECT_LT(model.backend->downloaded_bytes, model.state.depth().read().size_bytes() / 2);
  EXPECT_EQ(total_mass(model.team, model.state), mass);
}

TEST(OnDevice, MassIsExactWhateverTheRangeOfDepths) {
  DeviceModel model(Problem::hump, {60, 0});
  std::mt19937_64 random(7);
  for (const int spread : {1, 60, 900}) {
    model.state.change_depth([&](std::span<double> depths) {
      for (double& depth : depths) {
        depth = std::ldexp(std::generate_canonical<double, 53>(random), random() % spread);
      }
    });
    belay::ExactSum difference;
    model.solver.add_mass(difference);
    for (const double depth : model.state.host_depth()) difference.add(-depth);
    EXPECT_EQ(difference.value(), 0) << spread;
  }
}

// Runs with one rank's GPU spoilt by `spoil(gpu, 0)`, then by `spoil(gpu, 1)`, and so on until a
// run gets through. Returns how many did not.
int sweep(const std::function<void(DelayedDevice&, int)>& spoil) {
  const std::string flags = "-n 4 -l 1 -t 3 ";
  const Team team(MPI_COMM_WORLD);
  for (int round = 0;; ++round) {
    const auto backend = std::make_shared<DelayedBackend>();
    if (is_last_rank()) spoil(*backend->gpu, round);
    const Report report = run_on_device(flags + "-C 2 --inject nan@2", backend);
    const std::string error = report.error.value_or("");
    const std::size_t hash = std::hash<std::string>{}(error);
    EXPECT_EQ(team.gather(hash), std::vector(ranks(), hash));
    if (error.empty()) expect_as_on_cpu(report, flags);
    const bool is_spoilt = is_last_rank() && backend->gpu->calls_until_failure < 0 &&
                           backend->gpu->capacity == UINT64_MAX;
    if (error.empty() && team.gather(int{is_spoilt}).back() == 0) return round;
    EXPECT_TRUE(error.empty() || error.find("GPU") != std::string::npos) << error;
  }
}

TEST(OnDevice, FailureOnOneRankAtAnyPointEndsTheRunOnAll) {
  const int stride = ranks() == 1 ? 1 : 7;
  EXPECT_GT(sweep([&](DelayedDevice& gpu, int round) { gpu.calls_until_failure = stride * round; }),
            20);
}

TEST(OnDevice, FullGpuEndsTheRunOnAll) {
  EXPECT_GT(sweep([](DelayedDevice& gpu, int round) { gpu.capacity = 4000 * round; }), 10);
}

}  // namespace
}  // namespace clamr::test
