#include "memory/stream_storage.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace belay::detail {
namespace {

constexpr std::uint64_t smallest_buffer = 256;

// Negative if the target lies outside [0, length].
std::int64_t seek_target(std::int64_t offset, std::ios::seekdir from, std::int64_t position,
                         std::int64_t length) {
  std::int64_t origin = 0;
  if (from == std::ios::cur) origin = position;
  if (from == std::ios::end) origin = length;
  return offset < -origin || offset > length - origin ? -1 : origin + offset;
}

}  // namespace

StreamWriter::StreamWriter(const Budget& budget, std::uint64_t expected_bytes)
    : budget_(&budget),
      buffer_(
          budget.acquire(budget.spaces().host_pool(), std::max(expected_bytes, smallest_buffer))) {
  move_to(0);
}

OwnedRows StreamWriter::finish() {
  if (error_) throw Error(*error_);
  note_length();
  return {std::move(buffer_), static_cast<std::uint64_t>(length_)};
}

StreamWriter::int_type StreamWriter::overflow(int_type character) {
  if (traits_type::eq_int_type(character, traits_type::eof())) return 0;
  if (!error_) {
    error_ = attempt([&] {
      const std::int64_t position = note_length();
      Buffer larger = budget_->acquire(budget_->spaces().host_pool(), 2 * buffer_.capacity());
      std::copy_n(buffer_.data(), length_, larger.data());
      buffer_ = std::move(larger);
      move_to(position);
    });
  }
  return error_ ? traits_type::eof() : sputc(traits_type::to_char_type(character));
}

StreamWriter::pos_type StreamWriter::seekoff(off_type offset, std::ios::seekdir from,
                                             std::ios::openmode /*mode*/) {
  const std::int64_t position = note_length();
  const std::int64_t target = seek_target(offset, from, position, length_);
  if (target >= 0) move_to(target);
  return target;
}

StreamWriter::pos_type StreamWriter::seekpos(pos_type position, std::ios::openmode mode) {
  return seekoff(position, std::ios::beg, mode);
}

std::int64_t StreamWriter::note_length() {
  const std::int64_t position = pptr() - reinterpret_cast<char*>(buffer_.data());
  length_ = std::max(length_, position);
  return position;
}

void StreamWriter::move_to(std::int64_t position) {
  char* const start = reinterpret_cast<char*>(buffer_.data());
  setp(start + position, start + buffer_.capacity());
}

StreamReader::StreamReader(std::span<const std::byte> bytes) {
  // A streambuf takes no const, but writes nothing into its input.
  char* const start = const_cast<char*>(reinterpret_cast<const char*>(bytes.data()));
  setg(start, start, start + bytes.size());
}

StreamReader::pos_type StreamReader::seekoff(off_type offset, std::ios::seekdir from,
                                             std::ios::openmode /*mode*/) {
  const std::int64_t target = seek_target(offset, from, gptr() - eback(), egptr() - eback());
  if (target >= 0) setg(eback(), eback() + target, egptr());
  return target;
}

StreamReader::pos_type StreamReader::seekpos(pos_type position, std::ios::openmode mode) {
  return seekoff(position, std::ios::beg, mode);
}

}  // namespace belay::detail
