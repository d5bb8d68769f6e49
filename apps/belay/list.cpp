#include <fmt/core.h>

#include "commands.hpp"
#include "node_commands.hpp"
#include "output.hpp"

namespace belay::tool {
namespace {

std::string_view state_of(const ListedCheckpoint& entry) {
  if (entry.problem) return entry.problem->code() == ErrorCode::too_new ? "too new" : "damaged";
  switch (entry.state) {
    case CheckpointState::failed:
      return "failed";
    case CheckpointState::superseded:
      return "superseded";
    case CheckpointState::unfinished:
      return "unfinished";
    default:
      return "complete";
  }
}

Json describe(const ListedCheckpoint& entry) {
  return {{"path", entry.path.string()},
          {"level", "disk"},
          {"step", entry.info.step},
          {"time", json_or_null(entry.info.time)},
          {"size", entry.storage.bytes},
          {"ranks", entry.ranks != 0 ? Json(entry.ranks) : Json()},
          {"format", name_of(entry.storage.format)},
          {"state", state_of(entry)},
          {"permanent", entry.storage.permanent},
          {"problem", entry.problem ? Json(entry.problem->cause()) : Json()}};
}

}  // namespace

bool has_gone(const std::filesystem::path& file) {
  std::error_code ignored;
  return symlink_status(file, ignored).type() == std::filesystem::file_type::not_found;
}

int list(const std::filesystem::path& path, bool json) {
  Json checkpoints = Json::array();
  std::vector<std::vector<std::string>> rows{{"name", "step", "time", "size", "ranks", "state"}};
  bool is_damaged = false;
  const std::vector<NodeRun> runs = list_node_runs(path);
  for (const ListedCheckpoint& entry : checkpoints_beside(runs, path)) {
    if (entry.problem && has_gone(entry.path)) continue;
    const Json& item = checkpoints.emplace_back(describe(entry));
    std::string state(state_of(entry));
    if (entry.problem) state += ": " + entry.problem->cause();
    if (entry.storage.permanent) state += ", kept for good";
    if (entry.crashed_restores != 0)
      state += fmt::format(", {} unfinished restores", entry.crashed_restores);
    rows.push_back({entry.path == path ? path : entry.path.lexically_proximate(path),
                    text_of(item["step"]),
                    entry.info.time ? fmt::format("{:.6g}", *entry.info.time) : "-",
                    size_text(entry.storage.bytes), text_of(item["ranks"]), state});
    is_damaged = is_damaged || (entry.problem && entry.state == CheckpointState::current);
  }
  if (!list_node_copies(runs, checkpoints, rows)) is_damaged = true;
  if (json) {
    print_json({{"checkpoints", checkpoints}});
  } else if (checkpoints.empty()) {
    print_line(fmt::format("no checkpoints in {}", path.string()));
  } else {
    print_table(rows);
  }
  return is_damaged ? exit_failed : exit_done;
}

}  // namespace belay::tool
