#include <fmt/core.h>

#include <map>

#include "bindings/c/handles.hpp"

using namespace belay::c;

namespace {

std::map<std::string, double> by_key(const belay::Statistics& all) {
  std::map<std::string, double> values{{"verdicts", all.verdicts},
                                       {"check_seconds", all.check_seconds},
                                       {"falls", all.falls},
                                       {"steps_lost", all.steps_lost},
                                       {"damaged_snapshots", all.damaged_snapshots},
                                       {"device_overflows", all.device_overflows},
                                       {"group_seconds", all.group_seconds}};
  using enum belay::Level;
  for (const belay::Level level : {device, memory, node, disk}) {
    const auto add = [&](std::string_view name, auto value) {
      values[fmt::format("{}.{}", to_string(level), name)] = static_cast<double>(value);
    };
    const belay::LevelStatistics& its = all[level];
    add("saves", its.saves);
    add("saved_bytes", its.saved_bytes);
    add("save_seconds", its.save_seconds);
    add("background_seconds", its.background_seconds);
    add("restores", its.restores);
    add("restore_seconds", its.restore_seconds);
    add("steps_lost", its.steps_lost);
    add("lost_seconds", its.lost_seconds);
  }
  return values;
}

}  // namespace

int belay_statistic(const belay_service* service, const char* key, double* value) {
  return guarded([&] {
    const auto values = by_key(not_null(service, "the service")->service.statistics());
    const auto found = values.find(not_null(key, "the key"));
    if (found == values.end())
      refuse(fmt::format("'{}' is no statistic, as falls and disk.saves are", key));
    give(value, found->second);
  });
}

int belay_statistics_table(belay_service* service, const char** table) {
  return guarded([&] {
    const belay::JobStatistics statistics =
        not_null(service, "the service")->service.job_statistics();
    service->statistics_table = to_string(statistics);
    give(table, service->statistics_table.c_str());
  });
}
