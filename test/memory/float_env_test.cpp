#include "base/float_env.hpp"

#include <algorithm>
#include <cfloat>
#include <cmath>
#include <ostream>

#include "belay/belay.h"
#include "belay/belay.hpp"
#include "encode/convert.hpp"
#include "memory/capture.hpp"
#include "memory/restore.hpp"
#include "support/support.hpp"

namespace belay::test {
namespace {

using detail::call_application;
using detail::DefaultFloatEnv;

constexpr double signalling_nan = std::numeric_limits<double>::signaling_NaN();

// Runs `work` with every trap on and rounding upwards, and expects that to be so afterwards.
void with_all_traps(const std::function<void()>& work) {
  std::feclearexcept(FE_ALL_EXCEPT);
  std::fesetround(FE_UPWARD);
  feenableexcept(FE_ALL_EXCEPT);
  const int traps = fegetexcept();  // Some processors have none.
  work();
  const std::array after{fegetexcept(), std::fegetround(), std::fetestexcept(FE_ALL_EXCEPT)};
  std::fesetenv(FE_DFL_ENV);
  EXPECT_EQ(after, (std::array{traps, FE_UPWARD, 0}));
}

template <class Real>
Real quotient(Real a, Real b) {
  const volatile Real numerator = a;
  const volatile Real result = numerator / b;
  return result;
}

TEST(FloatEnv, HoldsTrapsAndModesAndDropsItsOwnFlags) {
  const double nearest = quotient(1.0, 3.0);
  with_all_traps([&] {
    const DefaultFloatEnv outer;
    {
      const DefaultFloatEnv inner;
    }
    EXPECT_EQ(quotient(1.0, 3.0), nearest);
    EXPECT_TRUE(std::isnan(quotient(0.0, 0.0)));
    EXPECT_TRUE(std::isinf(quotient(1.0L, 0.0L)));
  });
}

TEST(FloatEnv, CallbacksSeeAndChangeTheCallersOwn) {
  std::fesetenv(FE_DFL_ENV);
  quotient(1.0L, 0.0L);
  {
    const DefaultFloatEnv guard;
    quotient(0.0, 0.0);
    EXPECT_ANY_THROW(call_application([] {
      {
        const DefaultFloatEnv called_from_the_callback;
      }
      EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), FE_DIVBYZERO);
      quotient(1.0, 3.0);
      std::fesetround(FE_DOWNWARD);
      throw std::exception();
    }));
    EXPECT_EQ(std::fegetround(), FE_TONEAREST);
    std::feclearexcept(FE_ALL_EXCEPT);
  }
  EXPECT_EQ(std::fetestexcept(FE_ALL_EXCEPT), FE_DIVBYZERO | FE_INEXACT);
  EXPECT_EQ(std::fegetround(), FE_DOWNWARD);
  std::fesetenv(FE_DFL_ENV);
}

TEST(FloatEnv, RangeChecksFindEveryNaNOnEveryThread) {
  Registry state;
  const auto doubles = state.allocate<double>("d", 1 << 19, {.checks = within(-0.1, 0.1)});
  state.allocate<float>("f", 999, {.checks = within(-0.1, 1e300)});
  state.allocate<std::int16_t>("i", 9, {.checks = within(-0.5, 0.5)});
  for (const double bad : {double{NAN}, signalling_nan, HUGE_VAL}) {
    std::ranges::fill(doubles.write().subspan(77), bad);
    for (const int threads : {1, 3}) {
      std::optional<Fault> found;
      with_all_traps([&] {
        detail::Pass pass(threads);
        found = check_entries(pass, detail::Access::table(state)->restart_entries());
      });
      EXPECT_EQ(found.value().index, 77U);
      EXPECT_TRUE(found.value().reason.ends_with(std::isnan(bad) ? "is NaN" : "is infinite"));
    }
  }
}

TEST(FloatEnv, SumsAndConversionsRoundToNearest) {
  const std::vector<double> tenths(2000, 0.1);
  const std::vector<double> odd_terms(600, signalling_nan);
  const std::array from{0.7, 1e-300, signalling_nan};
  std::array<float, 3> to{};
  std::array<double, 3> sums{};
  with_all_traps([&] {
    ExactSum sum;
    sum.add(tenths);
    sums[0] = sum.total(MPI_COMM_WORLD);
    sum.add(DBL_MAX);
    sum.add(DBL_MAX);
    sums[1] = sum.value();
    sum.add(odd_terms);
    sums[2] = sum.value();
    detail::convert(Scalar::float64, std::as_bytes(std::span(from)).data(), Scalar::float32,
                    reinterpret_cast<std::byte*>(to.data()), to.size());
  });
  EXPECT_EQ(sums[0], 200);
  EXPECT_EQ(sums[1], HUGE_VAL);
  EXPECT_EQ(to[0], 0.7F);
  EXPECT_EQ(to[1], 0);
  EXPECT_TRUE(std::isnan(sums[2]) && std::isnan(to[2]));
}

TEST(FloatEnv, OptionsAndTheRegistryTrapNothing) {
  Options options;
  with_all_traps([&] {
    set_option(options, "tuning.max_overhead", "30%");
    EXPECT_ANY_THROW(set_option(options, "stop.margin", "1e308 days"));
    EXPECT_NE(to_string(options).find("max_overhead = 0.3\n"), std::string::npos);
    Registry state;
    EXPECT_ANY_THROW(state.allocate<double>("a", 1, {.checks = within(NAN, 1)}));
    const auto patches = state.allocate_patches<double>("p", 1);
    for (int key = 0; key < 1000; ++key) patches.add(key, {3});
    EXPECT_FALSE(to_string(state.memory_report()).empty());

    belay_registry* c_state = nullptr;
    belay_registry_create(&c_state);
    std::array<double, 1> cell{};
    EXPECT_EQ(belay_bind(c_state, "a", BELAY_FLOAT64, cell.data(), 1, 0, "min=0.1"), BELAY_OK);
    EXPECT_NE(belay_bind(c_state, "b", BELAY_FLOAT64, cell.data(), 1, 0, "min=nan"), BELAY_OK);
    belay_registry_destroy(c_state);
  });
  EXPECT_EQ(options.tuning.max_overhead, 0.3);
}

TEST(FloatEnv, TheRegistrysCallbacksRunInTheCallers) {
  static std::map<std::string, int> modes;
  static const auto note = [](const char* callback) {
    if (!modes.contains(callback) || std::fegetround() != FE_UPWARD) {
      modes[callback] = std::fegetround();
    }
  };
  struct Noting final : Allocator, Binding {
    void* allocate(std::size_t bytes, std::size_t alignment) override {
      note("allocate");
      return operator new(bytes, std::align_val_t{alignment});
    }
    void deallocate(void* memory, std::size_t /*bytes*/, std::size_t alignment) noexcept override {
      note("deallocate");
      operator delete(memory, std::align_val_t{alignment});
    }
    void* data() override {
      note("data");
      return &cell;
    }
    std::size_t size() override {
      note("size");
      return 1;
    }
    double cell = 0;
  };
  with_all_traps([] {
    const DefaultFloatEnv as_in_a_service;
    Registry state({.allocator = std::make_shared<Noting>()});
    state.bind("b", Scalar::float64, std::make_unique<Noting>());
    state.bind_stream("s", [](auto&) { note("save"); }, [](auto&) { note("load"); });
    state.bind_file("f", [](auto*) { note("write"); }, [](auto*) { note("read"); });
    state.bind_patches<double>("p", 1, [](auto&) { note("list"); }, [](auto) { note("make"); });
    detail::EntryTable& table = *detail::Access::table(state);
    const detail::Budget unlimited(table.spaces());
    detail::Pass pass(1);
    detail::Snapshot snapshot;
    capture_entries(pass, table.restart_entries(), {unlimited}, snapshot);
    prepare_rollback(pass, table, snapshot).commit(pass, {});
  });
  EXPECT_EQ(modes.size(), 10U);
  for (const auto& [callback, mode] : modes) EXPECT_EQ(mode, FE_UPWARD) << callback;
}

}  // namespace
}  // namespace belay::test
