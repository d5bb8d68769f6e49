#include "run/launch_watch.hpp"

#include <fmt/core.h>

#include <cstdlib>
#include <fstream>
#include <sstream>
#include <system_error>
#include <utility>

namespace belay::tool {
namespace {

namespace fs = std::filesystem;

std::string text_in(const fs::path& file) {
  std::ostringstream text;
  text << std::ifstream(file).rdbuf();
  return text.str();
}

}  // namespace

std::optional<Standing> Standing::parse(const std::string& text) {
  std::map<std::string, std::string> values;
  std::istringstream in(text);
  for (std::string key; !values.contains("end") && std::getline(in, key, '=');)
    std::getline(in, values[key], '\0');
  if (!values.contains("end") || values["end"] != values["calls"]) return std::nullopt;
  const auto number = [&](const char* key) {
    return std::strtoll(values[key].c_str(), nullptr, 10);
  };
  const bool is_open = number("open") != 0;
  const std::map<std::string, Verdict> verdicts{
      {"none", is_open ? Verdict::running : Verdict::left},
      {"completed", Verdict::completed},
      {"stopped", Verdict::stopped},
      {"gave_up", Verdict::gave_up}};
  if (!verdicts.contains(values["verdict"])) return std::nullopt;
  return Standing{verdicts.at(values["verdict"]),
                  is_open,
                  number("in_call") != 0,
                  number("heeds_stops") != 0,
                  number("calls"),
                  number("first"),
                  number("step"),
                  number("stored"),
                  number("stopped_at"),
                  values["error"],
                  values["disk"],
                  values["node"]};
}

LaunchWatch::LaunchWatch(const fs::path& work_dir, std::int64_t started, double period) {
  std::string name = fs::absolute(work_dir / ".belay-run-XXXXXX").lexically_normal();
  const auto refuse = [&] {
    throw std::system_error(
        errno, std::generic_category(),
        fmt::format("cannot write to {}, which --work-dir can change", work_dir.string()));
  };
  if (mkdtemp(name.data()) == nullptr) refuse();
  folder_ = name;
  if (!(std::ofstream(folder_ / "terms") << started << ' ' << period << std::flush)) refuse();
}

LaunchWatch::~LaunchWatch() {
  std::error_code ignored;
  fs::remove_all(folder_, ignored);
}

bool LaunchWatch::look() {
  bool has_progressed = false;
  std::error_code ignored;
  for (const fs::path& file : fs::directory_iterator(folder_, ignored)) {
    const std::string name = file.filename();
    if (name == "work") {
      const std::string work = text_in(file);
      has_progressed = std::exchange(work_, work) != work || has_progressed;
    }
    const auto known = services_.find(name);
    if (!name.starts_with("standing-") || (known != services_.end() && !known->second.is_open))
      continue;
    const std::optional<Standing> said = Standing::parse(text_in(file));
    if (!said) continue;
    has_progressed =
        has_progressed || known == services_.end() || known->second.calls != said->calls;
    services_[name] = *said;
  }
  return has_progressed;
}

std::optional<Standing> LaunchWatch::standing() const {
  std::optional<Standing> gravest;
  for (const auto& [name, service] : services_) {
    // A program that opens another service has dealt with the failure of the one before.
    const bool is_dealt_with = gravest && !gravest->is_open && gravest->first < 0;
    if (!gravest || is_dealt_with || service.verdict >= gravest->verdict) gravest = service;
  }
  return gravest;
}

bool LaunchWatch::ask_to_stop() const { return std::ofstream(folder_ / "stop").good(); }

}  // namespace belay::tool
