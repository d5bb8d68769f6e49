#include "belay/inspect.hpp"

#include <algorithm>
#include <map>

#include "base/float_env.hpp"
#include "disk/folder/listing.hpp"
#include "disk/ordered_reader.hpp"
#include "disk/patch_lookup.hpp"

namespace belay {
namespace {

using detail::as_application;
using detail::CheckpointFile;
using detail::fail;

constexpr int read_retries = 3;

std::filesystem::path checkpoint_at(const std::filesystem::path& path) {
  std::error_code ignored;
  if (!is_directory(path, ignored)) return path;
  const auto entries = list_checkpoints(path);
  if (entries.empty() || entries.front().state != CheckpointState::current)
    fail(ErrorCode::nothing_to_restore, {.path = path}, "there is no checkpoint in this folder");
  return entries.front().path;
}

}  // namespace

struct CheckpointReader::Open {
  explicit Open(const std::filesystem::path& path) : file(path, *files, read_retries) {}

  detail::PatchLookup& lookup(std::string_view name, bool is_field) {
    const detail::StoredName& stored = find_patches(file.names(), name, is_field);
    return lookups.try_emplace(&stored, file, stored).first->second;
  }

  std::unique_ptr<detail::FileSystem> files = detail::make_posix_file_system();
  CheckpointFile file;
  std::map<const detail::StoredName*, detail::PatchLookup> lookups;
};

CheckpointReader::CheckpointReader(const std::filesystem::path& file)
    : open_(std::make_unique<Open>(checkpoint_at(file))) {}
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

const std::filesystem::path& CheckpointReader::path() const { return open().file.path(); }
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

void CheckpointReader::read_patch(std::string_view name, std::uint64_t key,
                                  std::span<std::byte> destination) {
  open().lookup(name, false).read_patch(key, destination);
}

std::uint64_t CheckpointReader::read_box(std::string_view field, const BoxInfo& box,
                                         std::span<std::byte> destination,
                                         std::optional<std::size_t> component) {
  return open().lookup(field, true).read_box(box, destination, component);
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

}  // namespace belay
