#include "disk/checkpoint_file.hpp"

#include <cstring>
#include <vector>

#include "base/fail.hpp"
#include "base/float_env.hpp"
#include "disk/byte_order.hpp"
#include "disk/ordered_reader.hpp"
#include "disk/stored_file.hpp"
#include "encode/md5.hpp"

namespace belay::detail {
namespace {

/// Runs `work`, and names the file in whatever it throws.
template <class Work>
decltype(auto) in_file(const std::filesystem::path& path, Work&& work) {
  const DefaultFloatEnv float_env;
  try {
    return std::forward<Work>(work)();
  } catch (...) {
    throw current_error({.path = path});
  }
}

template <class Work>
decltype(auto) in_array(const CheckpointFile& file, std::size_t array, Work&& work) {
  return in_file(file.path(), [&] {
    if (array >= file.contents().arrays.size()) {
      fail(ErrorCode::invalid_argument, "it has no array {}", array);
    }
    return blaming(file.spec(array)->name, std::forward<Work>(work));
  });
}

void require_within(std::uint64_t first, std::uint64_t count, std::uint64_t total,
                    std::string_view unit) {
  if (first > total || count > total - first) {
    fail(ErrorCode::invalid_argument, "{} {} from {} lie outside its {}", count, unit, first,
         total);
  }
}

// An element that the range cuts has to be read whole before it can be swapped.
void read_swapped(StoredFile& file, std::size_t array, std::uint64_t offset,
                  std::span<std::byte> bytes) {
  const ElementType& type = file.catalog().specs[array]->type;
  while (!bytes.empty()) {
    const std::size_t skipped = offset % type.size();
    std::size_t length = bytes.size() - (bytes.size() % type.size());
    if (skipped == 0 && length > 0) {
      file.read(array, offset, bytes.first(length));
      swap_byte_order(type, bytes.first(length));
    } else {
      std::vector<std::byte> element(type.size());
      read_swapped(file, array, offset - skipped, element);
      length = std::min(bytes.size(), type.size() - skipped);
      std::memcpy(bytes.data(), &element[skipped], length);
    }
    offset += length;
    bytes = bytes.subspan(length);
  }
}

void read_as(std::endian order, StoredFile& file, std::size_t array, std::uint64_t offset,
             std::span<std::byte> bytes) {
  if (order != file.storage().byte_order) {
    read_swapped(file, array, offset, bytes);
  } else if (!bytes.empty()) {
    file.read(array, offset, bytes);
  }
}

}  // namespace

CheckpointFile::CheckpointFile(const std::filesystem::path& path, FileSystem& files,
                               int read_retries)
    : path_(path),
      file_(in_file(path, [&] { return open_stored_file(path, files, read_retries, nullptr); })) {}

CheckpointFile::CheckpointFile(const std::filesystem::path& path, FileSystem& files,
                               int read_retries, const std::string& head)
    : path_(path),
      file_(in_file(path, [&] { return open_stored_file(path, files, read_retries, &head); })) {}

CheckpointFile::CheckpointFile(CheckpointFile&&) noexcept = default;
CheckpointFile& CheckpointFile::operator=(CheckpointFile&&) noexcept = default;
CheckpointFile::~CheckpointFile() = default;

std::string CheckpointFile::head() const { return file_->head(); }
const std::filesystem::path& CheckpointFile::path() const { return path_; }
const Contents& CheckpointFile::contents() const { return file_->catalog().contents; }
const StorageInfo& CheckpointFile::storage() const { return file_->storage(); }

const SpecPtr& CheckpointFile::spec(std::size_t array) const {
  return file_->catalog().specs.at(array);
}

RowRange CheckpointFile::written_rows(std::size_t array, int writer) {
  return in_array(*this, array, [&] {
    require_within(writer, 1, contents().ranks, "writers");
    if (spec(array)->has(replicated)) return RowRange{0, contents().arrays[array].rows};
    return file_->written_rows(array, writer);
  });
}

std::uint64_t CheckpointFile::stored_bytes(std::size_t array) {
  return in_array(*this, array, [&] { return file_->stored_bytes(array); });
}

void CheckpointFile::read(std::size_t array, RowRange rows, std::byte* destination) {
  in_array(*this, array, [&] {
    require_within(rows.first, rows.count, contents().arrays[array].rows, "rows");
    const std::uint64_t row_bytes = spec(array)->row_bytes;
    read_as(std::endian::native, *file_, array, rows.first * row_bytes,
            {destination, rows.count * row_bytes});
  });
}

void CheckpointFile::read_bytes(std::size_t array, std::uint64_t offset,
                                std::span<std::byte> destination) {
  in_array(*this, array, [&] {
    require_within(offset, destination.size(), file_->catalog().array_bytes(array), "bytes");
    read_as(std::endian::native, *file_, array, offset, destination);
  });
}

const std::vector<StoredName>& CheckpointFile::names() {
  if (!names_) names_ = in_file(path_, [&] { return stored_names(file_->catalog().specs); });
  return *names_;
}

PatchTable CheckpointFile::read_table(const StoredName& name) {
  return in_array(*this, name.table, [&] {
    Words words(contents().arrays[name.table].rows * stored_row_words(*name.spec));
    read_bytes(name.table, 0, std::as_writable_bytes(std::span(words)));
    return PatchTable::from_stored(*name.spec, std::move(words), name.elements(contents()));
  });
}

std::string CheckpointFile::compute_md5(std::size_t array, const ProgressCallback& progress) {
  return in_array(*this, array, [&] {
    OrderedReader reader(*this, array);
    Md5 md5;
    std::uint64_t done = 0;
    for (Stretch stretch; !(stretch = reader.next(std::endian::little)).bytes.empty();) {
      md5.add(stretch.bytes);
      done += stretch.bytes.size();
      if (progress && reader.has_ended_batch()) progress(done, reader.bytes());
    }
    return md5.finish();
  });
}

void CheckpointFile::check_subfiles() {
  in_file(path(), [&] { file_->check_subfiles(); });
}

std::vector<CheckpointDamage> CheckpointFile::verify(const ProgressCallback& progress,
                                                     std::size_t most) {
  return file_->verify(progress, most);
}

void CheckpointFile::accept_edits(EditHandler on_edit) {
  in_file(path(), [&] { file_->accept_edits(std::move(on_edit)); });
}

ProgressCallback as_application(const ProgressCallback& progress) {
  if (!progress) return {};
  return [&](std::uint64_t done, std::uint64_t total) { call_application(progress, done, total); };
}

}  // namespace belay::detail
