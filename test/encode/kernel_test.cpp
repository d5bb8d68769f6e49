#include <xxhash.h>

#include <cfloat>
#include <cmath>
#include <cstring>
#include <numeric>

#include <random>
#include "base/strides.hpp"
#include "belay/exact_sum.hpp"
#include "encode/block_pass.hpp"
#include "encode/convert.hpp"
#include "encode/range_check.hpp"
#include "support/support.hpp"

namespace belay::test {
namespace {

using namespace detail;

std::uint64_t checksum_by_the_book(std::span<const std::byte> block) {
  std::vector<std::uint8_t> hashes;
  for (std::size_t at = 0; at < block.size(); at += 1024) {
    const std::uint64_t hash =
        XXH3_64bits(&block[at], std::min<std::size_t>(1024, block.size() - at));
    for (int byte = 0; byte < 8; ++byte)
      hashes.push_back(static_cast<std::uint8_t>(hash >> (8 * byte)));
  }
  return XXH3_64bits(hashes.data(), hashes.size());
}

TEST(Kernel, CopiesAndHashesAtAnySizeAndAlignment) {
  const auto bytes = random_bytes(block_bytes + 64, 1);
  for (const auto& [name, run, run_pair, scatter] : available_kernels()) {
    for (const std::size_t size :
         {0, 1, 63, 1023, 1024, 1025, 1087, 2048, 3072, 5000, 65535, 65536}) {
      for (std::size_t shift = 0; shift < 64; shift += 3) {
        const auto source = std::span(bytes).subspan(shift * 7 % 64, size);
        const bool streaming = shift % 2 == 0 || shift > 40;
        std::vector<std::byte> copy(size + 128);
        std::vector<std::byte> expected = copy;
        std::ranges::copy(source, &expected[shift]);
        const BlockResult result =
            run({source.data(), &copy[shift], size, true, streaming, Lane::none, 0, 0});
        finish_streaming();
        ASSERT_EQ(result.checksum, checksum_by_the_book(source)) << name << ' ' << size;
        ASSERT_TRUE(copy == expected) << name << ' ' << size << ' ' << shift;
      }
    }
  }
}

TEST(Kernel, APairGivesWhatEachBlockGivesAlone) {
  alignas(64) std::array<double, 2 * 512> copy{};
  std::vector<double> values(copy.size());
  std::iota(values.begin(), values.end(), 0.5);
  const auto bytes = std::as_bytes(std::span(values));
  for (const NamedKernel& kernel : available_kernels()) {
    for (const std::size_t size : {1024, 3072, 4096}) {
      const auto run = [&] {
        const auto task = [&](std::size_t at) {
          return BlockTask{&bytes[at],  &std::as_writable_bytes(std::span(copy))[at],
                           size,        true,
                           true,        Lane::float64,
                           0,           1e9,
                           bytes.data()};
        };
        const PairResult result = kernel.run_pair(task(0), task(size));
        finish_streaming();
        return result;
      };
      copy = {};
      const PairResult result = run();
      EXPECT_EQ(result.first_checksum, checksum_by_the_book(bytes.first(size)));
      EXPECT_EQ(result.second_checksum, checksum_by_the_book(bytes.subspan(size, size)));
      EXPECT_EQ(std::memcmp(copy.data(), values.data(), 2 * size), 0);
      EXPECT_TRUE(result.both_in_range);
      for (double& value : std::span(values).first(2 * size / sizeof(double))) {
        value = -value;
        ASSERT_FALSE(run().both_in_range) << kernel.name << ' ' << value;
        value = -value;
      }
    }
  }
}

TEST(Kernel, GathersSumsAndScattersAnyStrides) {
  std::mt19937_64 random(1);
  for (int turn = 0; turn < 300; ++turn) {
    const std::array<std::uint64_t, 3> extents{1 + (random() % 5), 1 + (random() % 12),
                                               1 + (random() % 130)};
    std::array<std::uint64_t, 3> strides{0, 0, sizeof(double) * (turn % 7 == 0 ? 2 : 1)};
    strides[1] = strides[2] * (extents[2] + (random() % 3));
    strides[0] = strides[1] * (extents[1] + (random() % 3));
    std::vector<double> array(extents[0] * strides[0] / sizeof(double), NAN);
    std::vector<double> row(extents[0] * extents[1] * extents[2]);
    const std::size_t skipped = random() % row.size();
    ExactSum expected;
    for (std::size_t at = skipped; at < row.size(); ++at) {
      row[at] = std::ldexp(static_cast<double>(random()), -static_cast<int>(random() % (1 + turn)));
      array[strided_offset(at, extents.data(), strides.data(), 3) / sizeof(double)] = row[at];
      expected.add(-row[at] * 0.3);
    }
    const auto bytes = std::as_bytes(std::span(row).subspan(skipped));
    for (const NamedKernel& kernel : available_kernels()) {
      StridedBytes strided{reinterpret_cast<std::byte*>(array.data()),
                           extents.data(),
                           strides.data(),
                           3,
                           sizeof(double),
                           skipped * sizeof(double)};
      std::vector<std::byte> copy(bytes.size());
      ExactSum sum = expected;
      const BlockResult result =
          kernel.run({nullptr, copy.data(), bytes.size(), true, turn % 2 == 0, Lane::float64,
                      -DBL_MAX, DBL_MAX, nullptr, &strided, &sum, 0.3});
      std::vector<double> scattered(array.size(), NAN);
      strided.data = reinterpret_cast<std::byte*>(scattered.data());
      kernel.scatter(bytes.data(), bytes.size(), strided, turn % 2 == 0);
      finish_streaming();
      SCOPED_TRACE(testing::Message() << kernel.name << ' ' << turn);
      ASSERT_TRUE(result.in_range);
      ASSERT_EQ(result.checksum, checksum_by_the_book(bytes));
      ASSERT_TRUE(std::ranges::equal(copy, bytes));
      ASSERT_EQ(sum.value(), 0);
      ASSERT_EQ(std::memcmp(scattered.data(), array.data(), array.size() * sizeof(double)), 0);
    }
  }
}

template <class T>
void expect_found_everywhere(T good, T bad, const Checks& checks) {
  const LaneRange range = lane_range(element_type<T>(), checks);
  std::vector<T> values((3 * 1024 / sizeof(T)) + 5, good);
  const auto bytes = std::as_bytes(std::span(values));
  const BlockTask task{bytes.data(), nullptr,    bytes.size(), false,
                       false,        range.lane, range.min,    range.max};
  for (const auto& [name, run, run_pair, scatter] : available_kernels()) {
    ASSERT_TRUE(run(task).in_range) << name << ' ' << good;
    for (std::size_t at = 0; at < values.size(); ++at) {
      values[at] = bad;
      ASSERT_FALSE(run(task).in_range) << name << ' ' << bad << " at " << at;
      ASSERT_EQ(first_out_of_range(element_type<T>(), checks, bytes), at);
      values[at] = good;
    }
  }
}

TEST(Kernel, FindsABadNumberInEveryPlace) {
  expect_found_everywhere<double>(DBL_MAX, NAN, finite);
  expect_found_everywhere<double>(-DBL_MAX, -HUGE_VAL, finite);
  expect_found_everywhere<double>(DBL_MIN, 0, positive);
  expect_found_everywhere<double>(-0.0, -DBL_TRUE_MIN, non_negative);
  expect_found_everywhere<double>(HUGE_VAL, NAN, within(0, HUGE_VAL));
  expect_found_everywhere<float>(FLT_MAX, HUGE_VALF, finite);
  expect_found_everywhere<float>(FLT_MIN, 0, positive);
  expect_found_everywhere<float>(std::nextafter(0.1F, 0.F), 0.1F, within(0, 0.1));
  expect_found_everywhere<std::int32_t>(1, 0, positive);
  expect_found_everywhere<std::int32_t>(INT32_MIN, 8, within(-1e300, 7.9));
}

TEST(RangeCheck, IsExactForWideIntegersAndStructs) {
  const std::vector<std::int64_t> wide{1LL << 53, (1LL << 53) + 1};
  EXPECT_EQ(first_out_of_range(Scalar::int64, within(0, 0x1p53), std::as_bytes(std::span(wide))),
            1U);
  EXPECT_EQ(first_out_of_range(Scalar::uint64, within(-5, -1), std::as_bytes(std::span(wide))), 0U);

  struct Cell {
    std::int16_t tag;
    std::array<double, 2> speed;
  };
  const auto type =
      ElementType::compound(sizeof(Cell), {field("tag", &Cell::tag), field("speed", &Cell::speed)});
  const std::vector<Cell> cells{{1, {1, 1}}, {1, {1, -2}}, {-1, {1, 1}}};
  const auto bytes = std::as_bytes(std::span(cells));
  EXPECT_EQ(first_out_of_range(type, non_negative, bytes), 1U);
  EXPECT_EQ(describe_out_of_range(type, non_negative, &bytes[sizeof(Cell)]).problem,
            "has speed[1] = -2, below 0");
}

template <class To, class From>
std::optional<To> converted(From value) {
  To result{};
  const auto misfit = convert(element_type<From>(), reinterpret_cast<const std::byte*>(&value),
                              element_type<To>(), reinterpret_cast<std::byte*>(&result), 1);
  return misfit ? std::nullopt : std::optional(result);
}

TEST(Convert, RefusesWhatDoesNotFit) {
  EXPECT_EQ(converted<float>(0.1), 0.1F);
  EXPECT_EQ(converted<std::int8_t>(-128.0), -128);
  EXPECT_EQ(converted<std::int64_t>(std::int32_t{-7}), -7);
  EXPECT_FALSE(converted<float>(1e39));
  EXPECT_FALSE(converted<std::int32_t>(0.5));
  EXPECT_FALSE(converted<std::int32_t>(std::nan("")));
  EXPECT_FALSE(converted<std::int64_t>(0x1p63));
  EXPECT_FALSE(converted<std::uint64_t>(-1));
  EXPECT_FALSE(can_convert(ElementType::opaque(8), Scalar::float64));
  EXPECT_EQ(converted<std::complex<double>>(std::complex<float>(1, 2)), std::complex<double>(1, 2));
}

}  // namespace
}  // namespace belay::test
