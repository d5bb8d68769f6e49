#include <fmt/core.h>

#include <map>

#include "commands.hpp"
#include "fields.hpp"
#include "output.hpp"

namespace belay::tool {
namespace {

Json describe(const StoredArray& array, const Difference& difference) {
  Json item{{"index", difference.index},
            {"field", difference.field.empty() ? Json() : Json(difference.field)},
            {"a", json_of(difference.first)},
            {"b", json_of(difference.second)},
            {"difference", json_of(Number(difference.size))}};
  if (array.field) {
    item["cell"] = cell_at(*array.field, difference.index).indices();
  } else if (array.options.flags.has(keyed)) {
    item["key"] = difference.part;
  }
  return item;
}

std::string place_text(const StoredArray& array, const Difference& difference) {
  std::string place = fmt::format("[{}]", difference.index);
  if (array.options.flags.has(keyed)) place = fmt::format("[patch {}]{}", difference.part, place);
  if (array.field) place = "cell " + to_string(cell_at(*array.field, difference.index));
  return fmt::format("{}{}{}: {} and {}", place, difference.field.empty() ? "" : " ",
                     difference.field, text_of(json_of(difference.first)),
                     text_of(json_of(difference.second)));
}

// Null if the arrays are the same.
Json compare_arrays(CheckpointReader& one, std::size_t one_at, CheckpointReader& other,
                    std::size_t other_at, const ProgressCallback& progress) {
  const StoredArray& left = one.contents().arrays[one_at];
  const StoredArray& right = other.contents().arrays[other_at];
  Json item;
  std::string text;
  const bool is_comparable = left.type == right.type &&
                             left.options.row_shape == right.options.row_shape &&
                             (left.field && right.field ? lie_alike(*left.field, *right.field)
                                                        : !left.field && !right.field);
  if (!is_comparable || (!left.field && left.rows != right.rows)) {
    item = {{"a", kind_of(left)}, {"b", kind_of(right)}};
    text = fmt::format("{} in A, {} in B", kind_of(left), kind_of(right));
  }
  const Differences found =
      is_comparable ? compare(one, one_at, other, other_at, progress) : Differences{};
  if ((left.options.flags.has(keyed) || right.options.flags.has(keyed)) &&
      found.unmatched != std::array<std::uint64_t, 2>{}) {
    item["only_in_a"] = found.unmatched[0];
    item["only_in_b"] = found.unmatched[1];
    text += fmt::format("{}{} elements are only in A, and {} only in B", text.empty() ? "" : "; ",
                        found.unmatched[0], found.unmatched[1]);
  }
  if (found.count != 0) {
    item["count"] = found.count;
    item["first"] = describe(left, *found.first);
    item["largest"] = describe(left, *found.largest);
    text +=
        fmt::format("{}{} differ; first at {}; largest at {}", text.empty() ? "" : "; ",
                    found.count, place_text(left, *found.first), place_text(left, *found.largest));
  }
  if (!text.empty()) item["summary"] = text;
  return item;
}

}  // namespace

int diff(const std::filesystem::path& first, const std::filesystem::path& second, bool json) {
  CheckpointReader one(first);
  CheckpointReader other(second);
  std::map<std::string, std::array<std::optional<std::size_t>, 2>> places;
  std::uint64_t total = 0;
  for (std::size_t side = 0; side < 2; ++side) {
    const CheckpointReader& file = side == 0 ? one : other;
    for (std::size_t at = 0; at < file.contents().arrays.size(); ++at) {
      const StoredArray& array = file.contents().arrays[at];
      if (!is_shown(array)) continue;
      places[shown_name(array)][side] = at;
      if (side == 0) total += file.bytes(at);
    }
  }

  Json arrays = Json::array();
  {
    ProgressLine line("comparing");
    std::uint64_t passed = 0;
    const ProgressCallback progress = [&](std::uint64_t done, std::uint64_t) {
      line.update(passed + done, total);
    };
    for (const auto& [name, at] : places) {
      const char* side = at[0] ? "A" : "B";
      const Json found =
          at[0] && at[1] ? compare_arrays(one, *at[0], other, *at[1], progress)
                         : Json{{"only_in", side}, {"summary", fmt::format("only in {}", side)}};
      if (at[0]) passed += one.bytes(*at[0]);
      if (!found.is_null()) arrays.emplace_back(Json{{"name", name}}).update(found);
    }
  }
  const std::array steps{one.contents().info.step, other.contents().info.step};
  if (json) {
    print_json({{"same", arrays.empty()}, {"steps", steps}, {"arrays", arrays}});
  } else {
    if (steps[0] != steps[1])
      print_line(fmt::format("A is of step {}, and B of step {}", steps[0], steps[1]));
    for (const Json& item : arrays)
      print_line(text_of(item["name"]) + ": " + text_of(item["summary"]));
    if (arrays.empty()) print_line(fmt::format("all {} arrays are the same", places.size()));
  }
  return arrays.empty() ? exit_done : exit_failed;
}

}  // namespace belay::tool
