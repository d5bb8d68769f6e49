#include "settings.hpp"

#include <fcntl.h>

#include <algorithm>
#include <cstdlib>
#include <filesystem>

namespace belay::node_cache {
namespace {

std::string variable(const char* name) {
  const char* value = std::getenv(name);
  return value != nullptr ? value : "";
}

Settings read_settings() {
  Settings read;
  for (std::string rest = variable("NODE_CACHE_FOLDERS") + ':'; !rest.empty();) {
    const std::filesystem::path folder = rest.substr(0, rest.find(':'));
    if (!folder.empty()) read.folders.push_back((folder / "").lexically_normal());
    rest.erase(0, rest.find(':') + 1);
  }
  if (const int bytes = std::atoi(variable("NODE_CACHE_PAGE").c_str()); bytes > 0) {
    read.page_bytes = bytes;
  }
  read.latency_ms = std::atoi(variable("NODE_CACHE_LATENCY_MS").c_str());
  read.has_local_locks = variable("NODE_CACHE_LOCKS") == "local";
  read.lock_errno = std::atoi(variable("NODE_CACHE_LOCKS").c_str());
  read.reports_nfs = variable("NODE_CACHE_NFS") == "1";
  read.fresh_name = variable("NODE_CACHE_FRESH_NAME");
  read.host = variable("NODE_CACHE_HOST");
  if (const auto at = read.host.find("%r"); at != std::string::npos) {
    std::string rank = variable("PMI_RANK");
    if (rank.empty()) rank = variable("OMPI_COMM_WORLD_RANK");
    read.host.replace(at, 2, rank.empty() ? "0" : rank);
  }
  return read;
}

}  // namespace

const Settings& settings() {
  // Like all state here it is never destroyed, since files are still used while a program ends.
  static const Settings* const kept = new Settings(read_settings());
  return *kept;
}

std::optional<std::string> cached_path(int at, const char* path) {
  if (path == nullptr || *path == '\0' || settings().folders.empty()) return std::nullopt;
  std::filesystem::path whole = path;
  if (whole.is_relative()) {
    std::error_code error;
    whole = std::filesystem::read_symlink(at == AT_FDCWD ? "/proc/self/cwd" : path_of(at), error) /
            whole;
  }
  std::string name = (whole / "").lexically_normal();
  const auto holds_it = [&](const std::string& folder) { return name.starts_with(folder); };
  if (std::ranges::none_of(settings().folders, holds_it)) return std::nullopt;
  name.pop_back();
  return name;
}

}  // namespace belay::node_cache
