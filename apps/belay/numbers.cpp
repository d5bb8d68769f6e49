#include "numbers.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace belay::tool {
namespace {

constexpr std::size_t chunk_bytes = std::size_t{4} << 20;

template <class Visit>
void as_type(Scalar scalar, Visit&& visit) {
  const auto try_each = [&](auto... zeros) {
    return ((detail::scalar_of<decltype(zeros)>() == scalar && (visit(zeros), true)) || ...);
  };
  if (!try_each(std::int8_t{}, std::int16_t{}, std::uint16_t{}, std::int32_t{}, std::uint32_t{},
                std::int64_t{}, std::uint64_t{}, float{}, double{})) {
    visit(std::uint8_t{});
  }
}

template <class T>
using Widest =
    std::conditional_t<std::is_floating_point_v<T>, double,
                       std::conditional_t<std::is_signed_v<T>, std::int64_t, std::uint64_t>>;

template <class T>
Widest<T> number_at(const std::byte* field, std::size_t item) {
  T value;
  std::memcpy(&value, field + (item * sizeof value), sizeof value);
  return value;
}

std::vector<Field> fields_of(const ElementType& type) {
  if (!type.fields().empty()) return type.fields();
  return {{"", type.scalar(), 0, type.size() / size_of(type.scalar())}};
}

// Calls `visit(offset, length)` for runs of whole elements.
template <class Visit>
void for_each_chunk(std::uint64_t bytes, std::size_t element_bytes,
                    const ProgressCallback& progress, Visit&& visit) {
  const std::size_t step = chunk_bytes / element_bytes * element_bytes;
  for (std::uint64_t offset = 0; offset < bytes; offset += step) {
    const std::size_t length = std::min<std::uint64_t>(step, bytes - offset);
    visit(offset, length);
    progress(offset + length, bytes);
  }
}

template <class T>
void widen(Range& range, const Field& field, std::size_t stride, std::span<const std::byte> chunk) {
  for (std::size_t at = field.offset; at < chunk.size(); at += stride) {
    for (std::size_t item = 0; item < field.count; ++item) {
      const Widest<T> value = number_at<T>(&chunk[at], item);
      if (std::isnan(value)) {
        ++range.nans;
        continue;
      }
      if (!range.min || value < std::get<Widest<T>>(*range.min)) range.min = value;
      if (!range.max || value > std::get<Widest<T>>(*range.max)) range.max = value;
    }
  }
}

template <class T>
void compare_field(Differences& found, const Field& field, std::uint64_t index,
                   const std::byte* one, const std::byte* other) {
  for (std::size_t item = 0; item < field.count; ++item) {
    if (std::memcmp(one + (item * sizeof(T)), other + (item * sizeof(T)), sizeof(T)) == 0) continue;
    const auto first = number_at<T>(one, item);
    const auto second = number_at<T>(other, item);
    auto size = static_cast<double>(
        std::abs(static_cast<long double>(first) - static_cast<long double>(second)));
    if (std::isnan(size)) size = std::isnan(first) == std::isnan(second) ? 0 : HUGE_VAL;
    ++found.count;
    if (found.largest && size <= found.largest->size) continue;
    const std::string place =
        field.count > 1 ? std::string("[").append(std::to_string(item)).append("]") : "";
    found.largest = {index, field.name + place, first, second, size};
    if (!found.first) found.first = found.largest;
  }
}

}  // namespace

std::vector<Range> ranges_of(CheckpointReader& file, std::size_t array,
                             const ProgressCallback& progress) {
  const ElementType& type = file.contents().arrays[array].type;
  std::vector<Field> fields = fields_of(type);
  std::erase_if(fields, [](const Field& field) { return field.scalar == Scalar::byte; });
  std::vector<Range> ranges;
  ranges.reserve(fields.size());
  for (const Field& field : fields) ranges.push_back({field.name});
  if (fields.empty()) return ranges;

  std::vector<std::byte> chunk;
  for_each_chunk(
      file.bytes(array), type.size(), progress, [&](std::uint64_t offset, std::size_t length) {
        chunk.resize(length);
        file.read(array, offset, chunk);
        for (std::size_t at = 0; at < fields.size(); ++at) {
          as_type(fields[at].scalar,
                  [&]<class T>(T) { widen<T>(ranges[at], fields[at], type.size(), chunk); });
        }
      });
  return ranges;
}

Differences compare(CheckpointReader& one, std::size_t one_array, CheckpointReader& other,
                    std::size_t other_array, const ProgressCallback& progress) {
  const ElementType& type = one.contents().arrays[one_array].type;
  const std::vector<Field> fields = fields_of(type);
  const std::uint64_t bytes = std::min(one.bytes(one_array), other.bytes(other_array));
  Differences found;
  std::vector<std::byte> left;
  std::vector<std::byte> right;
  for_each_chunk(bytes, type.size(), progress, [&](std::uint64_t offset, std::size_t length) {
    left.resize(length);
    right.resize(length);
    one.read(one_array, offset, left);
    other.read(other_array, offset, right);
    if (std::memcmp(left.data(), right.data(), length) == 0) return;
    for (std::size_t at = 0; at < length; at += type.size()) {
      for (const Field& field : fields) {
        as_type(field.scalar, [&]<class T>(T) {
          compare_field<T>(found, field, (offset + at) / type.size(), &left[at + field.offset],
                           &right[at + field.offset]);
        });
      }
    }
  });
  return found;
}

}  // namespace belay::tool
