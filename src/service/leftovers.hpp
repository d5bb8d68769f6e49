#pragma once

#include <set>
#include <string>

#include "restore/open_checkpoint.hpp"

namespace belay::detail {

/// The names that hold values from a copy that was turned down, and so from a later step.
class Leftovers {
 public:
  void add(const EntryTable& table, const OpenCheckpoint& checkpoint) {
    for (const auto& [name, entry] : table.entries()) {
      if (checkpoint.has_touched(name)) names_.emplace(name);
    }
  }

  void require_replaced(const EntryTable& table, const OpenCheckpoint& checkpoint) const {
    for (const std::string& name : names_) {
      if (!table.find(name) || checkpoint.has_restored(name)) continue;
      fail(ErrorCode::check_failed, {.array = name, .path = checkpoint.path()},
           "it was not restored from here, and still holds the values of a newer copy");
    }
  }

 private:
  std::set<std::string> names_;
};

}  // namespace belay::detail
