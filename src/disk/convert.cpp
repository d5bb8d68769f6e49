// Writing a checkpoint again.

#include <algorithm>
#include <map>

#include "base/fail.hpp"
#include "base/float_env.hpp"
#include "belay/inspect.hpp"
#include "disk/checkpoint_file.hpp"
#include "disk/genericio/writer.hpp"
#include "disk/write_checkpoint.hpp"
#include "io/mpi_file.hpp"

namespace belay {
namespace {

using detail::as_application;
using detail::CheckpointFile;
using detail::fail;

// One writer's part of a file, as if it were a snapshot.
class WriterView final : public detail::SnapshotView {
 public:
  WriterView(CheckpointFile& file, const Contents& contents, int writer,
             std::function<void(std::size_t)> count_read)
      : file_(&file), count_read_(std::move(count_read)) {
    manifest_.info = contents.info;
    manifest_.schema_version = contents.schema_version;
    manifest_.failed = contents.failed;
    if (writer == 0) {
      manifest_.attributes = contents.attributes;
      manifest_.conserved = std::make_shared<const detail::ConservedValues>(contents.conserved);
      manifest_.process_grid = std::make_shared<const std::vector<int>>(contents.process_grid);
    }
    for (std::size_t array = 0; array < contents.arrays.size(); ++array) {
      const detail::RowRange rows = file.written_rows(array, writer);
      manifest_.arrays.push_back({file.spec(array), rows.count});
      starts_.push_back(rows.first * file.spec(array)->row_bytes);
    }
  }

  const detail::Manifest& manifest() const override { return manifest_; }
  bool needs_staging(std::size_t /*array*/) const override { return true; }
  std::span<const std::uint64_t> checksums(std::size_t /*array*/) const override { return {}; }
  std::span<const std::byte> read(std::size_t array, std::uint64_t offset, std::size_t length,
                                  std::span<std::byte> staging) const override {
    file_->read_bytes(array, starts_[array] + offset, staging.first(length));
    count_read_(length);
    return staging.first(length);
  }

 private:
  CheckpointFile* file_;
  std::function<void(std::size_t)> count_read_;
  detail::Manifest manifest_;
  std::vector<std::uint64_t> starts_;
};

// `contents` are the file's, with what the new one is to say of itself.
void rewrite(CheckpointFile& file, const Contents& contents, const std::filesystem::path& to,
             const DiskOptions& options, detail::FileSystem& files,
             const ProgressCallback& progress) {
  std::uint64_t done = 0;
  std::uint64_t total = 0;
  for (std::size_t array = 0; array < contents.arrays.size(); ++array) {
    total += contents.arrays[array].rows * file.spec(array)->row_bytes * (options.md5 ? 2 : 1);
  }
  const auto count_read = [&](std::size_t bytes) {
    if (progress) detail::call_application(progress, std::min(done += bytes, total), total);
  };
  std::vector<std::unique_ptr<WriterView>> views;
  std::vector<const detail::SnapshotView*> writers;
  writers.reserve(contents.ranks);
  for (int writer = 0; writer < contents.ranks; ++writer) {
    writers.push_back(
        views.emplace_back(std::make_unique<WriterView>(file, contents, writer, count_read)).get());
  }
  const detail::SelfComm self;
  const auto error =
      detail::attempt([&] { write_checkpoint(self.comm(), writers, to, options, files); });
  if (error) throw Error(error->code(), error->cause(), {{}, error->array(), error->path()});
}

void require_whole_grids(CheckpointFile& file) {
  for (const detail::StoredName& name : file.names()) std::ignore = name.elements(file.contents());
}

/// The ends of the changed stretches of one array, by their starts.
using Edits = std::map<std::uint64_t, std::uint64_t>;

void require_editable(CheckpointFile& file, std::size_t array) {
  for (const detail::StoredName& name : file.names()) {
    const bool is_table = name.spec->has(keyed) && name.table == array;
    const bool is_twice = name.grid && !name.is_only_grid(file.contents()) &&
                          (name.grid == array || name.array == array);
    if (!is_table && !is_twice) continue;
    fail(ErrorCode::damaged, {.array = file.spec(array)->name, .path = file.path()},
         "it has changed, but {}",
         is_table ? "only values can be edited, not tables"
                  : "its boxes share nodes and are stored beside its grid, so it cannot be edited");
  }
}

std::string place_of_edit(const detail::ArraySpec& spec, std::uint64_t from, std::uint64_t to) {
  if (!is_field_grid(spec))
    return fmt::format("within rows {} to {}", from / spec.row_bytes, (to - 1) / spec.row_bytes);
  const detail::FieldSpec& field = *spec.field;
  const auto cell_at = [&](std::uint64_t offset) {
    const std::uint64_t place = offset / (spec.row_bytes * field.lanes());
    const std::string cell =
        to_string(field.index_of(field.domain().cell_at(place % field.domain().cells())));
    return field.planes() == 1 ? cell
                               : fmt::format("{} of {}", cell,
                                             field.component_name(place / field.domain().cells()));
  };
  return fmt::format("between the cells {} and {}", cell_at(from), cell_at(to - 1));
}

}  // namespace

void convert_checkpoint(const std::filesystem::path& from, const std::filesystem::path& to,
                        const DiskOptions& options, const ProgressCallback& progress) {
  const detail::DefaultFloatEnv float_env;
  const auto files = detail::make_posix_file_system();
  CheckpointFile file(from, *files, options.read_retries);
  require_whole_grids(file);
  if (options.format == FileFormat::genericio) {
    if (options.compression != Compression::none || options.md5 || options.subfiles != 0) {
      fail(ErrorCode::invalid_argument, {.path = to},
           "GenericIO is written without compression, MD5 and subfiles");
    }
    detail::gio::write(file, to, *files, as_application(progress));
    return;
  }
  rewrite(file, file.contents(), to, options, *files, progress);
}

std::vector<CheckpointDamage> convert_edited_checkpoint(const std::filesystem::path& from,
                                                        const std::filesystem::path& to,
                                                        const DiskOptions& options,
                                                        const ProgressCallback& progress) {
  const detail::DefaultFloatEnv float_env;
  if (options.format == FileFormat::genericio)
    fail(ErrorCode::invalid_argument, {.path = to}, "accepted edits are written as .belay or HDF5");
  const auto files = detail::make_posix_file_system();
  CheckpointFile file(from, *files, options.read_retries);
  require_whole_grids(file);
  std::map<std::size_t, Edits> edited;
  file.accept_edits([&](std::size_t array, std::uint64_t offset, std::uint64_t length) {
    Edits& edits = edited[array];
    const bool follows = !edits.empty() && edits.rbegin()->second == offset;
    (follows ? edits.rbegin()->second : edits[offset]) = offset + length;
  });
  for (const CheckpointDamage& damage : file.verify(as_application(progress), 1))
    fail(ErrorCode::damaged, {.array = damage.array, .path = from},
         "more than values has changed: {}", damage.cause);
  file.accept_edits([](auto...) {});

  Contents contents = file.contents();
  std::vector<CheckpointDamage> changes;
  std::string names;
  for (const auto& [array, edits] : edited) {
    require_editable(file, array);
    const detail::ArraySpec& spec = *file.spec(array);
    const std::string name =
        is_field_grid(spec) ? spec.name.substr(0, spec.name.rfind('/')) : spec.name;
    for (const auto& [start, end] : edits)
      changes.push_back({name, {}, start, place_of_edit(spec, start, end)});
    if (names.size() < limits::name_bytes) names += (names.empty() ? "" : ", ") + name;
  }
  if (!changes.empty()) {
    contents.attributes["edited"] = names;
    contents.conserved.clear();
    // Otherwise a resume would take a node copy of the same id, which lacks the edit.
    contents.info.parent = contents.info.id++;
  }
  rewrite(file, contents, to, options, *files, progress);
  return changes;
}

}  // namespace belay
