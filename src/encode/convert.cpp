#include "encode/convert.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <utility>
#include <vector>

#include "base/float_env.hpp"
#include "base/scalar_dispatch.hpp"

namespace belay::detail {
namespace {

std::vector<std::pair<Field, Field>> common_fields(const ElementType& from, const ElementType& to) {
  if (from.scalar() != Scalar::byte && to.scalar() != Scalar::byte) {
    return {{Field{.scalar = from.scalar()}, Field{.scalar = to.scalar()}}};
  }
  std::vector<std::pair<Field, Field>> pairs;
  for (const Field& target : to.fields()) {
    const auto source = std::ranges::find(from.fields(), target.name, &Field::name);
    if (source != from.fields().end()) pairs.emplace_back(*source, target);
  }
  return pairs;
}

template <class To, class From>
bool fits(From value) {
  using Limits = std::numeric_limits<To>;
  if constexpr (std::is_floating_point_v<To>) {
    const auto number = static_cast<double>(value);
    return !std::isfinite(number) || std::abs(number) <= Limits::max();
  } else if constexpr (std::is_integral_v<From>) {
    return std::in_range<To>(value);
  } else {
    return value == std::trunc(value) && value >= static_cast<From>(Limits::lowest()) &&
           value < std::ldexp(From{1}, Limits::digits);
  }
}

struct Column {
  const std::byte* source;
  std::size_t source_stride;
  std::byte* destination;
  std::size_t destination_stride;
};

// Returns how many were converted.
template <class To, class From>
std::uint64_t convert_column(const Column& column, std::uint64_t count) {
  for (std::uint64_t at = 0; at < count; ++at) {
    const auto value = load_scalar<From>(column.source + (at * column.source_stride));
    if (!fits<To>(value)) return at;
    store_scalar(column.destination + (at * column.destination_stride), static_cast<To>(value));
  }
  return count;
}

}  // namespace

bool can_convert(const ElementType& from, const ElementType& to) {
  const auto pairs = common_fields(from, to);
  return !pairs.empty() && std::ranges::all_of(pairs, [](const auto& pair) {
    return pair.first.count == pair.second.count &&
           (pair.first.scalar == Scalar::byte) == (pair.second.scalar == Scalar::byte);
  });
}

std::optional<std::uint64_t> convert(const ElementType& from, const std::byte* source,
                                     const ElementType& to, std::byte* destination,
                                     std::uint64_t elements) {
  const DefaultFloatEnv float_env;
  if (elements == 0) return std::nullopt;
  std::fill_n(destination, elements * to.size(), std::byte{});
  for (const auto& pair : common_fields(from, to)) {
    const Field& read = pair.first;
    const Field& written = pair.second;
    for (std::size_t item = 0; item < read.count; ++item) {
      const Column column{source + read.offset + (item * size_of(read.scalar)), from.size(),
                          destination + written.offset + (item * size_of(written.scalar)),
                          to.size()};
      const std::uint64_t done = with_scalar(read.scalar, [&]<class From>(From) {
        return with_scalar(written.scalar, [&]<class To>(To) {
          return convert_column<To, From>(column, elements);
        });
      });
      if (done != elements) return done;
    }
  }
  return std::nullopt;
}

}  // namespace belay::detail
