#include "disk/genericio/block.hpp"

#include <blosc.h>
#include <isa-l/crc64.h>

#include "base/text.hpp"

namespace belay::detail::gio {
namespace {

// A Blosc 1 frame is a header, the start of each piece, and the pieces. Its numbers have 4 bytes.
constexpr std::size_t frame_header_bytes = BLOSC_MIN_HEADER_LENGTH;
constexpr std::size_t flags_at = 2;
constexpr std::size_t plain_bytes_at = 4;
constexpr std::size_t piece_bytes_at = 8;
constexpr std::size_t frame_bytes_at = 12;
/// Blosc chooses at most a few MiB.
constexpr std::uint64_t most_piece_bytes = std::uint64_t{64} << 20;
/// A piece is one stream per byte of its type, each no longer than its data and after its length.
constexpr std::uint64_t most_piece_overhead = 4 * BLOSC_MAX_TYPESIZE;

std::uint64_t frame_number(std::span<const std::byte> bytes, std::size_t at) {
  return number_in<std::uint32_t>(bytes.subspan(at), std::endian::little);
}

void set_frame_number(std::span<std::byte> bytes, std::size_t at, std::uint64_t value) {
  for (int byte = 0; byte < 4; ++byte) bytes[at + byte] = static_cast<std::byte>(value >> 8 * byte);
}

std::uint64_t word_at(ByteSource& file, std::uint64_t offset, std::endian order) {
  std::array<std::byte, word_bytes> word{};
  file.read(offset, word);
  return number_in(word, order);
}

std::uint64_t crc_at(ByteSource& file, std::uint64_t offset) {
  return ~word_at(file, offset, std::endian::little);
}

[[noreturn]] void refuse_frame() { fail(ErrorCode::damaged, "cannot be decompressed"); }

}  // namespace

std::uint64_t crc64(std::span<const std::byte> bytes, std::uint64_t before) {
  return crc64_ecma_refl(before, reinterpret_cast<const unsigned char*>(bytes.data()),
                         bytes.size());
}

bool matches_crc(ByteSource& file, std::uint64_t start, std::uint64_t bytes) {
  std::vector<std::byte> buffer(std::min(bytes, std::uint64_t{256} << 10));
  std::uint64_t crc = 0;
  for (std::uint64_t done = 0; done < bytes; done += buffer.size()) {
    buffer.resize(std::min<std::uint64_t>(buffer.size(), bytes - done));
    file.read(start + done, buffer);
    crc = crc64(buffer, crc);
  }
  return crc == crc_at(file, start + bytes);
}

std::size_t BlockReader::footprint() const {
  return sizeof(*this) + (crcs_before_.capacity() * crc_bytes) + piece_.capacity();
}

void BlockReader::drop_piece() {
  piece_ = std::vector<std::byte>();
  verified_piece_ = no_piece;
}

void BlockReader::open_frame(ByteSource& file) {
  if (!matches_crc(file, block_.start, block_.stored_bytes)) {
    fail(ErrorCode::damaged, "does not match its CRC");
  }
  if (block_.filters != "BLOSC") {
    fail(ErrorCode::unknown_format, "needs the unsupported filter '{}'; belay reads only BLOSC",
         printable(block_.filters));
  }
  if (block_.stored_bytes < crc_bytes + frame_header_bytes) refuse_frame();
  expected_crc_ = word_at(file, block_.start, order_);
  frame_header_.resize(frame_header_bytes);
  file.read(block_.start + crc_bytes, frame_header_);
  if (frame_number(frame_header_, plain_bytes_at) != block_.bytes) {
    fail(ErrorCode::damaged, "holds {} bytes instead of {}",
         frame_number(frame_header_, plain_bytes_at), block_.bytes);
  }
  const std::uint64_t frame_bytes = block_.stored_bytes - crc_bytes;
  if (frame_number(frame_header_, frame_bytes_at) != frame_bytes) refuse_frame();
  if (block_.bytes == 0) return;
  if ((static_cast<int>(frame_header_[flags_at]) & BLOSC_MEMCPYED) != 0) {
    if (frame_bytes != frame_header_bytes + block_.bytes) refuse_frame();
    plain_start_ = block_.start + crc_bytes + frame_header_bytes;
    frame_header_.clear();
    return;
  }
  piece_bytes_ = frame_number(frame_header_, piece_bytes_at);
  if (piece_bytes_ == 0 || piece_bytes_ > block_.bytes ||
      (block_.bytes + piece_bytes_ - 1) / piece_bytes_ > (frame_bytes - frame_header_bytes) / 4) {
    refuse_frame();
  }
  if (piece_bytes_ > most_piece_bytes) {
    fail(ErrorCode::limit_exceeded, "has Blosc pieces of {}, past the limit of {}",
         format_bytes(piece_bytes_), format_bytes(most_piece_bytes));
  }
}

// Blosc wants a whole frame, which can take 2 GiB. So it gets a frame of just this piece.
void BlockReader::decompress(ByteSource& file, std::uint64_t piece, std::size_t length) {
  const std::uint64_t frame_start = block_.start + crc_bytes;
  const std::uint64_t frame_bytes = block_.stored_bytes - crc_bytes;
  std::array<std::byte, 4> entry{};
  file.read(frame_start + frame_header_bytes + (piece * entry.size()), entry);
  const std::uint64_t start = frame_number(entry, 0);
  if (start >= frame_bytes) refuse_frame();
  constexpr std::size_t front = frame_header_bytes + entry.size();
  std::vector<std::byte> frame(front + std::min(frame_bytes - start, length + most_piece_overhead));
  std::ranges::copy(frame_header_, frame.begin());
  set_frame_number(frame, plain_bytes_at, length);
  set_frame_number(frame, frame_bytes_at, frame.size());
  set_frame_number(frame, frame_header_bytes, front);
  file.read(frame_start + start, std::span(frame).subspan(front));
  piece_.resize(piece_bytes_);  // It asks for that much room for a short last piece too.
  std::size_t claimed = 0;
  if (blosc_cbuffer_validate(frame.data(), frame.size(), &claimed) != 0 ||
      blosc_decompress_ctx(frame.data(), piece_.data(), piece_.size(), 1) !=
          static_cast<int>(length)) {
    refuse_frame();
  }
}

void BlockReader::fetch(ByteSource& file, std::uint64_t piece) {
  verified_piece_ = no_piece;
  const std::size_t length = std::min(piece_bytes_, block_.bytes - (piece * piece_bytes_));
  if (!frame_header_.empty()) decompress(file, piece, length);
  piece_.resize(length);
  if (frame_header_.empty()) file.read(plain_start_ + (piece * piece_bytes_), piece_);
}

void BlockReader::hand_over(std::uint64_t piece, std::uint64_t offset,
                            std::span<std::byte> destination) const {
  const std::uint64_t start = piece * piece_bytes_;
  const std::uint64_t from = std::max(start, offset);
  const std::uint64_t to = std::min(start + piece_.size(), offset + destination.size());
  if (from < to) std::memcpy(&destination[from - offset], &piece_[from - start], to - from);
}

void BlockReader::read_through(ByteSource& file, std::uint64_t offset,
                               std::span<std::byte> destination, const Done& done) {
  if (block_.filters.empty()) {
    plain_start_ = block_.start;
    expected_crc_ = crc_at(file, block_.start + block_.bytes);
  } else {
    open_frame(file);
  }
  std::vector<std::uint64_t> crcs{0};
  for (std::uint64_t piece = 0; piece * piece_bytes_ < block_.bytes; ++piece) {
    fetch(file, piece);
    crcs.push_back(crc64(piece_, crcs.back()));
    hand_over(piece, offset, destination);
    if (done) done(piece_.size());
  }
  if (crcs.back() != expected_crc_) {
    fail(ErrorCode::damaged, "does not match its CRC{}",
         block_.filters.empty() ? "" : " once decompressed");
  }
  crcs_before_ = std::move(crcs);
}

void BlockReader::read(ByteSource& file, std::uint64_t offset, std::span<std::byte> destination,
                       const Done& done) {
  if (crcs_before_.empty()) {
    read_through(file, offset, destination, done);
    return;
  }
  const std::uint64_t end = offset + destination.size();
  for (std::uint64_t piece = offset / piece_bytes_; piece * piece_bytes_ < end; ++piece) {
    if (piece != verified_piece_) {
      fetch(file, piece);
      if (crc64(piece_, crcs_before_[piece]) != crcs_before_[piece + 1]) {
        fail(ErrorCode::damaged, "has changed since it matched its CRC");
      }
      verified_piece_ = piece;
    }
    hand_over(piece, offset, destination);
  }
}

}  // namespace belay::detail::gio
