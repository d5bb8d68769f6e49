#include <fmt/core.h>

#include <cfenv>
#include <charconv>

#include "bindings/c/handles.hpp"

namespace belay::c {
namespace {

// Reading a bound rounds, and comparing one that is NaN is invalid. The caller may trap both.
class HeldFloatTraps {
 public:
  HeldFloatTraps() {
    std::feholdexcept(&callers_);
    std::fesetround(FE_TONEAREST);
  }
  HeldFloatTraps(const HeldFloatTraps&) = delete;
  HeldFloatTraps& operator=(const HeldFloatTraps&) = delete;
  ~HeldFloatTraps() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

std::string_view without_blanks(std::string_view text) {
  while (text.starts_with(' ')) text.remove_prefix(1);
  while (text.ends_with(' ')) text.remove_suffix(1);
  return text;
}

// Takes from `text` what comes before the first `separator`, and that separator.
std::string_view take_until(char separator, std::string_view& text) {
  const std::string_view part = text.substr(0, text.find(separator));
  text.remove_prefix(std::min(text.size(), part.size() + 1));
  return without_blanks(part);
}

template <class Number>
Number number_from(std::string_view key, std::string_view text, std::string_view kind) {
  Number number{};
  const auto [end, error] = std::from_chars(text.begin(), text.end(), number);
  if (error != std::errc{} || end != text.end()) {
    refuse(fmt::format("{} must be {}, not '{}'", key, kind, text));
  }
  return number;
}

Checks checks_from(std::string_view name) {
  if (name == "finite") return finite;
  if (name == "non_negative") return non_negative;
  if (name == "positive") return positive;
  refuse(fmt::format("checks must be finite, non_negative or positive, not '{}'", name));
}

// False if the key is none of those for checks.
bool set_check(Checks& checks, std::string_view key, std::string_view value) {
  if (key == "checks") {
    checks = within(std::max(checks.min, checks_from(value).min), checks.max);
  } else if (key == "min" || key == "max") {
    const auto bound = number_from<double>(key, value, "a number");
    checks =
        key == "min" ? within(std::max(bound, checks.min), checks.max) : within(checks.min, bound);
  } else {
    return false;
  }
  return true;
}

template <class Number>
std::vector<Number> numbers_from(std::string_view key, std::string_view text,
                                 std::string_view kind) {
  std::vector<Number> numbers;
  do {
    numbers.push_back(number_from<Number>(key, take_until('x', text), kind));
  } while (!text.empty());
  return numbers;
}

bool truth_from(std::string_view key, std::string_view text) {
  for (const auto& [no, yes] : {std::pair{"false", "true"}, {"0", "1"}, {".false.", ".true."}}) {
    if (text == no || text == yes) return text == yes;
  }
  refuse(fmt::format("{} must be true or false, not '{}'", key, text));
}

void set_detail(ArrayOptions& options, std::string_view key, std::string_view value) {
  if (key == "layout") {
    options.layout = value;
  } else if (key == "indexes") {
    options.indexes = value;
  } else if (key == "granule") {
    options.granule = count_from(key, value);
  } else if (key == "row_shape") {
    options.row_shape = numbers_from<std::uint64_t>(key, value, "a whole number from 0");
  } else if (!set_check(options.checks, key, value)) {
    refuse(fmt::format("'{}' is none of layout, row_shape, granule, indexes, checks, min and max",
                       key));
  }
}

void set_component_check(FieldOptions& field, std::string_view key, std::string_view value) {
  const std::string_view name = key.substr(0, key.rfind('.'));
  const auto component = std::ranges::find(field.components, name, &FieldComponent::name);
  if (component == field.components.end())
    refuse(fmt::format("'{}' is not among the components named before it", name));
  if (!set_check(component->checks, key.substr(name.size() + 1), value))
    refuse(fmt::format("a component has checks, min and max, but not '{}'", key));
}

void set_detail(FieldOptions& field, std::string_view key, std::string_view value) {
  if (key == "components") {
    field.components.clear();
    while (!value.empty()) {
      if (const std::string_view name = take_until(' ', value); !name.empty())
        field.components.push_back({std::string(name)});
    }
  } else if (key == "first_cell") {
    field.first_cell = CellIndex(numbers_from<std::int64_t>(key, value, "a whole number"));
  } else if (key == "nodal") {
    field.nodal.clear();
    while (!value.empty()) field.nodal.push_back(truth_from(key, take_until('x', value)));
  } else if (key == "interleaved" || key == "column_major" || key == "has_gaps") {
    (key == "interleaved" ? field.interleaved
     : key == "has_gaps"  ? field.has_gaps
                          : field.column_major) = truth_from(key, value);
  } else if (key == "level") {
    field.level = number_from<int>(key, value, "a whole number");
  } else if (key == "cell_size" || key == "lower_corner") {
    (key == "cell_size" ? field.cell_size : field.lower_corner) =
        numbers_from<double>(key, value, "a number");
  } else if (key.find('.') != std::string_view::npos) {
    set_component_check(field, key, value);
  } else if (!set_check(field.checks, key, value)) {
    refuse(
        fmt::format("'{}' is none of checks, min, max, components, first_cell, nodal, interleaved, "
                    "column_major, has_gaps, level, cell_size and lower_corner",
                    key));
  }
}

template <class Options>
Options with_details(Options options, int flags, const char* details) {
  const HeldFloatTraps held;
  options.flags = {static_cast<std::uint32_t>(flags)};
  std::string_view rest = without_blanks(details != nullptr ? details : "");
  while (!rest.empty()) {
    std::string_view detail = take_until(',', rest);
    if (detail.find('=') == std::string::npos || detail.find('=') != detail.rfind('=')) {
      refuse(fmt::format("expected key=value with commas between them, not '{}'", detail));
    }
    const std::string_view key = take_until('=', detail);
    set_detail(options, key, without_blanks(detail));
  }
  return options;
}

}  // namespace

std::uint64_t count_from(std::string_view key, std::string_view text) {
  return number_from<std::uint64_t>(key, text, "a whole number from 0");
}

ElementType type_from(int type) {
  if (type == BELAY_COMPLEX64) return element_type<std::complex<float>>();
  if (type == BELAY_COMPLEX128) return element_type<std::complex<double>>();
  if (type < BELAY_BYTE || type > BELAY_FLOAT64) refuse(fmt::format("{} is no element type", type));
  return static_cast<Scalar>(type);
}

ArrayOptions array_options_from(int flags, const char* details) {
  return with_details(ArrayOptions{}, flags, details);
}

FieldOptions field_options_from(int dimensions, const std::int64_t* domain, int flags,
                                const char* details, FieldOptions defaults) {
  if (dimensions < 1 || static_cast<std::size_t>(dimensions) > limits::field_dimensions)
    refuse(fmt::format("a field has 1 to {} dimensions, not {}", limits::field_dimensions,
                       dimensions));
  not_null(domain, "the domain");
  defaults.domain = Shape(std::vector<std::uint64_t>(domain, domain + dimensions));
  return with_details(std::move(defaults), flags, details);
}

}  // namespace belay::c
