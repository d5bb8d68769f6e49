#include "config.hpp"

#include <algorithm>
#include <charconv>
#include <climits>
#include <map>

#include "common.hpp"
#include "config_file.hpp"

namespace belay::fti {
namespace {

// They tune what belay does in another way, or not at all. docs/fti.md lists them.
constexpr std::string_view keys_without_meaning =
    " meta_dir dcp_mode dcp_block_size cacheddcp max_var_id block_size transfer_size mpi_tag"
    " ckpt_tag stage_tag gpu_host_bufsize lustre_striping_unit lustre_striping_factor"
    " lustre_striping_offset lustre_stiping_unit lustre_stiping_factor lustre_stiping_offset ";

// Hands out each setting once, so that those which nobody asked for remain.
class Settings {
 public:
  explicit Settings(std::string_view text) {
    for (const Setting& setting : settings_in(text)) {
      const auto [earlier, is_new] = left_.try_emplace(setting.key, setting);
      if (is_new) continue;
      warnings_.push_back(fmt::format("line {} overrides {} of line {}", setting.line, setting.key,
                                      earlier->second.line));
      earlier->second = setting;
    }
  }

  void take(const std::string& key, int& value, int lowest = INT_MIN, int highest = INT_MAX) {
    const auto found = left_.extract(key);
    if (!found) return;
    std::string_view text = found.mapped().value;
    if (text.starts_with('+')) text.remove_prefix(1);
    const auto [end, error] = std::from_chars(text.begin(), text.end(), value);
    if (error != std::errc{} || end != text.end()) refuse(found.mapped(), "a whole number");
    if (value < lowest) refuse(found.mapped(), fmt::format("at least {}", lowest));
    if (value > highest) refuse(found.mapped(), fmt::format("at most {}", highest));
  }

  // FTI reads an empty one as 0, and stops at the decimal sign.
  void take_interval(const std::string& key, int& value) {
    if (const auto found = left_.find(key); found != left_.end()) {
      std::string_view& text = found->second.value;
      const std::size_t sign = text.find_first_of(".,");
      const bool is_fraction = sign != std::string::npos &&
                               text.find_first_not_of("0123456789", sign + 1) == std::string::npos;
      if (text.empty() || is_fraction) {
        const std::string_view whole = text.empty() || sign == 0 ? "0" : text.substr(0, sign);
        warnings_.push_back(fmt::format("line {}: {} is '{}', which counts as {}{}",
                                        found->second.line, key, text, whole,
                                        whole == "0" ? " and turns it off" : ""));
        text = whole;
      }
    }
    take(key, value);
  }

  void take(const std::string& key, bool& value) {
    const auto found = left_.extract(key);
    if (!found) return;
    const auto is_any_of = [text = std::string(found.mapped().value)](auto... words) {
      return ((strcasecmp(text.c_str(), words) == 0) || ...);
    };
    value = is_any_of("1", "true", "t", "yes", "y", "on");
    if (!value && !is_any_of("0", "false", "f", "no", "n", "off")) refuse(found.mapped(), "0 or 1");
  }

  // For keys that belay once ignored, whatever they held.
  template <class Value, class... Limits>
  void take_or_warn(const std::string& key, Value& value, Limits... limits) {
    Value taken = value;
    try {
      take(key, taken, limits...);
      value = taken;
    } catch (const Error& error) {
      warnings_.push_back(fmt::format("{}, so it is ignored", error.cause()));
    }
  }

  std::string take_text(const std::string& key) {
    const auto found = left_.extract(key);
    return found ? std::string(found.mapped().value) : "";
  }

  std::filesystem::path take_folder(const std::string& key) {
    const std::string folder = take_text(key);
    if (folder.empty()) reject("{} is not set", key);
    return std::filesystem::absolute(folder);
  }

  [[nodiscard]] std::vector<std::string> warnings() const {
    std::vector<std::string> all = warnings_;
    for (const auto& [key, setting] : left_) {
      const std::string name = fmt::format(" {} ", key.substr(key.find(':') + 1));
      if (keys_without_meaning.find(name) != std::string::npos) continue;
      all.push_back(fmt::format("line {}: {} is unknown, and ignored", setting.line, key));
    }
    return all;
  }

 private:
  [[noreturn]] static void refuse(const Setting& setting, std::string_view wanted) {
    reject("line {}: {} must be {}, not '{}'", setting.line, setting.key, wanted, setting.value);
  }

  std::map<std::string, Setting> left_;
  std::vector<std::string> warnings_;
};

void take_single_file_keys(Settings& settings, Config& config) {
  Config::SingleFile& file = config.h5_single_file;
  settings.take_or_warn("basic:h5_single_file_enable", file.enable);
  settings.take_or_warn("basic:h5_single_file_keep", file.keep);
  settings.take_or_warn("basic:h5_single_file_inline", file.is_inline);
  const std::string folder = settings.take_text("basic:h5_single_file_dir");
  file.dir = folder.empty() ? config.glbl_dir : std::filesystem::absolute(folder);
  file.prefix = settings.take_text("basic:h5_single_file_prefix");
  if (file.prefix.empty()) file.prefix = "VPR-h5";
}

void take_keys(Settings& settings, Config& config) {
  settings.take("basic:head", config.head, 0, 1);
  settings.take("basic:node_size", config.node_size, 1 + config.head);
  settings.take("basic:group_size", config.group_size, 1, 256);
  config.ckpt_dir = settings.take_folder("basic:ckpt_dir");
  config.glbl_dir = settings.take_folder("basic:glbl_dir");
  for (int level = 1; level <= 4; ++level) {
    settings.take_interval(fmt::format("basic:ckpt_l{}", level), config.minutes[level - 1]);
    if (level > 1)
      settings.take_or_warn(fmt::format("basic:inline_l{}", level), config.is_inline[level - 1]);
  }
  settings.take_interval("basic:dcp_l4", config.dcp_l4);
  settings.take_or_warn("basic:enable_dcp", config.enable_dcp);
  settings.take_or_warn("basic:dcp_stack_size", config.dcp_stack_size, 0);
  take_single_file_keys(settings, config);
  settings.take_interval("basic:max_sync_intv", config.max_sync_intv);
  settings.take("basic:ckpt_io", config.ckpt_io);
  settings.take("basic:verbosity", config.verbosity, FTI_DBUG, FTI_EROR);
  settings.take("basic:keep_last_ckpt", config.keep_last_ckpt);
  settings.take("basic:keep_l4_ckpt", config.keep_l4_ckpt);
  settings.take("basic:keep_heads_alive", config.keep_heads_alive);
  settings.take("basic:enable_staging", config.enable_staging);
  settings.take("advanced:fast_forward", config.fast_forward, 1);
  settings.take("advanced:final_tag", config.final_tag, 0, 32767);
  settings.take_or_warn("advanced:general_tag", config.general_tag, 0, 32767);
  settings.take("advanced:local_test", config.local_test);
  settings.take("restart:failure", config.failure, 0, 3);
  config.exec_id = settings.take_text("restart:exec_id");
  settings.take("injection:rank", config.injection.rank);
  settings.take("injection:index", config.injection.index, 0);
  settings.take("injection:position", config.injection.position, 0);
  settings.take("injection:number", config.injection.number);
  settings.take("injection:frequency", config.injection.frequency);
}

void validate(const Config& config, int ranks) {
  if (ranks % (std::int64_t{config.node_size} * config.group_size) != 0) {
    reject("{} ranks are not a multiple of node_size {} times group_size {}", ranks,
           config.node_size, config.group_size);
  }
  const std::string& id = config.exec_id;
  const bool is_name =
      !id.empty() && id != "NULL" && id != "." && id != ".." && id.find('/') == std::string::npos;
  if ((config.failure == 1 || config.failure == 2) && !is_name) {
    reject("failure is {}, but exec_id '{}' names no run", config.failure, id);
  }
}

std::string name_of(const char* file) {
  if (file == nullptr || *file == '\0') reject("no configuration file is named");
  return std::filesystem::absolute(file).string();
}

Config parse(const std::string& name, const std::string& text,
             const std::function<void(const Config&, const Settings&)>& check) {
  try {
    Config config;
    config.file = name;
    Settings settings(text);
    take_keys(settings, config);
    check(config, settings);
    return config;
  } catch (const Error& error) {
    throw Error(error.code(), error.cause(), {.path = name});
  }
}

}  // namespace

Config load_config(MPI_Comm comm, const char* file) {
  const std::string name = from_first_rank(comm, [&] { return name_of(file); });
  const std::string text = from_first_rank(comm, [&] { return read_config_text(name); });
  return parse(name, text, [&](const Config& config, const Settings& settings) {
    validate(config, size_of(comm));
    if (rank_in(comm) != 0) return;
    std::vector<std::string> warnings = settings.warnings();
    if (config.enable_dcp && !config.is_differential())
      warnings.emplace_back("enable_dcp has no effect with ckpt_io = 5 or keep_l4_ckpt");
    for (const std::string& warning : warnings)
      Reporter{config.verbosity}.say(FTI_WARN, fmt::format("{}: {}", name, warning));
  });
}

Config read_config(const char* file) {
  const std::string name = name_of(file);
  return parse(name, read_config_text(name), [](auto&&...) {});
}

}  // namespace belay::fti
