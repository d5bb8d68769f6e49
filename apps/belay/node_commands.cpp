#include "node_commands.hpp"

#include <fmt/core.h>

#include "commands.hpp"

namespace belay::tool {
namespace {

std::string title_of(const NodeRun& run) {
  return run.identity.empty() ? run.name : fmt::format("{} ({})", run.name, run.identity);
}

std::string_view state_of(const NodeCopy& copy) {
  if (!copy.committed) return "unfinished";
  return copy.ranks_here >= copy.ranks ? "complete" : "partial";
}

std::string redundancy_text(const Redundancy& redundancy) {
  if (redundancy == no_redundancy) return "none";
  return redundancy == partner ? "partner"
                               : fmt::format("{}+{}", redundancy.data, redundancy.parity);
}

std::string share_of(const NodeCopy& copy) {
  return fmt::format("{} of {} ranks are here", copy.ranks_here, copy.ranks);
}

// Such as a level of an FTI run that was never asked for.
bool is_unused(const NodeRun& run) { return run.bytes == 0 && run.damage.empty(); }

Json describe(const NodeRun& run) {
  return {{"path", run.folders.empty() ? Json() : Json(run.folders.front().string())},
          {"level", "node"},
          {"run", run.name},
          {"identity", run.identity},
          {"live", run.live}};
}

}  // namespace

std::vector<ListedCheckpoint> checkpoints_beside(const std::vector<NodeRun>& runs,
                                                 const std::filesystem::path& path) {
  if (!runs.empty() && !std::filesystem::is_directory(path)) return {};
  return list_checkpoints(path);
}

bool list_node_copies(const std::vector<NodeRun>& runs, Json& items,
                      std::vector<std::vector<std::string>>& rows) {
  bool is_sound = true;
  for (const NodeRun& run : runs) {
    if (is_unused(run)) continue;
    for (const NodeCopy& copy : run.copies) {
      items.emplace_back(describe(run))
          .update({{"step", copy.info.step},
                   {"time", json_or_null(copy.info.time)},
                   {"size", copy.bytes},
                   {"ranks", copy.ranks},
                   {"ranks_here", copy.ranks_here},
                   {"redundancy", redundancy_text(copy.redundancy)},
                   {"state", state_of(copy)},
                   {"problem", nullptr}});
      rows.push_back({title_of(run), std::to_string(copy.info.step),
                      copy.info.time ? fmt::format("{:.6g}", *copy.info.time) : "-",
                      size_text(copy.bytes), std::to_string(copy.ranks),
                      fmt::format("{}{}, redundancy {}{}", state_of(copy),
                                  state_of(copy) == "partial" ? ": " + share_of(copy) : "",
                                  redundancy_text(copy.redundancy), run.live ? ", live" : "")});
    }
    const auto add_other = [&](const Json& path, std::string_view state, const Json& problem) {
      Json& item = items.emplace_back(describe(run));
      item.update({{"step", nullptr}, {"state", state}, {"problem", problem}});
      if (!path.is_null()) item["path"] = path;
    };
    for (const NodeDamage& damage : run.damage) {
      add_other(damage.path.string(), "damaged", damage.cause);
      rows.push_back({damage.path.string(), "-", "-", "-", "-", "damaged: " + damage.cause});
      is_sound = false;
    }
    if (run.copies.empty() && run.damage.empty()) {
      add_other(nullptr, "unfinished", nullptr);
      rows.push_back({title_of(run), "-", "-", size_text(run.bytes), "-",
                      run.live ? "unfinished, live" : "unfinished"});
    }
  }
  return is_sound;
}

bool report_node_damage(const std::vector<NodeRun>& runs, Json& items, bool json) {
  bool is_sound = true;
  for (const NodeRun& run : runs) {
    if (is_unused(run)) continue;
    Json places = Json::array();
    for (const NodeDamage& damage : run.damage) {
      places.push_back({{"path", damage.path.string()},
                        {"array", damage.array.empty() ? Json() : Json(damage.array)},
                        {"rank", damage.rank},
                        {"offset", json_or_null(damage.offset)},
                        {"cause", damage.cause}});
      const std::string array = damage.offset
                                    ? fmt::format("array '{}', rank {}, offset {}: ", damage.array,
                                                  damage.rank, *damage.offset)
                                    : "";
      if (!json) print_line(fmt::format("{}: {}{}", damage.path.string(), array, damage.cause));
    }
    if (!json && places.empty()) {
      const bool is_partial = !run.copies.empty() && state_of(run.copies.front()) == "partial";
      print_line(title_of(run) + ": ok" + (is_partial ? "; " + share_of(run.copies.front()) : ""));
    }
    is_sound = is_sound && places.empty();
    items.emplace_back(describe(run))
        .update({{"ok", places.empty()}, {"damage", places}, {"unsupported", nullptr}});
  }
  return is_sound;
}

int clean(const std::filesystem::path& path, const std::string& only, bool dry_run, bool json) {
  const std::filesystem::path folder = path.empty() ? default_node_directory() : path;
  if (!path.empty() && !std::filesystem::is_directory(path)) {
    throw Error(ErrorCode::nothing_to_restore, "no such folder", {.path = path});
  }
  std::vector<NodeRun> runs = list_node_runs(folder);
  std::erase_if(runs, [&](const NodeRun& run) { return !only.empty() && run.name != only; });
  if (runs.empty() && !only.empty()) {
    throw Error(ErrorCode::unknown_name, fmt::format("there is no run named '{}'", only),
                {.path = folder});
  }
  Json items = Json::array();
  for (NodeRun& run : runs) {
    try {
      if (!run.live && !dry_run) remove_node_run(run);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::in_use) throw;
      run.live = true;
    }
    items.emplace_back(describe(run))
        .update({{"size", run.bytes}, {"removed", !run.live && !dry_run}});
    const char* const removal = dry_run ? "would be removed" : "removed";
    if (json) continue;
    print_line(fmt::format("{}: {} {}", title_of(run), size_text(run.bytes),
                           run.live ? "left alone, since the run is live" : removal));
  }
  if (json) print_json({{"runs", items}});
  if (!json && runs.empty()) print_line(fmt::format("no node copies in {}", folder.string()));
  return exit_done;
}

}  // namespace belay::tool
