#include "node/part_reader.hpp"

#include <algorithm>

#include "io/codec.hpp"
#include "node/private_storage.hpp"

namespace belay::detail {
namespace {

template <class Read>
bool is_unreadable(Read&& read) {
  const auto error = attempt(read);
  if (error && error->code() == ErrorCode::out_of_memory) throw Error(*error);
  return error.has_value();
}

PartHeader header_at(File& file, std::uint64_t offset, const PartName& name) {
  std::string bytes(part_header_bytes, '\0');
  bytes.resize(file.read(offset, writable_bytes_of(bytes)));
  PartHeader header = decode_part_header(bytes);
  if (header.name() != name) fail(ErrorCode::damaged, "it was written as {}", header.name().text());
  return header;
}

std::optional<PartHeader> read_header(File& file, const PartName& name) {
  const std::uint64_t size = file.size();
  if (size == 0) return std::nullopt;
  try {
    return header_at(file, 0, name);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::too_new || error.code() == ErrorCode::out_of_memory ||
        size < 2 * part_header_bytes)
      throw;
  }
  return header_at(file, size - part_header_bytes, name);
}

}  // namespace

FoundPart find_part(FileSystem& files, const std::filesystem::path& path, PartName name) {
  FoundPart part{path, name};
  try {
    if (!is_own_file(path)) fail(ErrorCode::damaged, "it is not a regular file of this user");
    part.header = read_header(*files.open(path, OpenMode::read), name);
  } catch (const Error& error) {
    if (error.code() == ErrorCode::out_of_memory) throw;
    part.problem = current_error({.path = path});
  }
  return part;
}

PartReader::PartReader(FileSystem& files, std::filesystem::path path, PartHeader header)
    : path_(std::move(path)),
      header_(std::move(header)),
      file_(files.open(path_, OpenMode::read)),
      block_(block_bytes) {
  const std::uint64_t length = header_.table_bytes();
  if (const std::uint64_t size = file_->size(); size < header_.tables_offset() + length) {
    fail(ErrorCode::damaged, {.path = path_}, "it is cut short, to {} of {} bytes", size,
         header_.file_bytes());
  }
  for (const std::uint64_t offset : {header_.tables_offset(), header_.tables_offset() + length}) {
    std::string table = read_framing(offset, length);
    if (xxh3(bytes_of(table)) == header_.digest) {
      tables_ = {std::move(table)};
      break;
    }
    tables_.push_back(std::move(table));
  }
}

// What is missing stays zero, and so fails its checksum.
std::string PartReader::read_framing(std::uint64_t offset, std::size_t length) {
  std::string bytes(length, '\0');
  is_unreadable([&] { std::ignore = file_->read(offset, writable_bytes_of(bytes)); });
  return bytes;
}

PartDamage PartReader::check() {
  PartDamage damage;
  const auto note = [&](std::string_view what, std::uint64_t offset) {
    damage.framing.push_back(fmt::format("the {} at offset {} is damaged", what, offset));
  };
  for (const std::uint64_t offset : {std::uint64_t{0}, header_.copy_offset()}) {
    if (is_unreadable([&] { header_at(*file_, offset, header_.name()); })) note("header", offset);
  }
  for (const int copy : {0, 1}) {
    const std::uint64_t offset = header_.tables_offset() + (copy * header_.table_bytes());
    const std::string table = read_framing(offset, header_.table_bytes());
    if (xxh3(bytes_of(table)) != header_.digest) note("table of checksums", offset);
  }
  if (const std::uint64_t size = file_->size(); size != header_.file_bytes()) {
    damage.framing.push_back(fmt::format("it has {} bytes, not {}", size, header_.file_bytes()));
  }
  block_held_.reset();
  for (std::uint64_t block = 0; block < block_count(header_.bytes); ++block) {
    if (is_unreadable(
            [&] { read_block(block, std::span(block_).first(header_.block_length(block))); })) {
      damage.blocks.push_back(block);
    }
  }
  return damage;
}

void PartReader::read_unverified(std::uint64_t offset, std::span<std::byte> bytes) {
  if (file_->read(part_header_bytes + offset, bytes) != bytes.size()) {
    fail(ErrorCode::damaged, {.path = path_}, "it is cut short");
  }
}

void PartReader::read_block(std::uint64_t block, std::span<std::byte> bytes) {
  read_unverified(block * block_bytes, bytes);
  const std::uint64_t checksum = block_checksum(bytes);
  if (std::ranges::none_of(tables_, [&](std::string_view table) {
        return Decoder(table.substr(8 * block)).u64() == checksum;
      })) {
    fail(ErrorCode::damaged, {.path = path_}, "the block at offset {} is damaged",
         part_header_bytes + (block * block_bytes));
  }
}

void PartReader::read(std::uint64_t offset, std::span<std::byte> bytes) {
  if (offset > header_.bytes || bytes.size() > header_.bytes - offset) {
    fail(ErrorCode::damaged, {.path = path_}, "it describes more than it holds");
  }
  while (!bytes.empty()) {
    const std::uint64_t block = offset / block_bytes;
    const std::size_t length = header_.block_length(block);
    const std::size_t skipped = offset % block_bytes;
    const std::size_t taken = std::min(length - skipped, bytes.size());
    if (taken == length) {
      read_block(block, bytes.first(length));
    } else {
      if (block_held_ != block) {
        block_held_.reset();
        read_block(block, std::span(block_).first(length));
        block_held_ = block;
      }
      std::ranges::copy(std::span(block_).subspan(skipped, taken), bytes.begin());
    }
    offset += taken;
    bytes = bytes.subspan(taken);
  }
}

}  // namespace belay::detail
