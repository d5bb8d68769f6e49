#include "belay/element_type.hpp"

#include <algorithm>
#include <set>

#include "base/array_spec.hpp"
#include "base/fail.hpp"
#include "belay/limits.hpp"

namespace belay {
namespace {

using detail::fail;

struct ScalarFacts {
  std::string_view name;
  std::size_t size;
};

const ScalarFacts& facts_of(Scalar scalar) {
  static constexpr std::array<ScalarFacts, 11> facts{{{"byte", 1},
                                                      {"int8", 1},
                                                      {"uint8", 1},
                                                      {"int16", 2},
                                                      {"uint16", 2},
                                                      {"int32", 4},
                                                      {"uint32", 4},
                                                      {"int64", 8},
                                                      {"uint64", 8},
                                                      {"float32", 4},
                                                      {"float64", 8}}};
  const auto number = static_cast<std::size_t>(scalar);
  if (number >= facts.size()) fail(ErrorCode::invalid_argument, "no scalar type is {}", number);
  return facts[number];
}

}  // namespace

std::size_t size_of(Scalar scalar) { return facts_of(scalar).size; }
std::string_view to_string(Scalar scalar) { return facts_of(scalar).name; }

ElementType::ElementType(Scalar scalar) : scalar_(scalar), size_(size_of(scalar)) {}

ElementType ElementType::opaque(std::size_t size) {
  if (size == 0) fail(ErrorCode::invalid_argument, "an element cannot have 0 bytes");
  if (size > limits::element_bytes) {
    fail(ErrorCode::limit_exceeded, "an element of {} bytes is past the limit of {}", size,
         limits::element_bytes);
  }
  ElementType type;
  type.size_ = size;
  return type;
}

ElementType ElementType::compound(std::size_t size, std::vector<Field> fields) {
  ElementType type = opaque(size);
  if (fields.empty()) fail(ErrorCode::invalid_argument, "a compound type needs a field");
  if (fields.size() > limits::fields) {
    fail(ErrorCode::limit_exceeded, "{} fields are past the limit of {}", fields.size(),
         limits::fields);
  }
  std::ranges::sort(fields, {}, &Field::offset);
  std::set<std::string_view> names;
  std::size_t end = 0;
  for (const Field& member : fields) {
    detail::validate_label(member.name, "field");
    if (!names.insert(member.name).second) {
      fail(ErrorCode::duplicate_name, "two fields are named '{}'", member.name);
    }
    if (member.count == 0 || member.offset >= size ||
        member.count > (size - member.offset) / size_of(member.scalar)) {
      fail(ErrorCode::invalid_argument, "field '{}' does not lie within the element's {} bytes",
           member.name, size);
    }
    if (member.offset < end) {
      fail(ErrorCode::invalid_argument, "field '{}' overlaps the one before it", member.name);
    }
    end = member.offset + (member.count * size_of(member.scalar));
  }
  type.fields_ = std::move(fields);
  return type;
}

std::string to_string(const ElementType& type) {
  if (type.fields().empty()) {
    if (type.scalar() == Scalar::byte) return fmt::format("opaque({})", type.size());
    return std::string(to_string(type.scalar()));
  }
  std::string text;
  for (const Field& member : type.fields()) {
    text +=
        fmt::format("{}{}: {}", text.empty() ? "{" : ", ", member.name, to_string(member.scalar));
    if (member.count != 1) text += fmt::format("[{}]", member.count);
  }
  return text + "}";
}

}  // namespace belay
