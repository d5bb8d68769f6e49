#include "base/quantity.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <optional>
#include <span>
#include <vector>

#include "base/fail.hpp"

namespace belay::detail {
namespace {

// The largest up to which a double holds every whole number.
constexpr double largest_whole = 0x1p53;

struct Quantity {
  double number = 0;
  std::string unit;
};

struct Unit {
  std::string_view names;  // Each between spaces.
  double factor;
};

constexpr std::array<Unit, 9> byte_units{{{"  b byte bytes ", 1},
                                          {" k ki kib ", 0x1p10},
                                          {" m mi mib ", 0x1p20},
                                          {" g gi gib ", 0x1p30},
                                          {" t ti tib ", 0x1p40},
                                          {" kb ", 1e3},
                                          {" mb ", 1e6},
                                          {" gb ", 1e9},
                                          {" tb ", 1e12}}};
constexpr std::array<Unit, 5> time_units{{{" ms ", 1e-3},
                                          {" s sec secs second seconds ", 1},
                                          {" m min mins minute minutes ", 60},
                                          {" h hr hrs hour hours ", 3600},
                                          {" d day days ", 86400}}};

bool is_among(std::string_view word, std::string_view names) {
  return word.find(' ') == std::string::npos &&
         names.find(fmt::format(" {} ", word)) != std::string::npos;
}

std::optional<double> factor_of(std::string_view unit, std::span<const Unit> units) {
  const auto found =
      std::ranges::find_if(units, [&](const Unit& u) { return is_among(unit, u.names); });
  return found == units.end() ? std::nullopt : std::optional(found->factor);
}

std::optional<Quantity> split(std::string_view text) {
  if (text.starts_with('+')) text.remove_prefix(1);
  Quantity quantity;
  const auto [end, error] =
      std::from_chars(text.data(), text.data() + text.size(), quantity.number);
  if (error != std::errc{} || !std::isfinite(quantity.number)) return std::nullopt;
  quantity.unit = lowercase(trimmed(text.substr(end - text.data())));
  return quantity;
}

// "1.000" is one in some countries and a thousand in others.
bool may_have_thousands(std::string_view text) {
  const std::size_t point = text.find('.');
  if (point == std::string::npos || text.starts_with('0')) return false;
  return std::min(text.find_first_not_of("0123456789", point + 1), text.size()) == point + 4;
}

[[noreturn]] void reject(std::string_view text, std::string_view wanted) {
  const bool has_separator = text.find(',') != std::string::npos || may_have_thousands(text);
  fail(ErrorCode::invalid_argument, "'{}' is not {}{}", text, wanted,
       has_separator ? "; write no thousands separator, and a point for decimals" : "");
}

bool is_whole(std::string_view text, double number) {
  return number == std::trunc(number) && std::abs(number) <= largest_whole &&
         !may_have_thousands(text);
}

// Slurm's H:M:S, D-H, D-H:M and D-H:M:S. Its M:S looks like the H:M of a clock.
std::optional<Seconds> slurm_time(std::string_view text) {
  std::string separators;
  std::vector<double> fields;
  for (std::string_view rest = text;; rest.remove_prefix(1)) {
    std::uint32_t field = 0;
    const auto [end, error] = std::from_chars(rest.data(), rest.data() + rest.size(), field);
    if (error != std::errc{}) return std::nullopt;
    fields.push_back(field);
    rest.remove_prefix(end - rest.data());
    if (rest.empty()) break;
    separators += rest.front();
  }
  if (separators == ":") {
    fail(ErrorCode::invalid_argument,
         "'{0}' is ambiguous; write {0}:00 for hours and minutes, or 0:{0} for minutes and seconds",
         text);
  }
  if (separators.empty() || !is_among(separators, " :: - -: -:: ")) return std::nullopt;
  if (separators == "::") fields.insert(fields.begin(), 0);
  fields.resize(4);
  return Seconds((fields[0] * 86400) + (fields[1] * 3600) + (fields[2] * 60) + fields[3]);
}

std::optional<Seconds> time_with_unit(std::string_view text) {
  if (is_among(lowercase(text), " never off none unlimited infinite ")) return Seconds{};
  if (const auto time = slurm_time(text)) return time;
  const auto quantity = split(text);
  const auto factor = quantity ? factor_of(quantity->unit, time_units) : std::nullopt;
  if (!factor || quantity->number < 0 || !std::isfinite(quantity->number * *factor)) {
    return std::nullopt;
  }
  return Seconds(quantity->number * *factor);
}

}  // namespace

std::string lowercase(std::string_view text) {
  std::string result(text);
  for (char& letter : result) {
    if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
  }
  return result;
}

std::string_view trimmed(std::string_view text) {
  // Text pasted from a page has no-break spaces, also narrow ones, and thin and figure spaces.
  constexpr std::array<std::string_view, 8> blanks{" ",      "\t",     "\r",     "\n",
                                                   "\u00a0", "\u202f", "\u2009", "\u2007"};
  for (std::size_t before = SIZE_MAX; std::exchange(before, text.size()) != text.size();) {
    for (const std::string_view blank : blanks) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

bool parse_switch(std::string_view text) {
  if (is_among(lowercase(text), " true yes on 1 .true. .t. t ")) return true;
  if (is_among(lowercase(text), " false no off 0 .false. .f. f ")) return false;
  reject(text, "true or false");
}

std::int64_t parse_whole(std::string_view text, std::int64_t min, std::int64_t max) {
  const auto quantity = split(text);
  if (!quantity || !quantity->unit.empty() || !is_whole(text, quantity->number) ||
      quantity->number < static_cast<double>(min) || quantity->number > static_cast<double>(max)) {
    reject(text, fmt::format("a whole number from {} to {}", min, max));
  }
  return static_cast<std::int64_t>(quantity->number);
}

std::uint64_t parse_bytes(std::string_view text) {
  const auto quantity = split(text);
  const auto factor = quantity ? factor_of(quantity->unit, byte_units) : std::nullopt;
  if (!factor || quantity->number < 0 || quantity->number * *factor > largest_whole ||
      (*factor == 1 && !is_whole(text, quantity->number))) {
    reject(text, "a size such as 64 MiB or 2 GB");
  }
  return static_cast<std::uint64_t>(std::round(quantity->number * *factor));
}

Interval parse_interval(std::string_view text) {
  if (is_among(lowercase(text), " auto automatic ")) return automatic;
  if (const auto time = time_with_unit(text)) return *time;
  const auto quantity = split(text);
  if (!quantity || quantity->number < 0 || !is_among(quantity->unit, "  step steps ") ||
      !is_whole(text, quantity->number)) {
    reject(text, "a number of steps, a time such as 10 min or 0:10:00, auto or never");
  }
  return static_cast<std::int64_t>(quantity->number);
}

Seconds parse_time(std::string_view text) {
  if (const auto time = time_with_unit(text)) return *time;
  const auto quantity = split(text);
  if (!quantity || quantity->number < 0 || !quantity->unit.empty() || may_have_thousands(text)) {
    reject(text, "a time such as 90 s, 10 min, 12 h or 12:00:00");
  }
  return Seconds(quantity->number);
}

double parse_share(std::string_view text) {
  if (const auto quantity = split(text); quantity && is_among(quantity->unit, "  % ")) {
    const double share = quantity->number / (quantity->unit.empty() ? 1 : 100);
    if (share > 0 && share <= 1) return share;
  }
  reject(text, "a share above 0 and up to 100%, such as 5% or 0.05");
}

std::string format_interval(const Interval& interval) {
  if (interval == never) return "never";
  if (interval == automatic) return "auto";
  if (interval.steps() != 0) return fmt::format("{}", interval.steps());
  return fmt::format("{} s", interval.seconds());
}

}  // namespace belay::detail
