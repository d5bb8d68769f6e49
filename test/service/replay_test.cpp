#include <cmath>
#include <cstring>
#include <istream>

#include "support/protected_state.hpp"

namespace belay::test {
namespace {

struct Padded {
  std::int8_t kind;
  double position[3];
};

Fault difference_of(ProtectedState& run, const std::function<void()>& step) {
  Fault fault = run.service.check_replay(step).value();
  EXPECT_EQ(fault.kind, Fault::Kind::replay_differs);
  return fault;
}

TEST(Replay, FindsAVariableThatNobodyRegistered) {
  ProtectedState run;
  run.ramp("a", 10, 0);
  const auto depth = run.ramp("depth", 30'000, 0, by_reference);
  const auto speed = run.ramp("speed", 5, 0);
  double phase = 0;
  const auto step = [&] {
    phase += 0.5;
    if (!is_last_rank()) return;
    depth.write()[20'000] += phase;
    speed.write()[1] += phase;
  };
  const Fault fault = difference_of(run, step);
  EXPECT_EQ(fault.array, "depth");
  EXPECT_EQ(fault.index, 20'000);
  EXPECT_EQ(fault.rank, ranks() - 1);
  EXPECT_TRUE(fault.reason.starts_with(
      "depth[20000] was 20000.5 after the step, and 20001 after its replay; 1 more differs"))
      << fault.reason;

  run.state.bind("phase", phase);
  EXPECT_FALSE(run.service.check_replay(step));
}

TEST(Replay, IsOneStepAndLeavesTheRingsAlone) {
  ProtectedState run;
  const auto plain = run.ramp("plain", 4, 0, {.checks = finite});
  const auto counter = run.ramp("counter", 1, 10, kept);
  const auto flux = run.ramp("flux", 1, 5, zeroed);
  run.service.start();
  std::string calls;
  const auto step = [&] {
    calls += "step ";
    plain.write()[0] += ++counter.write()[0] + ++flux.write()[0];
    plain.write()[1] = NAN;
  };
  EXPECT_FALSE(run.service.check_replay(step, [&] { calls += "rebuild "; }));
  EXPECT_EQ(calls, "step rebuild step ");
  EXPECT_EQ(plain.read()[0], 17);
  EXPECT_EQ(counter.read()[0], 11);
  EXPECT_EQ(run.service.step(), 0);
  EXPECT_EQ(run.service.snapshots().size(), 1);
  EXPECT_EQ(run.service.finish_step().value().restored.step, 0);
  EXPECT_EQ(values_of(plain), ramp_of(4, 0));
}

TEST(Replay, CrossesRegrids) {
  ProtectedState run;
  const auto cells = run.ramp("cells", 4, 0);
  run.ramp("coarse", 2, 0);
  EXPECT_FALSE(run.service.check_replay([&] {
    cells.resize(cells.size() * 3);
    run.state.remove("coarse");
    run.ramp("fine", 8, 0);
    run.ramp("hint", 8, 0, kept);
  }));
  EXPECT_EQ(cells.size(), 12);

  int calls = 0;
  const Fault grown = difference_of(run, [&] { cells.resize(20 + calls++); });
  EXPECT_EQ(grown.index, 20);
  EXPECT_TRUE(grown.reason.starts_with("cells had 20 rows after the step, and 21")) << grown.reason;
  const Fault named = difference_of(run, [&] { run.ramp("new" + std::to_string(calls++), 1, 0); });
  EXPECT_TRUE(named.reason.starts_with("new2 exists only after the step")) << named.reason;
  const Fault retyped = difference_of(run, [&] {
    if (calls++ == 4)
      run.state.allocate<int>("typed", 2);
    else
      run.state.allocate<float>("typed", 2);
  });
  EXPECT_EQ(retyped.array, "typed");
  EXPECT_EQ(retyped.index, std::nullopt);
}

TEST(Replay, FindsAStreamThatDoesNotLoadAllItSaves) {
  ProtectedState run;
  int loaded = 0;
  int forgotten = 0;
  run.state.bind_stream(
      "random", [&](std::ostream& out) { out << loaded << ' ' << forgotten; },
      [&](std::istream& in) { in >> loaded; });
  EXPECT_FALSE(run.service.check_replay([&] { ++loaded; }));
  const Fault fault = difference_of(run, [&] { ++forgotten; });
  EXPECT_EQ(fault.array, "random");
  EXPECT_TRUE(fault.reason.starts_with("byte 2 of the stream random")) << fault.reason;
}

TEST(Replay, NamesFieldsAndIgnoresPadding) {
  ProtectedState run;
  std::vector<Padded> tracers(5000);
  const auto type = ElementType::compound(
      sizeof(Padded), {field("kind", &Padded::kind), field("position", &Padded::position)});
  run.state.bind("tracers", type, tracers.data(), tracers.size());
  int calls = 0;
  EXPECT_FALSE(run.service.check_replay(
      [&] { std::memset(reinterpret_cast<char*>(&tracers[7]) + 1, ++calls, 3); }));
  const Fault fault = difference_of(run, [&] { tracers[4321].position[2] = ++calls; });
  EXPECT_TRUE(fault.reason.starts_with("tracers[4321].position[2] was 3 after")) << fault.reason;
}

TEST(Replay, AnErrorOnOneRankIsThrownOnAll) {
  ProtectedState run;
  run.ramp("a", 4, 0);
  for (int failing_call = 1; failing_call <= 3; ++failing_call) {
    int calls = 0;
    const auto call = [&] {
      if (++calls == failing_call && is_last_rank()) throw std::runtime_error("no luck");
    };
    EXPECT_TRUE(all_throw(ErrorCode::callback_failed, "no luck",
                          [&] { std::ignore = run.service.check_replay(call, call); }));
  }
  EXPECT_TRUE(all_throw(ErrorCode::invalid_argument, "empty function",
                        [&] { std::ignore = run.service.check_replay({}); }));
  EXPECT_TRUE(all_throw(ErrorCode::invalid_call, "a callback cannot", [&] {
    std::ignore = run.service.check_replay([&] { run.service.snapshot(); });
  }));
  EXPECT_FALSE(run.service.check_replay([] { MPI_Barrier(MPI_COMM_WORLD); }));
}

}  // namespace
}  // namespace belay::test
