#include "numbers.hpp"
#include "fields.hpp"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace belay::tool {
namespace {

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

/// An array's stretches, which can be used up bit by bit.
class Stream {
 public:
  Stream(CheckpointReader& file, std::size_t array, ProgressCallback progress = {})
      : array_(file.contents().arrays[array]),
        unit_bytes_(array_.type.size() * lanes_of(array_)),
        total_(file.bytes(array)),
        next_(file.in_order(array)),
        progress_(std::move(progress)),
        front_(next_()) {}

  [[nodiscard]] const Stretch& front() const { return front_; }
  [[nodiscard]] bool has_ended() const { return front_.bytes.empty(); }
  [[nodiscard]] std::uint64_t places() const { return front_.bytes.size() / unit_bytes_; }
  [[nodiscard]] std::size_t unit_bytes() const { return unit_bytes_; }
  [[nodiscard]] std::uint64_t done() const { return done_; }

  void skip(std::uint64_t places) {
    constexpr std::uint64_t told_every = std::uint64_t{1} << 20;
    const std::uint64_t before = std::exchange(done_, done_ + (places * unit_bytes_));
    front_.place += places;
    front_.bytes = front_.bytes.subspan(places * unit_bytes_);
    if (front_.bytes.empty()) front_ = next_();
    if (progress_ && before / told_every != done_ / told_every)
      progress_(std::min(done_, total_), total_);
  }

  /// Skips what lies before the other's front, and returns its elements.
  std::uint64_t skip_to(const Stream& other) {
    const bool is_in_its_part = !other.has_ended() && other.front_.part == front_.part;
    const std::uint64_t count =
        is_in_its_part ? std::min(places(), other.front_.place - front_.place) : places();
    skip(count);
    return count * lanes_of(array_);
  }

  [[nodiscard]] bool is_before(const Stream& other) const {
    return !has_ended() &&
           (other.has_ended() || std::pair(front_.part, front_.place) <
                                     std::pair(other.front_.part, other.front_.place));
  }

 private:
  const StoredArray& array_;
  std::size_t unit_bytes_;
  std::uint64_t total_;
  std::function<Stretch()> next_;
  ProgressCallback progress_;
  Stretch front_;
  std::uint64_t done_ = 0;
};

// The fields of each component in turn, at their offsets in a cell.
std::vector<Field> fields_of(const StoredArray& array) {
  if (!array.field || array.field->components.empty()) return fields_of(array.type);
  std::vector<Field> fields;
  for (std::size_t component = 0; component < array.field->components.size(); ++component) {
    for (Field field : fields_of(array.type)) {
      field.name =
          array.field->components[component].name + (field.name.empty() ? "" : ".") + field.name;
      if (array.field->interleaved) field.offset += component * array.type.size();
      fields.push_back(std::move(field));
    }
  }
  return fields;
}

// The numbers of those that a stretch has.
std::pair<std::size_t, std::size_t> fields_in(const Stretch& stretch, const StoredArray& array,
                                              std::size_t all) {
  if (!array.field || array.field->interleaved || array.field->components.empty()) return {0, all};
  const std::size_t each = all / array.field->components.size();
  return {stretch.part * each, (stretch.part + 1) * each};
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
void compare_field(Differences& found, const Field& field, std::uint64_t part, std::uint64_t index,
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
    found.largest = {part, index, field.name + place, first, second, size};
    if (!found.first) found.first = found.largest;
  }
}

}  // namespace

Ranges ranges_of(CheckpointReader& file, std::size_t array, const ProgressCallback& progress) {
  const StoredArray& stored = file.contents().arrays[array];
  const std::vector<Field> fields = fields_of(stored);
  const auto is_number = [](const Field& field) { return field.scalar != Scalar::byte; };
  if (!stored.field && std::ranges::none_of(fields, is_number)) return {{}, file.bytes(array)};
  std::vector<Range> ranges(fields.size());
  Stream stream(file, array, progress);
  for (; !stream.has_ended(); stream.skip(stream.places())) {
    for (auto [at, end] = fields_in(stream.front(), stored, fields.size()); at < end; ++at) {
      if (!is_number(fields[at])) continue;
      as_type(fields[at].scalar, [&, &range = ranges[at], &field = fields[at]]<class T>(T) {
        widen<T>(range, field, stream.unit_bytes(), stream.front().bytes);
      });
    }
  }
  Ranges found{.bytes = stream.done()};
  for (std::size_t at = 0; at < fields.size(); ++at) {
    if (is_number(fields[at])) found.ranges.emplace_back(ranges[at]).field = fields[at].name;
  }
  return found;
}

Differences compare(CheckpointReader& one, std::size_t one_array, CheckpointReader& other,
                    std::size_t other_array, const ProgressCallback& progress) {
  const StoredArray& stored = one.contents().arrays[one_array];
  const std::vector<Field> fields = fields_of(stored);
  Stream left(one, one_array, progress);
  Stream right(other, other_array);
  Differences found;
  const auto compare_fronts = [&](std::uint64_t places) {
    const Stretch& stretch = left.front();
    if (std::memcmp(stretch.bytes.data(), right.front().bytes.data(), places * left.unit_bytes()) ==
        0)
      return;
    const auto [first, end] = fields_in(stretch, stored, fields.size());
    for (std::uint64_t place = 0; place < places; ++place) {
      for (const Field& field : std::span(fields).subspan(first, end - first)) {
        const std::size_t at = (place * left.unit_bytes()) + field.offset;
        as_type(field.scalar, [&]<class T>(T) {
          compare_field<T>(found, field, stretch.part, stretch.place + place, &stretch.bytes[at],
                           &right.front().bytes[at]);
        });
      }
    }
  };
  while (!left.has_ended() || !right.has_ended()) {
    if (left.is_before(right)) {
      found.unmatched[0] += left.skip_to(right);
    } else if (right.is_before(left)) {
      found.unmatched[1] += right.skip_to(left);
    } else {
      const std::uint64_t places = std::min(left.places(), right.places());
      compare_fronts(places);
      left.skip(places);
      right.skip(places);
    }
  }
  return found;
}

}  // namespace belay::tool
