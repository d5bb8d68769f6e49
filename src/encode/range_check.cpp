#include "encode/range_check.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <type_traits>

#include "base/float_env.hpp"
#include "base/scalar_dispatch.hpp"

namespace belay::detail {
namespace {

template <class T>
struct Bounds {
  T min;
  T max;

  [[nodiscard]] bool hold(T value) const { return value >= min && value <= max; }
};

// The float nearest to `bound` on the side of `inward`.
float round_inward(double bound, float inward) {
  constexpr double largest = std::numeric_limits<float>::max();
  const auto near =
      static_cast<float>(std::isinf(bound) ? bound : std::clamp(bound, -largest, largest));
  const bool is_outside = inward > 0 ? near < bound : near > bound;
  return is_outside ? std::nextafter(near, inward) : near;
}

// The numbers of type T that lie in the range, exactly.
template <class T>
Bounds<T> bounds_for(const Checks& checks) {
  using Limits = std::numeric_limits<T>;
  if constexpr (std::is_same_v<T, double>) {
    return {checks.min, checks.max};
  } else if constexpr (std::is_same_v<T, float>) {
    return {checks.min == positive.min ? Limits::min() : round_inward(checks.min, HUGE_VALF),
            round_inward(checks.max, -HUGE_VALF)};
  } else {
    const auto lowest = static_cast<double>(Limits::lowest());
    const double past_highest = std::ldexp(1.0, Limits::digits);
    const double min = std::ceil(checks.min);
    const double max = std::floor(checks.max);
    if (min >= past_highest || max < lowest) return {1, 0};
    return {static_cast<T>(std::max(min, lowest)),
            max >= past_highest ? Limits::max() : static_cast<T>(max)};
  }
}

// Calls `visit(field)` for each numeric field, or once for a plain number.
template <class Visit>
void for_each_number(const ElementType& type, Visit&& visit) {
  if (type.scalar() != Scalar::byte) visit(Field{.scalar = type.scalar()});
  for (const Field& member : type.fields()) {
    if (member.scalar != Scalar::byte) visit(member);
  }
}

// The one scalar type that fills the whole element, or Scalar::byte.
Scalar uniform_scalar(const ElementType& type) {
  if (type.fields().empty()) return type.scalar();
  const Scalar scalar = type.fields().front().scalar;
  std::size_t count = 0;
  for (const Field& member : type.fields()) count += member.scalar == scalar ? member.count : 0;
  return count * size_of(scalar) == type.size() ? scalar : Scalar::byte;
}

template <class T>
LaneRange lane_of(Lane lane, const Checks& checks) {
  const Bounds<T> bounds = bounds_for<T>(checks);
  return {lane, static_cast<double>(bounds.min), static_cast<double>(bounds.max)};
}

template <class T>
std::string describe_number(T value, const Checks& checks, const std::string& subject) {
  const auto number = static_cast<double>(value);
  if (std::isnan(number)) return subject + "NaN";
  if (std::isinf(number)) return subject + (number > 0 ? "infinite" : "minus infinite");
  if (number > checks.max || (value > bounds_for<T>(checks).max && number >= checks.min)) {
    return fmt::format("{}{}, above {}", subject, value, checks.max);
  }
  if (checks.min == positive.min) return fmt::format("{}{}, not positive", subject, value);
  return fmt::format("{}{}, below {}", subject, value, checks.min);
}

}  // namespace

LaneRange lane_range(const ElementType& type, const Checks& checks) {
  const DefaultFloatEnv float_env;
  switch (uniform_scalar(type)) {
    case Scalar::float32:
      return lane_of<float>(Lane::float32, checks);
    case Scalar::float64:
      return lane_of<double>(Lane::float64, checks);
    case Scalar::int32:
      return lane_of<std::int32_t>(Lane::int32, checks);
    default:
      return {};
  }
}

void for_each_range(
    const ElementType& type, const Checks& checks,
    const std::function<void(const Field&, std::uint64_t min, std::uint64_t max)>& visit) {
  const DefaultFloatEnv float_env;
  for_each_number(type, [&](const Field& member) {
    std::uint64_t min = 0;
    std::uint64_t max = 0;
    with_scalar(member.scalar, [&]<class T>(T) {
      const Bounds<T> bounds = bounds_for<T>(checks);
      std::memcpy(&min, &bounds.min, sizeof(T));
      std::memcpy(&max, &bounds.max, sizeof(T));
    });
    visit(member, min, max);
  });
}

std::optional<std::uint64_t> first_out_of_range(const ElementType& type, const Checks& checks,
                                                std::span<const std::byte> elements,
                                                std::size_t step) {
  const DefaultFloatEnv float_env;
  const std::size_t stride = type.size() * step;
  const std::uint64_t count = (elements.size() + stride - type.size()) / stride;
  std::uint64_t first = count;
  for_each_number(type, [&](const Field& member) {
    with_scalar(member.scalar, [&]<class T>(T) {
      const Bounds<T> bounds = bounds_for<T>(checks);
      for (std::size_t item = 0; item < member.count; ++item) {
        const std::byte* column = elements.data() + member.offset + (item * sizeof(T));
        std::uint64_t index = 0;
        while (index < first && bounds.hold(load_scalar<T>(column + (index * stride)))) ++index;
        first = index;
      }
    });
  });
  return first < count ? std::optional(first) : std::nullopt;
}

std::optional<std::uint64_t> first_bad_cell(const ElementType& type, std::span<const Checks> checks,
                                            std::span<const std::byte> cells) {
  std::optional<std::uint64_t> first;
  for (std::size_t lane = 0; lane < checks.size() && !cells.empty(); ++lane) {
    if (!checks[lane].enabled) continue;
    const auto bad =
        first_out_of_range(type, checks[lane], cells.subspan(lane * type.size()), checks.size());
    if (!bad) continue;
    first = bad;
    cells = cells.first(*bad * checks.size() * type.size());
  }
  return first;
}

void mark_bad_cells(const ElementType& type, std::span<const Checks> checks, const std::byte* cells,
                    std::span<std::uint8_t> marks) {
  const DefaultFloatEnv float_env;
  const std::size_t stride = type.size() * checks.size();
  for (const Checks& of_lane : checks) {
    for_each_number(type, [&](const Field& member) {
      with_scalar(member.scalar, [&]<class T>(T) {
        const Bounds<T> bounds = bounds_for<T>(of_lane);
        for (std::size_t item = 0; item < member.count && of_lane.enabled; ++item) {
          const std::byte* number = cells + member.offset + (item * sizeof(T));
          for (std::size_t at = 0; at < marks.size(); ++at)
            marks[at] =
                bounds.hold(load_scalar<T>(number + (at * stride))) ? marks[at] : std::uint8_t{1};
        }
      });
    });
    cells += type.size();
  }
}

BadNumber describe_out_of_range(const ElementType& type, const Checks& checks,
                                const std::byte* element) {
  const DefaultFloatEnv float_env;
  BadNumber bad;
  for_each_number(type, [&](const Field& member) {
    with_scalar(member.scalar, [&]<class T>(T) {
      for (std::size_t item = 0; item < member.count && bad.problem.empty(); ++item) {
        const T value = load_scalar<T>(element + member.offset + (item * sizeof(T)));
        if (bounds_for<T>(checks).hold(value)) continue;
        const std::string place = member.count > 1 ? fmt::format("[{}]", item) : "";
        bad.value = static_cast<double>(value);
        bad.problem = describe_number(
            value, checks,
            member.name.empty() ? "is " : fmt::format("has {}{} = ", member.name, place));
      }
    });
  });
  return bad;
}

}  // namespace belay::detail
