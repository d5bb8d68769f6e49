#include "io/report.hpp"

#include <unistd.h>

#include <belay/error.hpp>
#include <cerrno>
#include <fstream>
#include <nlohmann/json.hpp>

namespace clamr {
namespace {

using Json = nlohmann::ordered_json;

belay::Error cannot_write(const std::filesystem::path& path, int error) {
  return {belay::ErrorCode::io_failed,
          "cannot write the report: " + std::generic_category().message(error),
          {.path = path.string()}};
}

Json to_json(const belay::Spread& spread) {
  return {{"min", spread.min}, {"mean", spread.mean}, {"max", spread.max}};
}

Json to_json(const belay::JobStatistics& statistics) {
  Json json{{"ranks", statistics.ranks}, {"check_seconds", to_json(statistics.check_seconds)}};
  for (std::size_t at = 0; at < statistics.levels.size(); ++at) {
    const belay::JobLevelStatistics& level = statistics.levels[at];
    json[std::string(to_string(static_cast<belay::Level>(at)))] = {
        {"saves", to_json(level.saves)},
        {"saved_bytes", to_json(level.saved_bytes)},
        {"save_seconds", to_json(level.save_seconds)},
        {"background_seconds", to_json(level.background_seconds)},
        {"restores", to_json(level.restores)},
        {"restore_seconds", to_json(level.restore_seconds)},
        {"steps_lost", to_json(level.steps_lost)},
        {"lost_seconds", to_json(level.lost_seconds)}};
  }
  return json;
}

Json to_json(const Report& report) {
  const Ending ending = report.ending.value_or(Ending{});
  Json json{{"step", ending.step}, {"time", ending.time},     {"cells", ending.cells},
            {"mass", ending.mass}, {"digest", ending.digest}, {"cfl", ending.cfl}};
  if (!report.ending) {
    for (Json& value : json) value = nullptr;
  }
  json["rollbacks"] = Json::array();
  for (const belay::Fall& fall : report.rollbacks) {
    json["rollbacks"].push_back({{"from", fall.failed_step},
                                 {"to", fall.restored.step},
                                 {"level", to_string(fall.restored.level)},
                                 {"attempt", fall.attempt},
                                 {"reason", fall.fault.reason}});
  }
  json["restarted_from"] = nullptr;
  if (const auto& copy = report.restarted_from) {
    json["restarted_from"] = {{"step", copy->step}, {"level", to_string(copy->level)}};
  }
  json["stop_reason"] = report.stop_reason ? Json(to_string(*report.stop_reason)) : Json();
  json["statistics"] = report.statistics ? to_json(*report.statistics) : Json();
  json["error"] = report.error ? Json(*report.error) : Json();
  return json;
}

}  // namespace

void require_writable_report(const std::filesystem::path& path) {
  std::error_code ignored;
  if (std::filesystem::is_directory(path, ignored)) throw cannot_write(path, EISDIR);
  if (std::filesystem::exists(std::filesystem::symlink_status(path, ignored))) {
    if (access(path.c_str(), W_OK) != 0 && errno != ENOENT) throw cannot_write(path, errno);
    return;
  }
  if (!std::ofstream(path)) throw cannot_write(path, errno);
  std::filesystem::remove(path, ignored);
}

void write_report(const std::filesystem::path& path, const Report& report) {
  const std::string text = to_json(report).dump(2, ' ', false, Json::error_handler_t::replace);
  std::ofstream file(path);
  file << text << '\n';
  file.close();
  if (!file) throw cannot_write(path, errno);
}

}  // namespace clamr
