#include "missing_names.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <map>
#include <mutex>
#include <set>

#include "settings.hpp"

namespace belay::node_cache {
namespace {

struct Folder {
  int descriptor = -1;  // Keeps a later folder from getting the same inode number.
  std::set<std::string> missing{};
};

struct Lookups {
  std::mutex mutex;
  std::map<FileId, Folder> folders;

  void drop(FileId id) {
    if (const auto entry = folders.extract(id)) REAL(close)(entry.mapped().descriptor);
  }

  void drop_removed() {
    for (auto next = folders.begin(); next != folders.end();) {
      const auto& [id, folder] = *next++;
      struct stat facts{};
      if (REAL(fstat)(folder.descriptor, &facts) != 0 || facts.st_nlink == 0) drop(id);
    }
  }
};

Lookups& lookups() {
  static auto* const kept = new Lookups;
  return *kept;
}

std::string name_of(const std::string& path) { return path.substr(path.rfind('/') + 1); }

bool leads_to(const std::string& path, FileId id) {
  struct stat facts{};
  return REAL(stat)(path.c_str(), &facts) == 0 && id_of(facts) == id;
}

}  // namespace

bool is_believed_missing(const std::string& path) {
  const std::scoped_lock lock(lookups().mutex);
  for (std::string rest = path; !rest.empty(); rest = parent_of(rest)) {
    const auto lacks_it = [&](const auto& entry) {
      return entry.second.missing.contains(name_of(rest)) && leads_to(parent_of(rest), entry.first);
    };
    if (std::ranges::any_of(lookups().folders, lacks_it)) return true;
  }
  return false;
}

void note_missing(const std::string& path) {
  // Held while looking, so that another thread's new file is either seen or forgotten afterwards.
  const std::scoped_lock lock(lookups().mutex);
  std::string first;
  struct stat facts{};
  for (std::string rest = path; !rest.empty() && REAL(lstat)(rest.c_str(), &facts) != 0;
       rest = parent_of(rest)) {
    first = rest;
  }
  if (first.empty() || name_of(first) == settings().fresh_name) return;
  if (!cached_path(AT_FDCWD, parent_of(first).c_str())) return;
  const int descriptor = REAL(open)(parent_of(first).c_str(), O_PATH | O_DIRECTORY | O_CLOEXEC);
  if (descriptor < 0) return;
  REAL(fstat)(descriptor, &facts);
  const auto [entry, is_new] = lookups().folders.try_emplace(id_of(facts), Folder{descriptor});
  entry->second.missing.insert(name_of(first));
  if (is_new) return lookups().drop_removed();
  REAL(close)(descriptor);
}

void forget_missing_in(const std::string& folder) {
  const std::scoped_lock lock(lookups().mutex);
  if (struct stat facts{}; REAL(stat)(folder.c_str(), &facts) == 0) lookups().drop(id_of(facts));
}

}  // namespace belay::node_cache
