#include "base/option_table.hpp"

#include <mpi.h>

#include <algorithm>
#include <array>
#include <climits>
#include <numeric>
#include <span>

#include "base/fail.hpp"
#include "base/float_env.hpp"
#include "base/quantity.hpp"
#include "base/signal_names.hpp"
#include "belay/limits.hpp"

namespace belay::detail {
namespace {

constexpr std::string_view hint_prefix = "hints.";

template <class T>
struct Whole {
  T& value;
  std::int64_t min;
  std::int64_t max;
};
template <class T>
Whole(T&, std::int64_t, std::int64_t) -> Whole<T>;

struct Bytes {
  std::uint64_t& value;
  std::uint64_t min;
};

template <class Enum, std::size_t N>
struct Choice {
  Enum& value;
  std::array<std::string_view, N> names;  // In the order of the enumerators.
};

struct Subfiles {
  int& value;
};

struct Fraction {
  double& value;
  bool may_be_zero = false;
};

struct Signals {
  std::vector<int>& value;
};

template <class Visit>
void for_each_option(Options& options, Visit&& visit) {
  DeviceOptions& device = options.device;
  visit("device.every", device.every);
  visit("device.depth", Whole{device.depth, 0, INT_MAX});
  visit("device.budget", Bytes{device.budget, 0});
  MemoryOptions& memory = options.memory;
  visit("memory.every", memory.every);
  visit("memory.depth", Whole{memory.depth, 1, INT_MAX});
  visit("memory.checksums", memory.checksums);
  visit("memory.threads", Whole{memory.threads, 1, limits::threads});
  visit("memory.budget", Bytes{memory.budget, 0});
  visit("memory.budget_share", Fraction{memory.budget_share, true});
  visit("memory.compression", Choice<Compression, 3>{memory.compression, {"none", "lz4", "zstd"}});
  visit("memory.thinning", memory.thinning);
  NodeOptions& node = options.node;
  visit("node.every", node.every);
  visit("node.directory", node.directory);
  visit("node.redundancy", node.redundancy);
  visit("node.keep", Whole{node.keep, 1, 64});
  visit("node.ranks_per_node", Whole{node.ranks_per_node, 0, limits::ranks});
  visit("node.full_write_every", Whole{node.full_write_every, 1, INT_MAX});
  visit("node.background", node.background);
  visit("node.buffer_bytes", Bytes{node.buffer_bytes, std::uint64_t{1} << 20});
  visit("node.run_name", node.run_name);
  DiskOptions& disk = options.disk;
  visit("disk.every", disk.every);
  visit("disk.directory", disk.directory);
  visit("disk.format", Choice<FileFormat, 2>{disk.format, {"mpiio", "hdf5"}});
  visit("disk.compression", Choice<Compression, 3>{disk.compression, {"none", "lz4", "zstd"}});
  visit("disk.keep", Whole{disk.keep, 0, INT_MAX});
  visit("disk.keep_every", Whole{disk.keep_every, 0, INT_MAX});
  visit("disk.md5", disk.md5);
  visit("disk.subfiles", Subfiles{disk.subfiles});
  visit("disk.background", disk.background);
  visit("disk.buffer_bytes", Bytes{disk.buffer_bytes, std::uint64_t{1} << 20});
  visit("disk.read_retries", Whole{disk.read_retries, 0, 100});
  visit("disk.skip_after_crashes", disk.skip_after_crashes);
  visit("disk.claim_timeout", disk.claim_timeout);
  visit("disk.differential", disk.differential);
  visit("disk.full_write_every", Whole{disk.full_write_every, 1, INT_MAX});
  RecoveryOptions& recovery = options.recovery;
  visit("recovery.attempts_per_snapshot", Whole{recovery.attempts_per_snapshot, 1, INT_MAX});
  visit("recovery.attempts", Whole{recovery.attempts, 0, INT_MAX});
  TuningOptions& tuning = options.tuning;
  visit("tuning.max_overhead", Fraction{tuning.max_overhead});
  visit("tuning.time_between_falls", tuning.time_between_falls);
  visit("tuning.time_between_interruptions", tuning.time_between_interruptions);
  StopOptions& stop = options.stop;
  visit("stop.signals", Signals{stop.signals});
  visit("stop.file", stop.file);
  visit("stop.wall_time", stop.wall_time);
  visit("stop.slurm", stop.slurm);
  visit("stop.margin", stop.margin);
  visit("trace.file", options.trace.file);
  visit("trace.detail_bytes", Bytes{options.trace.detail_bytes, 0});
}

std::string show(bool value) { return value ? "true" : "false"; }
void read(std::string_view text, bool& value) { value = parse_switch(text); }

std::string show(const Interval& value) { return format_interval(value); }
void read(std::string_view text, Interval& value) { value = parse_interval(text); }

std::string show(Seconds value) { return fmt::format("{} s", value.count()); }
void read(std::string_view text, Seconds& value) { value = parse_time(text); }

std::string show(Fraction option) { return fmt::format("{}", option.value); }
void read(std::string_view text, Fraction option) {
  const bool is_zero =
      option.may_be_zero && (text == "0" || text == "0%" || lowercase(text) == "none");
  option.value = is_zero ? 0 : parse_share(text);
}

std::string show(Signals option) { return format_signals(option.value); }
void read(std::string_view text, Signals option) { option.value = parse_signals(text); }

std::string show(const std::string& value) { return value; }
void read(std::string_view text, std::string& value) { value = text; }

std::string show(const Redundancy& value) {
  if (value == no_redundancy) return "none";
  return value == partner ? "partner" : fmt::format("{}+{}", value.data, value.parity);
}
void read(std::string_view text, Redundancy& value) {
  constexpr int most_shards = 128;
  const std::size_t plus = text.find('+');
  if (lowercase(text) == "none" || lowercase(text) == "partner") {
    value = lowercase(text) == "none" ? no_redundancy : partner;
  } else if (plus == std::string::npos) {
    fail(ErrorCode::invalid_argument, "'{}' is not none, partner or K+M, such as 3+1", text);
  } else {
    value = {static_cast<int>(parse_whole(trimmed(text.substr(0, plus)), 1, most_shards)),
             static_cast<int>(parse_whole(trimmed(text.substr(plus + 1)), 1, most_shards))};
  }
}

std::string show(const std::filesystem::path& value) { return value; }
void read(std::string_view text, std::filesystem::path& value) { value = text; }

template <class T>
std::string show(Whole<T> option) {
  return fmt::format("{}", option.value);
}
template <class T>
void read(std::string_view text, Whole<T> option) {
  option.value = static_cast<T>(parse_whole(text, option.min, option.max));
}

std::string show(Bytes option) { return fmt::format("{}", option.value); }
void read(std::string_view text, Bytes option) {
  option.value = parse_bytes(text);
  if (option.value < option.min) {
    fail(ErrorCode::invalid_argument, "'{}' is less than {} bytes", text, option.min);
  }
}

std::string show(Subfiles option) {
  return option.value == one_per_node ? "node" : fmt::format("{}", option.value);
}
void read(std::string_view text, Subfiles option) {
  option.value = lowercase(text) == "node" ? one_per_node
                                           : static_cast<int>(parse_whole(text, 0, limits::ranks));
}

template <class Enum, std::size_t N>
std::string show(Choice<Enum, N> option) {
  const auto number = static_cast<std::size_t>(option.value);
  return number < N ? std::string(option.names[number]) : fmt::format("{}", number);
}
template <class Enum, std::size_t N>
void read(std::string_view text, Choice<Enum, N> option) {
  const auto found = std::ranges::find(option.names, lowercase(text));
  if (found == option.names.end()) {
    std::string names;
    for (const std::string_view name : option.names) names += fmt::format(" {}", name);
    fail(ErrorCode::invalid_argument, "'{}' is not one of:{}", text, names);
  }
  option.value = static_cast<Enum>(found - option.names.begin());
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t at = 1; at < row.size(); ++at) {
      const std::size_t replaced = diagonal + (letter == b[at - 1] ? 0 : 1);
      diagonal = std::exchange(row[at], std::min({replaced, row[at] + 1, row[at - 1] + 1}));
    }
  }
  return row.back();
}

// A key that is right but for its section is as near as one with a slip of one letter.
std::pair<std::size_t, std::string> nearest_key(std::string_view key) {
  const auto last_part = [](std::string_view text) { return text.substr(text.rfind('.') + 1); };
  std::pair<std::size_t, std::string> nearest{SIZE_MAX, ""};
  for (const OptionText& known : list_options({})) {
    const bool has_section = key.find('.') != std::string::npos;
    std::size_t distance = edit_distance(key, has_section ? known.key : last_part(known.key));
    if (last_part(key) == last_part(known.key)) distance = std::min<std::size_t>(distance, 3);
    if (distance < nearest.first) nearest = {distance, known.key};
  }
  return nearest;
}

// Such a character may be invisible, or look like the right one.
std::string beyond_ascii(std::string_view text) {
  const auto found = std::ranges::find_if(text, [](char letter) { return (letter & 0x80) != 0; });
  if (found == text.end()) return "";
  return fmt::format("; byte {} is not ASCII, so type it again instead of pasting it",
                     found - text.begin() + 1);
}

}  // namespace

std::vector<OptionText> list_options(const Options& options) {
  const DefaultFloatEnv float_env;
  Options copy = options;
  std::vector<OptionText> list;
  for_each_option(copy,
                  [&](const char* key, auto&& option) { list.push_back({key, show(option)}); });
  for (const auto& [name, value] : options.disk.hints) {
    list.push_back({fmt::format("{}{}", hint_prefix, name), value});
  }
  return list;
}

OptionKind kind_of_option(std::string_view key) {
  OptionKind kind = key.starts_with(hint_prefix) ? OptionKind::text : OptionKind::parsed;
  Options options;
  for_each_option(options, [&]<class T>(std::string_view known, const T& /*option*/) {
    if (key != known) return;
    if (std::is_same_v<T, std::string>) kind = OptionKind::text;
    if (std::is_same_v<T, std::filesystem::path>) kind = OptionKind::path;
  });
  return kind;
}

void assign_option(Options& options, std::string_view key, std::string_view value) {
  const DefaultFloatEnv float_env;
  if (key.starts_with(hint_prefix)) {
    const std::string name(key.substr(hint_prefix.size()));
    if (name.empty() || name.size() >= MPI_MAX_INFO_KEY || value.empty() ||
        value.size() >= MPI_MAX_INFO_VAL) {
      fail(ErrorCode::invalid_argument, "{}: a hint's name or value is empty or too long", key);
    }
    options.disk.hints[name] = value;
    return;
  }
  bool is_known = false;
  for_each_option(options, [&](std::string_view known, auto&& option) {
    if (key != known) return;
    is_known = true;
    if (const auto error = attempt([&] { read(value, option); })) {
      fail(error->code(), "{}: {}{}", key, error->cause(), beyond_ascii(value));
    }
  });
  if (!is_known) {
    fail(ErrorCode::invalid_argument, "unknown key '{}'; the nearest is '{}'{}", key,
         nearest_key(key).second, beyond_ascii(key));
  }
}

std::string near_key(std::string_view key) {
  std::string nearest = nearest_key(key).second;
  return edit_distance(key, nearest) <= 2 ? std::move(nearest) : "";
}

void validate_options(const Options& options) {
  if (options.disk.format == FileFormat::genericio) {
    fail(ErrorCode::invalid_argument,
         "disk.format cannot be GenericIO; convert_checkpoint and belay convert write that");
  }
  Options copy;
  for (const auto& [key, value] : list_options(options)) assign_option(copy, key, value);
  const DiskOptions& disk = options.disk;
  if (disk.every != never && disk.directory.empty()) {
    fail(ErrorCode::invalid_argument, "disk.every is set, but disk.directory is not");
  }
  if (disk.claim_timeout == Seconds{}) {
    fail(ErrorCode::invalid_argument, "disk.claim_timeout must be a time above 0, such as 180 s");
  }
  const StopOptions& stop = options.stop;
  for (const auto& [key, is_set] : {std::pair{"signals", !stop.signals.empty()},
                                    {"file", !stop.file.empty()},
                                    {"wall_time", stop.wall_time != Seconds{}},
                                    {"slurm", stop.slurm}}) {
    if (!is_set || !disk.directory.empty()) continue;
    fail(ErrorCode::invalid_argument,
         "stop.{} is set, but disk.directory is not, so a stop would have nowhere to save", key);
  }
  if (disk.subfiles != 0 && disk.format == FileFormat::hdf5) {
    fail(ErrorCode::invalid_argument, "disk.subfiles works only with disk.format = mpiio");
  }
}

}  // namespace belay::detail
