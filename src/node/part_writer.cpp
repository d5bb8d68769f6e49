#include "node/part_writer.hpp"

#include "base/work_count.hpp"
#include "io/codec.hpp"

namespace belay::detail {
namespace {

constexpr std::uint64_t writeback_blocks = 128;

}  // namespace

void write_state(File& file, PartHeader header, PartState state) {
  header.state = state;
  const std::string bytes = encode_part_header(header);
  file.write(header.copy_offset(), bytes_of(bytes));
  file.write(0, bytes_of(bytes));
  file.sync();
}

void PartWriter::begin(PartHeader header, bool full) {
  // Someone may have cleaned or linked the folder since the last save.
  const bool is_known =
      file_ && private_->is_in_place(header_.file_bytes()) && !has_other_names(path_);
  if (!is_known) {
    file_.reset();
    private_.emplace(path_);
    file_ = files_.open(path_, OpenMode::write);
    files_.sync_folder(path_.parent_path());
  }
  if (full || !is_known) origins_.clear();
  header_ = std::move(header);
  header_.state = PartState::blank;

  const std::uint64_t had = file_->size();
  const std::string blank = encode_part_header(header_);
  file_->write(0, bytes_of(blank));
  if (had >= 2 * part_header_bytes) file_->write(had - part_header_bytes, bytes_of(blank));
  file_->sync();

  const std::uint64_t needs = header_.file_bytes();
  const std::uint64_t reserved = is_known ? had : 0;
  if (needs > reserved) file_->reserve(reserved, needs - reserved);
  if (needs != had) file_->resize(needs);
  mapping_ = private_->map(needs);
  checksums_.resize(block_count(header_.bytes));
  origins_.resize(checksums_.size());
}

std::uint64_t PartWriter::write(std::uint64_t block, std::span<const std::byte> bytes,
                                std::optional<std::uint64_t> origin) {
  const std::uint64_t offset = part_header_bytes + (block * block_bytes);
  count_work();
  std::byte* const destination = mapping_ != nullptr ? mapping_ + offset : nullptr;
  const std::uint64_t checksum =
      fastest_kernel()
          .run({bytes.data(), destination, bytes.size(), true, true, Lane::none, 0, 0})
          .checksum;
  if (mapping_ == nullptr) {
    file_->write(offset, bytes);
    if (block != 0 && block % writeback_blocks == 0) {
      file_->start_writeback(offset - (writeback_blocks * block_bytes),
                             writeback_blocks * block_bytes);
    }
  }
  checksums_[block] = checksum;
  origins_[block] = origin.value_or(checksum);
  return checksum;
}

void PartWriter::finish() {
  finish_streaming();
  header_.digest = digest_of(checksums_);
}

std::span<const std::byte> PartWriter::read(std::uint64_t offset, std::span<std::byte> room) {
  if (mapping_ != nullptr) return {mapping_ + part_header_bytes + offset, room.size()};
  if (file_->read(part_header_bytes + offset, room) != room.size()) {
    fail(ErrorCode::damaged, {.path = path_}, "it was cut short while it was being written");
  }
  return room;
}

void PartWriter::seal() {
  const std::string table = encode_table(checksums_);
  file_->write(header_.tables_offset(), bytes_of(table + table));
  write_state(*file_, header_, PartState::sealed);
}

void PartWriter::commit() {
  if (!private_->is_in_place(header_.file_bytes())) {
    fail(ErrorCode::io_failed, {.path = path_}, "it was removed while it was being written");
  }
  write_state(*file_, header_, PartState::committed);
}

}  // namespace belay::detail
