#include "config_file.hpp"

#include <fcntl.h>
#include <ini.h>

#include <algorithm>
#include <fstream>
#include <random>

#include "common.hpp"

namespace belay::fti {
namespace {

constexpr std::size_t largest_config = std::size_t{1} << 20;

std::string_view stripped(std::string_view text) {
  for (std::size_t before = SIZE_MAX; text.size() < before;) {
    before = text.size();
    // The last is the no-break space, which comes along with text from a web page.
    for (const std::string_view blank : {" ", "\t", "\u00A0"}) {
      if (text.starts_with(blank)) text.remove_prefix(blank.size());
      if (text.ends_with(blank)) text.remove_suffix(blank.size());
    }
  }
  return text;
}

std::string_view value_in(std::string_view text) {
  text = stripped(text);
  if (text.starts_with('"') || text.starts_with('\'')) {
    const std::size_t end = text.find(text.front(), 1);
    if (end != std::string::npos) return text.substr(1, end - 1);
  }
  return stripped(text.substr(0, text.find_first_of("#;")));
}

// inih sees only what comes before each value: it would cut long paths, and join indented lines.
struct Scan {
  std::string_view rest;
  std::string_view after_key{};
  int line = 0;
  std::vector<Setting> settings{};

  static char* feed(char* buffer, int room, void* self) {
    auto& [rest, after_key, line, settings] = *static_cast<Scan*>(self);
    if (rest.empty()) return nullptr;
    const std::string_view whole = rest.substr(0, rest.find_first_of("\r\n"));
    rest.remove_prefix(whole.size());
    rest.remove_prefix(rest.starts_with("\r\n") ? 2 : std::min<std::size_t>(rest.size(), 1));
    ++line;
    const std::size_t key_end = std::min(whole.find_first_of("=:"), whole.size() - 1) + 1;
    after_key = whole.substr(key_end);
    buffer[stripped(whole.substr(0, key_end)).copy(buffer, room - 1)] = '\0';
    return buffer;
  }

  static int keep(void* self, const char* section, const char* name, const char* /*value*/) {
    Scan& scan = *static_cast<Scan*>(self);
    std::string key = fmt::format("{}:{}", stripped(section), stripped(name));
    for (char& letter : key) {
      if (letter >= 'A' && letter <= 'Z') letter = static_cast<char>(letter - 'A' + 'a');
    }
    scan.settings.push_back({std::move(key), value_in(scan.after_key), scan.line});
    return 1;
  }
};

void set_restart_key(std::string& text, const std::string& name, const std::string& value) {
  const std::vector<Setting> settings = settings_in(text);
  const auto offset_of = [&](const Setting& setting) { return setting.value.data() - text.data(); };
  const std::size_t first_end = text.find_first_of("\r\n");
  const bool is_crlf = first_end != std::string::npos && text.compare(first_end, 2, "\r\n") == 0;
  const std::string_view newline = is_crlf ? "\r\n" : "\n";
  const Setting* own = nullptr;
  const Setting* neighbour = nullptr;
  for (const Setting& setting : settings) {
    if (setting.key == "restart:" + name) own = &setting;
    if (setting.key.starts_with("restart:")) neighbour = &setting;
  }
  if (own != nullptr) {
    text.replace(offset_of(*own), own->value.size(), value);
  } else if (neighbour == nullptr) {
    text += fmt::format("{0}[restart]{0}{1} = {2}{0}", newline, name, value);
  } else {
    text.insert(std::min(text.find_first_of("\r\n", offset_of(*neighbour)), text.size()),
                fmt::format("{}{} = {}", newline, name, value));
  }
}

[[noreturn]] void io_failure(const std::filesystem::path& path, std::string_view what) {
  throw Error(ErrorCode::io_failed, fmt::format("{}: {}", what, std::strerror(errno)),
              {.path = path});
}

bool sync_path(const std::filesystem::path& path) {
  const int file = ::open(path.c_str(), O_RDONLY | O_CLOEXEC);
  if (file < 0) return false;
  const bool is_synced = ::fsync(file) == 0;
  return ::close(file) == 0 && is_synced;
}

}  // namespace

std::string read_config_text(const std::filesystem::path& file) {
  std::string text(largest_config + 1, '\0');
  std::ifstream in(file, std::ios::binary);
  text.resize(in.read(text.data(), std::ssize(text)).gcount());
  if (!in.is_open() || in.bad()) io_failure(file, "cannot read the configuration");
  if (text.size() > largest_config || text.find('\0') != std::string::npos) {
    throw Error(ErrorCode::invalid_argument,
                "a configuration is UTF-8 text of at most 1 MiB; if it is UTF-16, save it as UTF-8",
                {.path = file});
  }
  return text;
}

std::vector<Setting> settings_in(std::string_view text) {
  if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
  Scan scan{text};
  if (const int line = ini_parse_stream(Scan::feed, &scan, Scan::keep, &scan); line != 0) {
    reject("line {}: expected [section] or key = value", line);
  }
  return std::move(scan.settings);
}

void write_restart_keys(const std::filesystem::path& file, int failure,
                        const std::string& exec_id) {
  std::string text = read_config_text(file);
  set_restart_key(text, "failure", std::to_string(failure));
  set_restart_key(text, "exec_id", exec_id);
  replace_file(std::filesystem::canonical(file), [&](const std::filesystem::path& draft) {
    std::ofstream out(draft, std::ios::binary);
    if (!(out << text << std::flush)) io_failure(file, "cannot update failure and exec_id");
    std::filesystem::permissions(draft, std::filesystem::status(file).permissions());
  });
}

void replace_file(const std::filesystem::path& target,
                  const std::function<void(const std::filesystem::path&)>& fill) {
  const std::filesystem::path folder = std::filesystem::absolute(target).parent_path();
  std::random_device random;
  const auto draft = folder / fmt::format(".belay-{:08x}{:08x}", random(), random());
  try {
    fill(draft);
    if (!sync_path(draft)) io_failure(target, "cannot write it");
    std::filesystem::rename(draft, target);
  } catch (...) {
    ::unlink(draft.c_str());
    throw;
  }
  sync_path(folder);  // Some file systems cannot.
}

}  // namespace belay::fti
