#include "belay/registry.hpp"

#include <list>
#include <numeric>

#include "mallocplus/buffer_pool.hpp"
#include "mallocplus/system_allocator.hpp"
#include "support/limited_allocator.hpp"
#include "support/support.hpp"

namespace {

struct Grid {
  std::vector<int> cells;
};

}  // namespace

template <>
struct belay::ContainerTraits<Grid> {
  using Value = int;
  static int* data(Grid& grid) { return grid.cells.data(); }
  static std::size_t size(const Grid& grid) { return grid.cells.size(); }
  static void resize(Grid& grid, std::size_t count) { grid.cells.resize(count, -1); }
};

namespace belay::test {
namespace {

using Ints = std::vector<int>;

// Misuse that must not compile.
template <class T>
concept Bindable =
    requires(Registry& state, T&& value) { state.bind("a", std::forward<T>(value)); };
template <class T>
concept Allocatable = requires(Registry& state) { state.allocate<T>("a", 1); };
template <class View>
concept Writable = requires(View view) { view[0] = 1; };
static_assert(Bindable<int&> && Bindable<Ints&> && Bindable<std::span<int>> && Bindable<Grid&>);
static_assert(!Bindable<Ints> && !Bindable<int>, "a temporary would dangle");
static_assert(!Bindable<const Ints&> && !Bindable<const int&> && !Bindable<std::span<const int>>);
static_assert(!Bindable<int*&>, "an address means nothing after a restart");
static_assert(!Bindable<std::list<int>&> && !Bindable<std::vector<bool>&> &&
              !Bindable<std::vector<Ints>&>);
static_assert(Allocatable<double> && !Allocatable<std::string> && !Allocatable<double*>);
static_assert(Writable<decltype(Array<int>().write())> && !Writable<decltype(Array<int>().read())>);

Array<int> filled(Registry& state, const std::string& name, const Ints& values,
                  const ArrayOptions& options = {}) {
  auto array = state.allocate<int>(name, values.size(), options);
  std::ranges::copy(values, array.write().begin());
  return array;
}

Ints values_of(const Array<int>& array) { return to_vector(array.read()); }

TEST(Registry, AllocatesZeroedAlignedArraysWithShapes) {
  Registry state;
  state.remove(filled(state, "dirty", Ints(24, 7)));
  const auto grid = state.allocate<int>("grid", 4, {.row_shape = {2, 3}});
  EXPECT_EQ(grid.rows(), 4U);
  EXPECT_EQ(values_of(grid), Ints(24, 0));
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(grid.read().data()) % 64, 0U);
  const auto large = state.allocate<char>("large", 5 << 20);
  EXPECT_EQ(reinterpret_cast<std::uintptr_t>(large.read().data()) % detail::huge_page_bytes, 0U);
}

TEST(Registry, ResizesAndReserves) {
  Registry state;
  const auto array = filled(state, "a", {1, 2, 3});
  array.resize(1);
  array.resize(4);
  EXPECT_EQ(values_of(array), (Ints{1, 0, 0, 0}));
  array.reserve(10'000);
  state.reorder(array, std::vector<std::uint64_t>{0, 1, 3, 2});
  const int* address = array.read().data();
  array.resize(10'000);
  EXPECT_EQ(array.read().data(), address);
  EXPECT_EQ(array.read()[0], 1);
}

TEST(Registry, GrowthIsAmortisedAndOutgrownBuffersGo) {
  Registry state;
  const auto array = state.allocate<double>("a", 0);
  for (std::uint64_t rows = 0; rows <= 200'000; rows += 10) array.resize(rows);
  const PoolUsage pool = state.memory_report().pool;
  EXPECT_LT(pool.allocations, 50U);
  EXPECT_LE(pool.peak_bytes, 2 * pool.peak_used_bytes);
  state.trim();
  EXPECT_EQ(state.memory_report().pool.idle_bytes, 0U);
}

TEST(Registry, GhostRowsFollowTheRows) {
  Registry state;
  const auto array = filled(state, "a", {1, 2});
  array.set_ghost_rows(100);
  std::ranges::fill(array.ghosts(), 9);
  EXPECT_EQ(values_of(array), (Ints{1, 2}));
  EXPECT_EQ(array.read_with_ghosts().size(), 102U);
  EXPECT_EQ(array.read_with_ghosts()[2], 9);

  Ints own{1, 2, 3};
  const auto bound = state.bind("b", own);
  bound.set_ghost_rows(1);
  EXPECT_EQ(values_of(bound), (Ints{1, 2}));
  EXPECT_TRUE(throws(ErrorCode::size_mismatch, "4 ghosts", [&] { bound.set_ghost_rows(4); }));
}

TEST(Registry, SwapAndReplaceLeaveFlagsWithTheName) {
  Registry state;
  const auto saved = filled(state, "saved", {1}, kept);
  const auto next = filled(state, "next", {2, 3}, scratch);
  state.swap(saved, next);
  EXPECT_EQ(values_of(saved), (Ints{2, 3}));
  EXPECT_TRUE(saved.options().flags.has(kept));
  EXPECT_TRUE(next.options().flags.has(scratch));
  state.replace(saved, next);
  EXPECT_EQ(values_of(saved), Ints{1});
  EXPECT_FALSE(next.exists());
  EXPECT_TRUE(throws(ErrorCode::invalid_call, "removed", [&] { next.resize(1); }));

  Ints own;
  EXPECT_TRUE(throws(ErrorCode::type_mismatch, "float32",
                     [&] { state.swap(saved, state.allocate<float>("f", 1)); }));
  EXPECT_TRUE(throws(ErrorCode::invalid_argument, "cannot take bound storage", [&] {
    state.swap(state.allocate<int>("r", 1, by_reference), state.bind("b", own));
  }));
  EXPECT_TRUE(
      throws(ErrorCode::invalid_argument, "another registry", [&] { Registry().remove(saved); }));
}

TEST(Registry, DuplicatesAreIndependent) {
  Registry state;
  Ints own{1, 2};
  const auto copy = state.duplicate(state.bind("a", own, {.layout = "cells"}), "b");
  own[0] = 5;
  EXPECT_EQ(values_of(copy), (Ints{1, 2}));
  EXPECT_TRUE(copy.owned());
  EXPECT_EQ(copy.options().layout, "cells");
  EXPECT_TRUE(state.duplicate(copy, "c", scratch).options().flags.has(scratch));
}

TEST(Registry, AsksBoundStorageAnew) {
  Registry state;
  Grid grid;
  int count = 3;
  std::array<int, 2> fixed{};
  const auto cells = state.bind("grid", grid);
  grid.cells = {4, 5};
  cells.resize(3);
  EXPECT_EQ(grid.cells, (Ints{4, 5, 0}));
  EXPECT_TRUE(state.bind("count", count).options().flags.has(replicated));
  EXPECT_TRUE(throws(ErrorCode::size_mismatch, "cannot be resized",
                     [&] { state.bind("f", fixed).resize(3); }));
  EXPECT_TRUE(throws(ErrorCode::size_mismatch, "whole rows",
                     [&] { state.bind("r", grid, {.row_shape = {2}}); }));
  EXPECT_TRUE(throws(ErrorCode::invalid_argument, "null",
                     [&] { state.bind("n", Scalar::int32, nullptr, 5); }));
  EXPECT_TRUE(throws(ErrorCode::invalid_argument, "by reference",
                     [&] { state.bind("s", grid, by_reference); }));
  EXPECT_EQ(state.arrays().size(), 3U);
}

TEST(Registry, ReordersALayoutWithTheIndicesIntoIt) {
  Registry state;
  Ints tags{7, 8, 9};
  state.bind("tags", tags, {.layout = "cells"});
  const auto right = filled(state, "right", {1, 2, -1}, {.layout = "cells", .flags = local_index});
  const auto ids = filled(state, "ids", {0, 1, 2}, {.layout = "cells", .flags = global_index});
  const auto host = filled(state, "host", {0, 2, 3, 0},
                           {.layout = "tracers", .flags = local_index, .indexes = "cells"});
  const std::vector<std::uint64_t> order{2, 0, 1};
  state.reorder_all({.layout = "cells"}, order);
  EXPECT_EQ(tags, (Ints{9, 7, 8}));
  EXPECT_EQ(values_of(right), (Ints{-1, 2, 0}));
  EXPECT_EQ(values_of(ids), (Ints{2, 0, 1}));
  EXPECT_EQ(values_of(host), (Ints{1, 0, 3, 1}));

  state.reorder(right, order);
  EXPECT_EQ(values_of(right), (Ints{1, -1, 0}));
  EXPECT_TRUE(throws(ErrorCode::size_mismatch, "'host'", [&] { state.reorder_all({}, order); }));
  const std::vector<std::uint64_t> repeated{0, 0, 1};
  EXPECT_TRUE(
      throws(ErrorCode::invalid_argument, "repeated", [&] { state.reorder(ids, repeated); }));
  EXPECT_EQ(values_of(ids), (Ints{2, 0, 1}));
}

TEST(Registry, SelectsByFlagAndLayout) {
  Registry state;
  const auto b = filled(state, "b", {1}, {.layout = "cells"});
  const auto a = filled(state, "a", {1}, {.layout = "cells", .flags = scratch});
  const auto c = filled(state, "c", {1});
  EXPECT_EQ(state.arrays({.layout = "cells"}), (std::vector<AnyArray>{a, b}));
  state.resize_all({.flags = restart_data}, 3);
  state.reserve_all({.flags = scratch}, 500);
  EXPECT_EQ((std::array{a.rows(), b.rows(), c.rows()}), (std::array<std::uint64_t, 3>{1, 3, 3}));
  EXPECT_GE(a.capacity(), 500U);
}

TEST(Registry, BadInputNamesTheCause) {
  Registry state;
  const auto array = filled(state, "state/H", {1});
  EXPECT_TRUE(
      throws(ErrorCode::duplicate_name, "'state/H'", [&] { filled(state, "state/H", {}); }));
  EXPECT_TRUE(throws(ErrorCode::duplicate_name, "group", [&] { filled(state, "state", {}); }));
  EXPECT_TRUE(throws(ErrorCode::duplicate_name, "group", [&] { filled(state, "state/H/x", {}); }));
  EXPECT_TRUE(throws(ErrorCode::unknown_name, "'state/h'", [&] { state.remove("state/h"); }));
  EXPECT_TRUE(throws(ErrorCode::type_mismatch, "int32, not float64",
                     [&] { std::ignore = state.get<double>("state/H"); }));
  EXPECT_TRUE(throws(ErrorCode::limit_exceeded, "past the limit",
                     [&] { state.allocate<double>("a", 1ULL << 61); }));
  EXPECT_TRUE(
      throws(ErrorCode::limit_exceeded, "past the limit", [&] { array.resize(UINT64_MAX); }));
  EXPECT_TRUE(throws(ErrorCode::limit_exceeded, "past the limit",
                     [&] { array.set_ghost_rows(UINT64_MAX); }));
  EXPECT_TRUE(throws(ErrorCode::invalid_call, "no array", [] { AnyArray().resize(1); }));
  EXPECT_EQ(state.arrays().size(), 1U);
  EXPECT_EQ(values_of(array), Ints{1});
}

TEST(Registry, AFailedAllocationChangesNothing) {
  const auto allocator = std::make_shared<LimitedAllocator>();
  {
    Registry state({.allocator = allocator});
    const auto a = filled(state, "a", {1, 2});
    const auto b = filled(state, "b", {3, 4});
    allocator->allocations_left = 1;
    EXPECT_TRUE(throws(ErrorCode::out_of_memory, "array 'b': cannot allocate",
                       [&] { state.resize_all({}, 5000); }));
    EXPECT_TRUE(
        throws(ErrorCode::out_of_memory, "array 'c'", [&] { state.allocate<int>("c", 5000); }));
    EXPECT_EQ(values_of(a), (Ints{1, 2}));
    EXPECT_EQ(values_of(b), (Ints{3, 4}));
    EXPECT_FALSE(state.contains("c"));
  }
  EXPECT_EQ(allocator->bytes_out, 0U);
}

TEST(Registry, AHandleMayOutliveIt) {
  Array<int> array;
  {
    Registry state;
    array = filled(state, "a", {1});
  }
  EXPECT_TRUE(throws(ErrorCode::invalid_call, "removed", [&] { std::ignore = array.read(); }));
}

TEST(Registry, ReportsHighWaterMarks) {
  Registry state;
  const auto array = state.allocate<double>("depth", 1024);
  array.resize(128);
  const MemoryReport report = state.memory_report();
  ASSERT_EQ(report.arrays.size(), 1U);
  EXPECT_EQ(report.arrays[0].bytes, 1024U);
  EXPECT_EQ(report.arrays[0].peak_bytes, 8192U);
  EXPECT_EQ(report.pool.peak_used_bytes, 8192U);
  EXPECT_NE(to_string(report).find("depth  restart  owned     1.00 KiB     8.00 KiB"),
            std::string::npos)
      << to_string(report);
}

TEST(BufferPool, WastesAtMostAnEighth) {
  for (const bool write_protects : {false, true}) {
    const auto pool = std::make_shared<detail::BufferPool>(
        detail::make_system_allocator(false), write_protects
                                                  ? detail::BufferPool::Kind::write_protected
                                                  : detail::BufferPool::Kind::host);
    const std::size_t unit = write_protects ? detail::page_bytes() : 64;
    for (std::size_t bytes = 1; bytes < (1U << 26); bytes += 1 + (bytes / 23)) {
      const std::size_t capacity = pool->acquire(bytes).capacity();
      ASSERT_GE(capacity, bytes);
      ASSERT_LE(capacity, bytes + (bytes / 8) + unit);
      ASSERT_EQ(capacity % unit, 0U);
      pool->trim();
    }
  }
}

TEST(Registry, ANameOfPatchesCountsAsTwo) {
  Registry state;
  state.allocate_patches<double>("p", 1);
  for (std::size_t at = 3; at < limits::arrays; ++at) state.allocate<int>(std::to_string(at), 0);
  EXPECT_TRUE(throws(ErrorCode::limit_exceeded, "counts as two",
                     [&] { state.allocate_patches<double>("q", 1); }));
  state.allocate<int>("last", 0);
  EXPECT_TRUE(throws(ErrorCode::limit_exceeded, "at most", [&] { state.allocate<int>("a", 0); }));
  state.remove("p");
  EXPECT_NO_THROW(state.allocate_patches<double>("q", 1));
}

}  // namespace
}  // namespace belay::test
