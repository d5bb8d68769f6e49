#include <cmath>
#include <stdexcept>

#include "base/array_spec.hpp"
#include "belay/agree.hpp"
#include "belay/limits.hpp"
#include "support/support.hpp"

namespace belay::test {
namespace {

using detail::make_spec;

struct Tracer {
  std::array<float, 3> position;
  std::int64_t id;
};

TEST(ElementType, FollowsTheCxxType) {
  enum class Phase : std::uint16_t {};
  EXPECT_EQ(to_string(element_type<double>()), "float64");
  EXPECT_EQ(element_type<long long>(), element_type<std::int64_t>());
  EXPECT_EQ(to_string(element_type<Phase>()), "uint16");
  EXPECT_EQ(to_string(element_type<Tracer>()), "opaque(24)");
  EXPECT_EQ(to_string(element_type<std::complex<float>>()), "{r: float32, i: float32}");
  EXPECT_EQ(to_string(element_type<std::array<int, 4>>()), "{values: int32[4]}");
  const auto declared = ElementType::compound(
      sizeof(Tracer), {field("id", &Tracer::id), field("position", &Tracer::position)});
  EXPECT_EQ(to_string(declared), "{position: float32[3], id: int64}");
  EXPECT_EQ(declared.fields()[1].offset, offsetof(Tracer, id));
}

TEST(ElementType, RefusesBadFields) {
  const auto compound = [](const std::vector<Field>& fields) {
    return [=] { ElementType::compound(16, fields); };
  };
  const Field x{"x", Scalar::float64, 0};
  EXPECT_TRUE(throws(ErrorCode::duplicate_name, "'x'", compound({x, {"x", Scalar::int8, 8}})));
  EXPECT_TRUE(
      throws(ErrorCode::invalid_argument, "overlaps", compound({x, {"y", Scalar::int8, 7}})));
  EXPECT_TRUE(throws(ErrorCode::invalid_argument, "within",
                     compound({{"y", Scalar::int64, 8, SIZE_MAX / 4}})));
}

TEST(ArraySpec, RefusesBadNamesAndOptions) {
  for (const std::string name :
       {"", "/a", "a/", "a//b", "a/../b", ".", ".belay/x", "a\nb", "\xff"}) {
    EXPECT_TRUE(throws(ErrorCode::invalid_argument, "name", [&] { make_spec(name, {}, {}); }))
        << name;
  }
  EXPECT_EQ(make_spec("état/a b:\"c\"", {}, {})->options.flags, restart_data | partitioned);
  const auto with = [](const ArrayOptions& options) {
    return [=] { make_spec("a", Scalar::float64, options); };
  };
  EXPECT_TRUE(throws(ErrorCode::invalid_argument, "only one of", with(replicated | rank_local)));
  EXPECT_TRUE(throws(ErrorCode::invalid_argument, "only one of", with(kept | zeroed)));
  EXPECT_TRUE(throws(ErrorCode::invalid_argument, "integers", with(local_index)));
  EXPECT_TRUE(throws(ErrorCode::invalid_argument, "empty", with({.checks = within(1, NAN)})));
  EXPECT_TRUE(
      throws(ErrorCode::limit_exceeded, "one row", with({.row_shape = {1ULL << 32, 1ULL << 32}})));
  EXPECT_TRUE(throws(ErrorCode::limit_exceeded, "attributes",
                     with({.attributes = {{"a", std::string(limits::attribute_bytes, 'x')}}})));
}

TEST(Agree, GivesAllRanksTheFirstError) {
  const auto last_rank_throws = [](auto exception) {
    return [=] {
      agree(MPI_COMM_WORLD, [&] {
        if (is_last_rank()) throw exception;  // NOLINT(misc-throw-by-value-catch-by-reference)
      });
    };
  };
  const Error error =
      error_of(last_rank_throws(Error(ErrorCode::damaged, "why\n", {{}, "a", "p"})));
  EXPECT_EQ(error.what(), "p: array 'a': why\\x0a (on rank " + std::to_string(ranks() - 1) + ")");
  EXPECT_EQ(error.cause(), "why\n");
  EXPECT_TRUE(all_throw(ErrorCode::out_of_memory, "memory", last_rank_throws(std::bad_alloc())));
  EXPECT_TRUE(
      all_throw(ErrorCode::callback_failed, "oops", last_rank_throws(std::logic_error("oops"))));
  EXPECT_TRUE(all_throw(ErrorCode::callback_failed, "unknown type", last_rank_throws(7)));
}

}  // namespace
}  // namespace belay::test
