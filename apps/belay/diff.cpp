#include <fmt/core.h>

#include <map>

#include "commands.hpp"
#include "output.hpp"

namespace belay::tool {
namespace {

Json describe(const Difference& difference) {
  return {{"index", difference.index},
          {"field", difference.field.empty() ? Json() : Json(difference.field)},
          {"a", json_of(difference.first)},
          {"b", json_of(difference.second)},
          {"difference", json_of(Number(difference.size))}};
}

std::string place_text(const Difference& difference) {
  return fmt::format("[{}]{}{}: {} and {}", difference.index, difference.field.empty() ? "" : " ",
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
  const bool is_comparable =
      left.type == right.type && left.options.row_shape == right.options.row_shape;
  if (!is_comparable || left.rows != right.rows) {
    item = {{"a", kind_of(left)}, {"b", kind_of(right)}};
    text = fmt::format("{} in A, {} in B", kind_of(left), kind_of(right));
  }
  const Differences found =
      is_comparable ? compare(one, one_at, other, other_at, progress) : Differences{};
  if (found.count != 0) {
    item["count"] = found.count;
    item["first"] = describe(*found.first);
    item["largest"] = describe(*found.largest);
    text += fmt::format("{}{} differ; first at {}; largest at {}", text.empty() ? "" : "; ",
                        found.count, place_text(*found.first), place_text(*found.largest));
  }
  if (!text.empty()) item["summary"] = text;
  return item;
}

}  // namespace

int diff(const std::filesystem::path& first, const std::filesystem::path& second, bool json) {
  CheckpointReader one(checkpoint_at(first));
  CheckpointReader other(checkpoint_at(second));
  std::map<std::string, std::array<std::optional<std::size_t>, 2>> places;
  std::uint64_t total = 0;
  for (std::size_t at = 0; at < one.contents().arrays.size(); ++at) {
    places[one.contents().arrays[at].name][0] = at;
    total += one.bytes(at);
  }
  for (std::size_t at = 0; at < other.contents().arrays.size(); ++at) {
    places[other.contents().arrays[at].name][1] = at;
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
