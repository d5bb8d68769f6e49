// The one pass over boxes on the GPU, against the host's.

#include <cmath>
#include <random>

#include "device/device_fixture.hpp"
#include "service/engine.hpp"

namespace belay::test {
namespace {

class DeviceBoxes : public OnDevice {};
BELAY_ON_BOTH_DEVICES(DeviceBoxes);

struct Saved {
  std::vector<std::uint64_t> checksums;
  detail::ConservedValues sums;
  bool operator==(const Saved&) const = default;
};

template <class T>
void expect_as_on_the_host(const std::shared_ptr<detail::Device>& gpu, std::mt19937_64& random) {
  const Shape shape{1 + (random() % 4), 1 + (random() % 30), 1 + (random() % 90)};
  const std::uint64_t ghosts = random() % 3;
  FieldOptions field{.domain = {shape[0] * ranks(), shape[1], shape[2]},
                     .components = {{"a", finite}, {"b", non_negative}},
                     .interleaved = random() % 2 == 0};
  const std::uint64_t cells =
      (shape[0] + (2 * ghosts)) * (shape[1] + (2 * ghosts)) * (shape[2] + (2 * ghosts));
  std::vector<T> values(2 * cells);
  for (T& value : values)
    value = static_cast<T>(std::ldexp(
        random() % 100, std::is_integral_v<T> ? 0 : static_cast<int>(random() % 80) - 40));
  std::vector<std::int32_t> levels(shape.elements());
  for (auto& level : levels) level = static_cast<std::int32_t>(random() % 2);

  std::vector<Saved> saved;
  for (const Flags flags : {Flags{}, on_device}) {
    DeviceState run(gpu, {.memory = {.every = flags == on_device ? 0 : 1}});
    const auto all = run.make("all", values, scratch);
    const auto all_levels = run.make("all levels", levels, scratch);
    std::vector<T> on_host = values;
    field.flags = flags;
    const CellIndex origin{shape[0] * rank(), 0, 0};
    run.state.bind_field("u", field,
                         FieldBox<T>{origin,
                                     shape,
                                     flags == on_device ? all.write().data() : on_host.data(),
                                     ghosts,
                                     {},
                                     0,
                                     -0.3});
    run.state.bind_field(
        "level", {.domain = field.domain, .flags = flags | scratch},
        box(flags == on_device ? all_levels.write().data() : levels.data(), origin, shape));
    run.service.conserve_sum("all", {{"u"}}, {0, 0});
    run.service.conserve_sum("weighted", {{"u", "b", "level", {1, 0.1}}}, {0, 0});
    run.service.start();
    for (int step = 0; step < 2; ++step) ASSERT_FALSE(run.service.finish_step());
    const auto snapshot = detail::Engine::of(run.service).levels.rings().newest().snapshot;
    saved.push_back({{}, *snapshot->manifest().conserved});
    for (const auto& piece : snapshot->data(0).patches->pieces())
      saved.back().checksums.push_back(piece.checksum);

    on_host.assign(values.size(), 101);
    run.put(all.write(), on_host);
    run.service.rollback();
    if (flags == on_device) {
      EXPECT_TRUE(run.get(all) == values);
    } else {
      values = on_host;  // With the ghost cells that a rollback leaves.
    }
  }
  EXPECT_TRUE(saved[0] == saved[1]);
}

TEST_P(DeviceBoxes, OfAnyShapeAndTypeGetTheHostsChecksumsSumsAndCells) {
  std::mt19937_64 random(5);
  for (int turn = 0; turn < 5; ++turn) {
    SCOPED_TRACE(turn);
    expect_as_on_the_host<double>(gpu, random);
    expect_as_on_the_host<float>(gpu, random);
    expect_as_on_the_host<std::int8_t>(gpu, random);
  }
}

TEST_P(DeviceBoxes, ArraysAreSummedExactly) {
  DeviceState run(gpu);
  std::vector<double> terms = ramp_of(20'000, 0.1);
  terms[5] = 1e300;
  terms[19'000] = -1e300;
  const auto array = run.make("a", terms);
  run.make("volume", std::vector(terms.size(), 0.5), scratch);
  run.service.conserve_sum("sum", {{"a", "", "volume"}}, {0, 0});
  run.service.start();
  std::ranges::reverse(terms);
  run.put(array.write(), terms);
  EXPECT_FALSE(run.service.finish_step());
  for (const double changed : {std::nextafter(terms[0], 0.0) - 1e-6, HUGE_VAL}) {
    terms[0] = changed;
    run.put(array.write(), terms);
    EXPECT_EQ(run.service.finish_step().value().fault.check, "sum");
  }
}

TEST_P(DeviceBoxes, ThatAreLentTakeNoMemoryAndComeBackFromEveryLevel) {
  constexpr std::size_t cells = 102UL * 102;
  for (const Level level : {Level::device, Level::memory, Level::disk}) {
    for (const bool takes_back : {true, false}) {
      const TempDir folder;
      DeviceState run(
          gpu, {.device = {.every = level == Level::device ? 1 : 0, .depth = 1},
                .memory = {.every = level == Level::memory ? 1 : 0},
                .disk = {.every = level == Level::disk ? 1 : 0, .directory = folder.path()}});
      using Memory = std::span<double>;
      const std::vector<double> first = ramp_of(2 * cells, 0);
      const std::array all{run.make("first", first, scratch), run.make("second", first, scratch)};
      auto now = std::make_shared<Memory>(all[0].write());
      auto other = std::make_shared<Memory>(all[1].write());
      run.state.bind_field<double>(
          "u", {.domain = {100 * ranks(), 100}, .checks = finite, .flags = on_device},
          [&](auto& boxes) { boxes.add(box(now->data(), {100 * rank(), 0}, {100, 100}, 1)); });
      run.state.bind("whole", now, on_device);
      for (const char* name : {"u", "whole"})
        takes_back ? run.state.lend(name, now, other) : run.state.lend(name, [&] { return now; });
      run.service.start();
      run.service.wait();
      EXPECT_EQ(run.state.is_lent(now.get()), level == Level::device);
      now.swap(other);
      run.put(*now, std::vector<double>(2 * cells, NAN));
      EXPECT_EQ(run.service.finish_step().value().restored.level, level);
      const bool is_back = takes_back && level == Level::device;
      EXPECT_TRUE(run.get(all[is_back ? 0 : 1]) == first &&
                  now->data() == all[is_back ? 0 : 1].read().data());
      EXPECT_LT(run.state.memory_report().device_pool.peak_bytes,
                2.3 * all[0].read().size_bytes() +
                    (level == Level::disk ? all[0].read().size_bytes() * 1.2 : 0));
    }
  }
}

}  // namespace
}  // namespace belay::test
