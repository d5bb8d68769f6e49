#include <fmt/core.h>

#include "belay/configure.hpp"
#include "commands.hpp"
#include "mpi_session.hpp"
#include "output.hpp"

namespace belay::tool {
namespace {

DiskOptions options_for(const std::filesystem::path& to, const ConvertFlags& flags) {
  Options options;
  if (to.extension() == ".h5" || to.extension() == ".hdf5") {
    options.disk.format = FileFormat::hdf5;
    if (flags.subfiles != 0) throw UsageError("--subfiles works only for .belay files");
  } else if (to.extension() == ".gio") {
    options.disk.format = FileFormat::genericio;
    if (flags.subfiles != 0 || flags.md5 || !(flags.compress.empty() || flags.compress == "none")) {
      throw UsageError("--compress, --md5 and --subfiles do not work for .gio files");
    }
    return options.disk;
  } else if (to.extension() != ".belay") {
    throw UsageError(fmt::format("{}: the name must end in .gio, .belay or .h5", to.string()));
  }
  try {
    if (!flags.compress.empty()) set_option(options, "disk.compression", flags.compress);
    set_option(options, "disk.subfiles", std::to_string(flags.subfiles));
  } catch (const Error& error) {
    throw UsageError(error.what());
  }
  options.disk.md5 = flags.md5;
  return options.disk;
}

}  // namespace

int convert(const std::filesystem::path& from, const std::filesystem::path& to,
            const ConvertFlags& flags, bool json) {
  DiskOptions options = options_for(to, flags);
  const std::filesystem::path source = CheckpointReader(from).path();
  if (options.format != FileFormat::genericio) {
    const CheckpointReader file(source);
    if (flags.compress.empty()) options.compression = file.storage().compression;
    for (const StoredArray& array : file.contents().arrays)
      options.md5 = options.md5 || !array.md5.empty();
  }
  if (!flags.force && std::filesystem::exists(to)) {
    throw UsageError(fmt::format("{} exists; --force replaces it", to.string()));
  }
  const MpiSession mpi;
  std::vector<CheckpointDamage> edits;
  {
    ProgressLine line("converting " + source.string());
    if (flags.accept_edits) {
      edits = convert_edited_checkpoint(source, to, options, line.callback());
    } else {
      convert_checkpoint(source, to, options, line.callback());
    }
  }
  const std::uint64_t bytes = CheckpointReader(to).storage().bytes;
  Json report{{"path", to.string()}, {"size", bytes}};
  if (flags.accept_edits) report["edits"] = Json::array();
  for (const CheckpointDamage& edit : edits) {
    report["edits"].push_back({{"array", edit.array}, {"where", edit.cause}});
    if (!json) print_line(fmt::format("{} was changed {}", edit.array, edit.cause));
  }
  if (json) {
    print_json(report);
  } else {
    if (flags.accept_edits && edits.empty()) print_line("no value was changed");
    print_line(fmt::format("wrote {} ({})", to.string(), size_text(bytes)));
  }
  return exit_done;
}

}  // namespace belay::tool
