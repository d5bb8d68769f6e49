#include <fmt/core.h>

#include "commands.hpp"
#include "node_commands.hpp"
#include "output.hpp"

namespace belay::tool {
namespace {

std::vector<CheckpointDamage> damage_in(const std::filesystem::path& path) {
  try {
    ProgressLine line("verifying " + path.string());
    return CheckpointReader(path).verify(line.callback());
  } catch (const Error& error) {
    return {{.array = error.array(), .cause = error.cause()}};
  }
}

}  // namespace

int verify(const std::filesystem::path& path, bool json) {
  Json files = Json::array();
  const std::vector<NodeRun> runs = verify_node_runs(path);
  bool is_sound = report_node_damage(runs, files, json);
  for (const ListedCheckpoint& entry : checkpoints_beside(runs, path)) {
    if (entry.state == CheckpointState::unfinished && entry.path != path) continue;
    const std::string name = entry.path.string();
    Json places = Json::array();
    for (const CheckpointDamage& damage : damage_in(entry.path)) {
      places.push_back({{"array", damage.array.empty() ? Json() : Json(damage.array)},
                        {"rank", json_or_null(damage.writer)},
                        {"offset", json_or_null(damage.offset)},
                        {"cause", damage.cause}});
      const std::string array =
          damage.array.empty() ? "" : fmt::format("array '{}': ", damage.array);
      if (!json) print_line(fmt::format("{}: {}{}", name, array, damage.cause));
    }
    if (!json && places.empty()) print_line(name + ": ok");
    is_sound = is_sound && places.empty();
    files.push_back({{"path", name}, {"ok", places.empty()}, {"damage", places}});
  }
  if (files.empty()) {
    throw Error(ErrorCode::nothing_to_restore, "there is no checkpoint in this folder",
                {.path = path});
  }
  if (json) print_json({{"ok", is_sound}, {"files", files}});
  return is_sound ? exit_done : exit_failed;
}

}  // namespace belay::tool
