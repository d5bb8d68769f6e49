#include "service/pacing/history.hpp"

#include <cmath>
#include <locale>
#include <sstream>

#include "base/fail.hpp"

namespace belay::detail {

History read_history(FileSystem& files, const std::filesystem::path& path) {
  if (!files.status(path).exists()) return {};
  constexpr std::size_t most_bytes = 1024;
  std::string text(most_bytes, '\0');
  text.resize(files.open(path, OpenMode::read)->read(0, std::as_writable_bytes(std::span(text))));
  std::istringstream lines(text);
  lines.imbue(std::locale::classic());
  const auto next = [&](std::string_view key) {
    std::string word;
    double value = 0;
    if (!(lines >> word >> value) || word != key || !std::isfinite(value) || value < 0) {
      fail(ErrorCode::damaged, {.path = path}, "its line '{}' is missing or bad", key);
    }
    return value;
  };
  History history{next("seconds"), next("interruptions"), next("node_cost"), next("disk_cost")};
  if (next("running") != 0) ++history.interruptions;
  return history;
}

void write_history(FileSystem& files, const std::filesystem::path& path, const History& history,
                   bool is_running) {
  const std::string text = fmt::format(
      "seconds {}\ninterruptions {}\nnode_cost {}\ndisk_cost {}\nrunning {:d}\n", history.seconds,
      history.interruptions, history.node_cost, history.disk_cost, is_running);
  const std::filesystem::path draft = path.string() + ".new";
  const auto file = files.open(draft, OpenMode::create);
  file->write(0, std::as_bytes(std::span(text)));
  file->close();
  files.rename(draft, path);
}

}  // namespace belay::detail
