#include <fmt/core.h>

#include "bindings/c/handles.hpp"

using namespace belay::c;

namespace {

// `names` are in the order of the enum.
template <class Choice>
void choose(Choice& choice, std::initializer_list<std::string_view> names, std::string_view key,
            std::string_view value) {
  std::string listed;
  for (const std::string_view& name : names) {
    if (name == value) {
      choice = static_cast<Choice>(&name - names.begin());
      return;
    }
    listed += fmt::format("{}{}", listed.empty() ? "" : ", ", name);
  }
  refuse(fmt::format("{} must be one of {}, not '{}'", key, listed, value));
}

void set_any_option(belay_options& all, std::string_view key, std::string_view value) {
  constexpr std::string_view rows_of = "restore.rows.";
  belay::RestoreOptions& restore = all.restore;
  if (key == "restore.missing") return choose(restore.missing, {"refuse", "keep"}, key, value);
  if (key == "restore.extra") return choose(restore.extra, {"refuse", "skip", "adopt"}, key, value);
  if (key == "restore.unsaved") return choose(restore.unsaved, {"refuse", "keep"}, key, value);
  if (key == "restore.reshaped") return choose(restore.reshaped, {"refuse", "allow"}, key, value);
  if (key == "restore.rank_local") {
    return choose(restore.rank_local, {"refuse", "skip"}, key, value);
  }
  if (key == "restore.retyped") {
    return choose(restore.retyped, {"refuse", "skip", "convert"}, key, value);
  }
  if (key.starts_with(rows_of)) {
    restore.rows[std::string(key.substr(rows_of.size()))] = count_from(key, value);
  } else if (key == "schema_version") {
    const std::uint64_t version = count_from(key, value);
    if (version > UINT32_MAX) refuse("schema_version must fit in 32 bits");
    all.options.schema_version = static_cast<std::uint32_t>(version);
  } else {
    belay::set_option(all.options, key, value);
  }
}

}  // namespace

int belay_options_create(belay_options** options) {
  return guarded([&] {
    *not_null(options, "the place for the options") = nullptr;
    *options = new belay_options;
  });
}

void belay_options_destroy(belay_options* options) { delete options; }

int belay_set_option(belay_options* options, const char* key, const char* value) {
  return guarded([&] {
    set_any_option(*not_null(options, "the options handle"), not_null(key, "the key"),
                   not_null(value, "the value"));
  });
}

int belay_configure(belay_options* options, MPI_Comm comm, const char* file) {
  return guarded([&] {
    belay::agree(usable(comm), [&] { not_null(options, "the options handle"); });
    options->options = belay::configure(comm, options->options, file != nullptr ? file : "");
  });
}

int belay_set_logger(belay_options* options, belay_log_function log, void* context) {
  return guarded([&] {
    belay::Logger& logger = not_null(options, "the options handle")->options.logger;
    logger = nullptr;
    if (log == nullptr) return;
    logger = [=](belay::Severity severity, std::string_view message) {
      log(static_cast<int>(severity), std::string(message).c_str(), context);
    };
  });
}

int belay_want_rows(belay_service* service, const char* layout, uint64_t rows) {
  return guarded([&] {
    not_null(service, "the service")->restore.rows[not_null(layout, "the layout's name")] = rows;
  });
}
