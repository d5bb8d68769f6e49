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
    " meta_dir inline_l2 inline_l3 inline_l4 enable_dcp dcp_mode dcp_block_size dcp_stack_size"
    " cacheddcp max_var_id h5_single_file_enable h5_single_file_dir h5_single_file_prefix"
    " h5_single_file_keep h5_single_file_inline block_size transfer_size mpi_tag general_tag"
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

  void take(const std::string& key, bool& value) {
    const auto found = left_.extract(key);
    if (!found) return;
    const auto is_any_of = [text = std::string(found.mapped().value)](auto... words) {
      return ((strcasecmp(text.c_str(), words) == 0) || ...);
    };
    value = is_any_of("1", "true", "t", "yes", "y", "on");
    if (!value && !is_any_of("0", "false", "f", "no", "n", "off")) refuse(found.mapped(), "0 or 1");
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

void take_keys(Settings& settings, Config& config) {
  settings.take("basic:head", config.head, 0, 1);
  settings.take("basic:node_size", config.node_size, 1 + config.head);
  settings.take("basic:group_size", config.group_size, 1, 256);
  config.ckpt_dir = settings.take_folder("basic:ckpt_dir");
  config.glbl_dir = settings.take_folder("basic:glbl_dir");
  for (int level = 1; level <= 4; ++level) {
    settings.take(fmt::format("basic:ckpt_l{}", level), config.minutes[level - 1]);
  }
  settings.take("basic:dcp_l4", config.dcp_l4);
  settings.take("basic:max_sync_intv", config.max_sync_intv);
  settings.take("basic:ckpt_io", config.ckpt_io);
  settings.take("basic:verbosity", config.verbosity, FTI_DBUG, FTI_EROR);
  settings.take("basic:keep_last_ckpt", config.keep_last_ckpt);
  settings.take("basic:keep_l4_ckpt", config.keep_l4_ckpt);
  settings.take("basic:keep_heads_alive", config.keep_heads_alive);
  settings.take("basic:enable_staging", config.enable_staging);
  settings.take("advanced:fast_forward", config.fast_forward, 1);
  settings.take("advanced:final_tag", config.final_tag, 0, 32767);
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
  if (config.failure == 3) reject("failure = 3, a restart on another rank count, is not provided");
  const std::string& id = config.exec_id;
  const bool is_name =
      !id.empty() && id != "NULL" && id != "." && id != ".." && id.find('/') == std::string::npos;
  if (config.failure != 0 && !is_name) {
    reject("failure is {}, but exec_id '{}' names no run", config.failure, id);
  }
}

}  // namespace

Config load_config(MPI_Comm comm, const char* file) {
  const std::string name = from_first_rank(comm, [&] {
    if (file == nullptr || *file == '\0') reject("no configuration file is named");
    return std::filesystem::absolute(file).string();
  });
  const std::string text = from_first_rank(comm, [&] { return read_config_text(name); });
  try {
    Config config;
    config.file = name;
    Settings settings(text);
    take_keys(settings, config);
    validate(config, size_of(comm));
    for (const std::string& warning : settings.warnings()) {
      if (rank_in(comm) == 0) Reporter{config.verbosity}.say(FTI_WARN, name + ": " + warning);
    }
    return config;
  } catch (const Error& error) {
    throw Error(error.code(), error.cause(), {.path = name});
  }
}

}  // namespace belay::fti
