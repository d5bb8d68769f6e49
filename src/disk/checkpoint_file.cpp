#include "disk/checkpoint_file.hpp"

#include <cstring>

#include "disk/byte_order.hpp"
#include "disk/extent_reader.hpp"
#include "disk/index.hpp"
#include "disk/verify.hpp"
#include "encode/md5.hpp"

namespace belay::detail {
namespace {

/// Runs `work`, and names the file in whatever it throws.
template <class Work>
decltype(auto) in_file(const std::filesystem::path& path, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (...) {
    throw current_error({.path = path});
  }
}

template <class Work>
decltype(auto) in_array(const Index& index, std::size_t array, Work&& work) {
  return in_file(index.path(), [&] {
    if (array >= index.arrays()) fail(ErrorCode::invalid_argument, "it has no array {}", array);
    return blaming(index.catalog().specs[array]->name, std::forward<Work>(work));
  });
}

void require_within(std::uint64_t first, std::uint64_t count, std::uint64_t total,
                    std::string_view unit) {
  if (first > total || count > total - first) {
    fail(ErrorCode::invalid_argument, "{} {} from {} lie outside its {}", count, unit, first,
         total);
  }
}

// In the file's byte order.
void read_stored(Index& index, std::size_t array, std::uint64_t offset,
                 std::span<std::byte> bytes) {
  if (bytes.empty()) return;
  int writer = index.writer_of(array, offset / index.catalog().specs[array]->row_bytes);
  for (; !bytes.empty() && writer < index.writers(); ++writer) {
    ExtentReader reader(index, array, writer);
    if (offset < reader.start() || offset > reader.start() + reader.bytes()) break;
    const std::uint64_t skipped = offset - reader.start();
    const std::size_t length = std::min<std::uint64_t>(bytes.size(), reader.bytes() - skipped);
    reader.read(skipped, bytes.first(length));
    offset += length;
    bytes = bytes.subspan(length);
  }
  if (!bytes.empty()) fail(ErrorCode::damaged, "no writer holds its offset {}", offset);
}

// An element that the range cuts has to be read whole before it can be swapped.
void read_swapped(Index& index, std::size_t array, std::uint64_t offset,
                  std::span<std::byte> bytes) {
  const ElementType& type = index.catalog().specs[array]->type;
  while (!bytes.empty()) {
    const std::size_t skipped = offset % type.size();
    std::size_t length = bytes.size() - (bytes.size() % type.size());
    if (skipped == 0 && length > 0) {
      read_stored(index, array, offset, bytes.first(length));
      swap_byte_order(type, bytes.first(length));
    } else {
      std::vector<std::byte> element(type.size());
      read_swapped(index, array, offset - skipped, element);
      length = std::min(bytes.size(), type.size() - skipped);
      std::memcpy(bytes.data(), &element[skipped], length);
    }
    offset += length;
    bytes = bytes.subspan(length);
  }
}

void read_as(std::endian order, Index& index, std::size_t array, std::uint64_t offset,
             std::span<std::byte> bytes) {
  (order == index.header().byte_order ? read_stored : read_swapped)(index, array, offset, bytes);
}

}  // namespace

CheckpointFile::CheckpointFile(const std::filesystem::path& path, FileSystem& files,
                               int read_retries)
    : index_(in_file(
          path, [&] { return std::make_unique<Index>(path, files, read_retries, nullptr); })) {}

CheckpointFile::CheckpointFile(const std::filesystem::path& path, FileSystem& files,
                               int read_retries, const std::string& head)
    : index_(in_file(path,
                     [&] { return std::make_unique<Index>(path, files, read_retries, &head); })) {}

CheckpointFile::CheckpointFile(CheckpointFile&&) noexcept = default;
CheckpointFile& CheckpointFile::operator=(CheckpointFile&&) noexcept = default;
CheckpointFile::~CheckpointFile() = default;

std::string CheckpointFile::head() const { return index_->head(); }
const std::filesystem::path& CheckpointFile::path() const { return index_->path(); }
const Contents& CheckpointFile::contents() const { return index_->catalog().contents; }
const StorageInfo& CheckpointFile::storage() const { return index_->storage(); }

const SpecPtr& CheckpointFile::spec(std::size_t array) const {
  return index_->catalog().specs.at(array);
}

RowRange CheckpointFile::written_rows(std::size_t array, int writer) {
  return in_array(*index_, array, [&] {
    require_within(writer, 1, index_->writers(), "writers");
    if (spec(array)->has(replicated)) return RowRange{0, contents().arrays[array].rows};
    const ExtentRecord extent = index_->extent(array, writer);
    return RowRange{extent.first_row, extent.rows};
  });
}

std::uint64_t CheckpointFile::stored_bytes(std::size_t array) {
  return in_array(*index_, array, [&] {
    if (index_->is_hdf5()) return index_->data(array, {}).stored_size();
    std::uint64_t bytes = 0;
    for (int writer = 0; writer < index_->writers(); ++writer) {
      bytes += index_->extent(array, writer).data_bytes;
    }
    return bytes;
  });
}

void CheckpointFile::read(std::size_t array, RowRange rows, std::byte* destination) {
  in_array(*index_, array, [&] {
    require_within(rows.first, rows.count, contents().arrays[array].rows, "rows");
    const std::uint64_t row_bytes = spec(array)->row_bytes;
    read_as(std::endian::native, *index_, array, rows.first * row_bytes,
            {destination, rows.count * row_bytes});
  });
}

void CheckpointFile::read_bytes(std::size_t array, std::uint64_t offset,
                                std::span<std::byte> destination) {
  in_array(*index_, array, [&] {
    require_within(offset, destination.size(), index_->catalog().array_bytes(array), "bytes");
    read_as(std::endian::native, *index_, array, offset, destination);
  });
}

std::string CheckpointFile::compute_md5(std::size_t array, const ProgressCallback& progress) {
  return in_array(*index_, array, [&] {
    const std::uint64_t total = index_->catalog().array_bytes(array);
    std::vector<std::byte> buffer(std::min<std::uint64_t>(total, std::uint64_t{2} << 20));
    Md5 md5;
    for (std::uint64_t offset = 0; offset < total; offset += buffer.size()) {
      buffer.resize(std::min<std::uint64_t>(buffer.size(), total - offset));
      read_as(std::endian::little, *index_, array, offset, buffer);
      md5.add(buffer);
      if (progress) progress(offset + buffer.size(), total);
    }
    return md5.finish();
  });
}

void CheckpointFile::check_subfiles() {
  in_file(path(), [&] {
    for (int subfile = 1; subfile <= storage().subfiles; ++subfile) index_->file(subfile);
  });
}

std::vector<CheckpointDamage> CheckpointFile::verify(const ProgressCallback& progress,
                                                     std::size_t most) {
  return find_damage(*index_, progress, most);
}

}  // namespace belay::detail
