#include <fmt/core.h>

#include "commands.hpp"
#include "node_commands.hpp"
#include "output.hpp"

namespace belay::tool {
namespace {

std::string array_prefix(const std::string& array) {
  return array.empty() ? "" : fmt::format("array '{}': ", array);
}

struct Findings {
  std::vector<CheckpointDamage> damage{};
  std::string unsupported{};  ///< Why a file without known damage cannot be checked in full.
};

Findings examine(const std::filesystem::path& path) {
  bool is_open = false;
  try {
    CheckpointReader file(path);
    is_open = true;
    ProgressLine line("verifying " + path.string());
    return {.damage = file.verify(line.callback())};
  } catch (const Error& error) {
    // A file whose start is overwritten is of an unknown format too.
    if (error.code() == ErrorCode::too_new || error.code() == ErrorCode::limit_exceeded ||
        (error.code() == ErrorCode::unknown_format && is_open)) {
      return {.unsupported = array_prefix(error.array()) + error.cause()};
    }
    return {.damage = {{.array = error.array(), .cause = error.cause()}}};
  }
}

}  // namespace

int verify(const std::filesystem::path& path, bool json) {
  Json files = Json::array();
  const std::vector<NodeRun> runs = verify_node_runs(path);
  bool is_sound = report_node_damage(runs, files, json);
  const char* nothing = "there is no checkpoint in this folder";
  for (const ListedCheckpoint& entry : checkpoints_beside(runs, path)) {
    if (entry.state == CheckpointState::unfinished && entry.path != path) continue;
    const std::string name = entry.path.string();
    Json places = Json::array();
    const Findings found = examine(entry.path);
    if (!found.damage.empty() && has_gone(entry.path)) {
      nothing = "its checkpoints were removed before they could be read";
      continue;
    }
    for (const CheckpointDamage& damage : found.damage) {
      places.push_back({{"array", damage.array.empty() ? Json() : Json(damage.array)},
                        {"rank", json_or_null(damage.writer)},
                        {"offset", json_or_null(damage.offset)},
                        {"cause", damage.cause}});
      if (!json)
        print_line(fmt::format("{}: {}{}", name, array_prefix(damage.array), damage.cause));
    }
    const bool is_ok = places.empty() && found.unsupported.empty();
    if (!json && places.empty()) {
      print_line(name + (is_ok ? ": ok" : ": unsupported: " + found.unsupported));
    }
    is_sound = is_sound && is_ok;
    files.push_back(
        {{"path", name},
         {"ok", is_ok},
         {"damage", places},
         {"unsupported", found.unsupported.empty() ? Json() : Json(found.unsupported)}});
  }
  if (files.empty()) throw Error(ErrorCode::nothing_to_restore, nothing, {.path = path});
  if (json) print_json({{"ok", is_sound}, {"files", files}});
  return is_sound ? exit_done : exit_failed;
}

}  // namespace belay::tool
