#include "belay/inspect.hpp"

#include <algorithm>

#include "base/float_env.hpp"
#include "disk/folder/listing.hpp"
#include "disk/genericio/writer.hpp"
#include "disk/ordered_reader.hpp"
#include "disk/write_checkpoint.hpp"
#include "io/mpi_file.hpp"

namespace belay {
namespace {

using detail::CheckpointFile;
using detail::fail;

constexpr int read_retries = 3;

ProgressCallback as_application(const ProgressCallback& progress) {
  if (!progress) return {};
  return [&](std::uint64_t done, std::uint64_t total) {
    detail::call_application(progress, done, total);
  };
}

// One writer's part of a file, as if it were a snapshot.
class WriterView final : public detail::SnapshotView {
 public:
  WriterView(CheckpointFile& file, int writer, std::function<void(std::size_t)> count_read)
      : file_(&file), count_read_(std::move(count_read)) {
    const Contents& contents = file.contents();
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

}  // namespace

struct CheckpointReader::Open {
  explicit Open(const std::filesystem::path& path) : file(path, *files, read_retries) {}

  std::unique_ptr<detail::FileSystem> files = detail::make_posix_file_system();
  CheckpointFile file;
};

CheckpointReader::CheckpointReader(const std::filesystem::path& file)
    : open_(std::make_unique<Open>(file)) {}
CheckpointReader::CheckpointReader(CheckpointReader&&) noexcept = default;
CheckpointReader& CheckpointReader::operator=(CheckpointReader&&) noexcept = default;
CheckpointReader::~CheckpointReader() = default;

CheckpointReader::Open& CheckpointReader::open(std::optional<std::size_t> array) const {
  if (!open_) fail(ErrorCode::invalid_call, "the reader has been moved from");
  if (array >= open_->file.contents().arrays.size()) {
    fail(ErrorCode::invalid_argument, {.path = open_->file.path()}, "it has no array number {}",
         *array);
  }
  return *open_;
}

const Contents& CheckpointReader::contents() const { return open().file.contents(); }
const StorageInfo& CheckpointReader::storage() const { return open().file.storage(); }

std::uint64_t CheckpointReader::bytes(std::size_t array) const {
  const std::uint64_t row_bytes = open(array).file.spec(array)->row_bytes;
  return contents().arrays[array].rows * row_bytes;
}

std::uint64_t CheckpointReader::stored_bytes(std::size_t array) {
  return open(array).file.stored_bytes(array);
}

void CheckpointReader::read(std::size_t array, std::uint64_t offset,
                            std::span<std::byte> destination) {
  open(array).file.read_bytes(array, offset, destination);
}

std::function<Stretch()> CheckpointReader::in_order(std::size_t array) {
  return [reader = std::make_shared<detail::OrderedReader>(open(array).file, array)] {
    return reader->next();
  };
}

std::vector<PatchInfo> CheckpointReader::patches(std::string_view name) {
  CheckpointFile& file = open().file;
  return file.read_table(find_patches(file.names(), name, false)).patches();
}

std::vector<BoxInfo> CheckpointReader::boxes(std::string_view field) {
  CheckpointFile& file = open().file;
  const detail::StoredName& name = find_patches(file.names(), field, true);
  return file.read_table(name).boxes(*name.spec->field);
}

std::string CheckpointReader::compute_md5(std::size_t array, const ProgressCallback& progress) {
  const detail::DefaultFloatEnv float_env;
  return open(array).file.compute_md5(array, as_application(progress));
}

std::vector<CheckpointDamage> CheckpointReader::verify(const ProgressCallback& progress) {
  const detail::DefaultFloatEnv float_env;
  return open().file.verify(as_application(progress));
}

std::vector<ListedCheckpoint> list_checkpoints(const std::filesystem::path& path) {
  const detail::DefaultFloatEnv float_env;
  const auto files = detail::make_posix_file_system();
  const detail::FileStatus status = files->status(path);
  if (!status.exists()) fail(ErrorCode::io_failed, {.path = path}, "no such file or folder");
  if (status.kind == detail::FileStatus::Kind::folder)
    return list_folder(path, *files, read_retries);
  return {inspect_file(path, *files, read_retries)};
}

void convert_checkpoint(const std::filesystem::path& from, const std::filesystem::path& to,
                        const DiskOptions& options, const ProgressCallback& progress) {
  const detail::DefaultFloatEnv float_env;
  const auto files = detail::make_posix_file_system();
  CheckpointFile file(from, *files, options.read_retries);
  for (const detail::StoredName& name : file.names()) std::ignore = name.elements(file.contents());
  if (options.format == FileFormat::genericio) {
    if (options.compression != Compression::none || options.md5 || options.subfiles != 0) {
      fail(ErrorCode::invalid_argument, {.path = to},
           "GenericIO is written without compression, MD5 and subfiles");
    }
    detail::gio::write(file, to, *files, as_application(progress));
    return;
  }
  std::uint64_t done = 0;
  std::uint64_t total = 0;
  for (std::size_t array = 0; array < file.contents().arrays.size(); ++array) {
    total +=
        file.contents().arrays[array].rows * file.spec(array)->row_bytes * (options.md5 ? 2 : 1);
  }
  const auto count_read = [&](std::size_t bytes) {
    if (progress) detail::call_application(progress, std::min(done += bytes, total), total);
  };
  std::vector<std::unique_ptr<WriterView>> views;
  std::vector<const detail::SnapshotView*> writers;
  writers.reserve(file.contents().ranks);
  for (int writer = 0; writer < file.contents().ranks; ++writer) {
    writers.push_back(
        views.emplace_back(std::make_unique<WriterView>(file, writer, count_read)).get());
  }
  const detail::SelfComm self;
  const auto error =
      detail::attempt([&] { write_checkpoint(self.comm(), writers, to, options, *files); });
  if (error) throw Error(error->code(), error->cause(), {{}, error->array(), error->path()});
}

}  // namespace belay
