#include "belay/snapshot_info.hpp"

namespace belay {

std::string_view to_string(Level level) {
  switch (level) {
    case Level::device:
      return "device";
    case Level::memory:
      return "memory";
    case Level::node:
      return "node";
    case Level::disk:
      return "disk";
  }
  return "unknown";
}

}  // namespace belay
