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

void set_detail(ArrayOptions& options, std::string_view key, std::string_view value) {
  const HeldFloatTraps held;
  Checks& checks = options.checks;
  if (key == "layout") {
    options.layout = value;
  } else if (key == "indexes") {
    options.indexes = value;
  } else if (key == "granule") {
    options.granule = count_from(key, value);
  } else if (key == "row_shape") {
    options.row_shape.clear();
    do {
      options.row_shape.push_back(count_from(key, take_until('x', value)));
    } while (!value.empty());
  } else if (key == "checks") {
    checks = within(std::max(checks.min, checks_from(value).min), checks.max);
  } else if (key == "min" || key == "max") {
    const auto bound = number_from<double>(key, value, "a number");
    checks =
        key == "min" ? within(std::max(bound, checks.min), checks.max) : within(checks.min, bound);
  } else {
    refuse(fmt::format("'{}' is none of layout, row_shape, granule, indexes, checks, min and max",
                       key));
  }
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
  ArrayOptions options{.flags = {static_cast<std::uint32_t>(flags)}};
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

}  // namespace belay::c
