#include "memory/saved_patches.hpp"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "base/fail.hpp"
#include "mallocplus/live_patches.hpp"

namespace belay::detail {
namespace {

using PieceIterator = std::span<PatchPiece>::iterator;

// Pieces that follow each other in one slab, so that one copy from the GPU fetches them all.
PieceIterator end_of_run(PieceIterator first, PieceIterator end) {
  constexpr std::uint64_t most_padding = 64;
  const auto breaks = [](const PatchPiece& a, const PatchPiece& b) {
    return a.slab != b.slab || b.offset - (a.offset + a.bytes) > most_padding;
  };
  const auto last = std::adjacent_find(first, end, breaks);
  return last == end ? end : last + 1;
}

}  // namespace

std::uint64_t SavedPatches::index_bytes(const ArraySpec& spec, std::uint64_t patches,
                                        std::uint64_t pieces) {
  return (patches * (patch_row_words(spec) + 1) * sizeof(std::uint64_t)) +
         (pieces * sizeof(PatchPiece));
}

SavedPatches::SavedPatches(SpecPtr spec, std::uint64_t patches, std::uint64_t pieces,
                           Buffer index_buffer)
    : index(std::move(index_buffer)),
      spec_(std::move(spec)),
      row_words_(patch_row_words(*spec_)),
      patches_(patches),
      pieces_(pieces) {}

std::shared_ptr<SavedPatches> SavedPatches::from_table(const SpecPtr& spec, BufferPool& pool,
                                                       const PatchTable& table, Buffer data) {
  const PieceCutter cutter(*spec);
  const std::vector<KeyedPlace> order = table.by_key();
  if (const auto twice = std::ranges::adjacent_find(order, {}, &KeyedPlace::key);
      twice != order.end()) {
    fail(ErrorCode::duplicate_name, "two ranks saved a patch with the key {}", twice->key);
  }
  std::uint64_t piece_count = 0;
  for (std::uint64_t at = 0; at < table.size(); ++at)
    piece_count += cutter.count(elements_in(table.row(at)));
  const std::uint64_t first = table.size() == 0 ? 0 : table.offset(0);

  auto saved = std::make_shared<SavedPatches>(
      spec, table.size(), piece_count, pool.acquire(index_bytes(*spec, table.size(), piece_count)));
  saved->slabs.push_back({std::move(data), spec->bytes_of(table.end() - first)});
  auto piece = saved->pieces().begin();
  std::uint64_t start = 0;
  for (std::uint64_t at = 0; at < table.size(); ++at) {
    const auto row = table.row(order[at].place);
    std::ranges::copy(row, saved->row(at).begin());
    saved->row(at)[patch_row::offset] = start / spec->row_bytes;
    saved->versions()[at] = 0;
    const std::uint64_t offset = (row[patch_row::offset] - first) * spec->row_bytes;
    cutter.for_each(elements_in(row), [&](const PieceCut& cut) {
      *piece++ = {start, 0, offset + cut.offset, 0, static_cast<std::uint32_t>(cut.bytes)};
      start += cut.bytes;
    });
  }
  return saved;
}

std::uint64_t SavedPatches::bytes() const {
  return pieces_ == 0 ? 0 : pieces().back().start + pieces().back().bytes;
}

PatchInfo SavedPatches::info(std::uint64_t patch) const {
  return {row(patch)[patch_row::key], Shape(row(patch).subspan(patch_row::shape))};
}

std::span<PatchPiece> SavedPatches::pieces() const {
  return {reinterpret_cast<PatchPiece*>(words(patches_ * (row_words_ + 1), 0).data()), pieces_};
}

std::uint64_t SavedPatches::patch_with(std::uint64_t element) const {
  std::uint64_t low = 0;
  for (std::uint64_t high = patches_; high - low > 1;) {
    const std::uint64_t middle = low + ((high - low) / 2);
    (row(middle)[patch_row::offset] <= element ? low : high) = middle;
  }
  return low;
}

std::uint64_t SavedPatches::index_checksum() const {
  return xxh3(std::as_bytes(pieces()), xxh3(std::as_bytes(words(0, patches_ * (row_words_ + 1)))));
}

void SavedPatches::seal() {
  if (has_checksums) sealed_checksum_ = index_checksum();
}

void SavedPatches::verify_index() const {
  if (!has_checksums || index_checksum() == sealed_checksum_) return;
  fail(ErrorCode::damaged, "the table of its patches has changed since it was saved");
}

void SavedPatches::fail_damaged(std::uint64_t key) const {
  is_distrusted->store(true);
  fail(ErrorCode::damaged, "{} has changed since it was saved", spec_->patch_name(key));
}

void SavedPatches::verify(const PatchPiece& piece, std::span<const std::byte> bytes) const {
  if (has_checksums && block_checksum(bytes) != piece.checksum)
    fail_damaged(row(patch_with(piece.start / spec_->row_bytes))[patch_row::key]);
}

void SavedPatches::gather_borrowed(const PatchPiece& piece, std::span<std::byte> bytes) const {
  const std::size_t dimensions = spec_->patches.dimensions;
  const std::uint64_t* const place = &borrowed[piece.offset * (dimensions + 1)];
  const auto patch = row(piece.offset);
  gather({reinterpret_cast<std::byte*>(place[0]), &patch[patch_row::shape], place + 1, dimensions,
          spec_->row_bytes, piece.start - (patch[patch_row::offset] * spec_->row_bytes)},
         bytes);
}

void SavedPatches::read(std::uint64_t offset, std::span<std::byte> destination,
                        DeviceContext* gpu) const {
  if (destination.empty()) return;
  const std::uint64_t end_offset = offset + destination.size();
  auto piece = std::ranges::upper_bound(pieces(), offset, {}, &PatchPiece::start) - 1;
  const auto end =
      std::ranges::lower_bound(piece, pieces().end(), end_offset, {}, &PatchPiece::start);
  std::vector<std::byte> fetched;
  while (piece != end) {
    const auto run_end = borrowed.empty() ? end_of_run(piece, end) : piece + 1;
    const std::uint64_t run_offset = piece->offset;
    const bool is_in_reach = borrowed.empty() && slabs[piece->slab].buffer.space() == Space::host;
    if (!is_in_reach) {
      fetched.resize((run_end - 1)->offset + (run_end - 1)->bytes - run_offset);
      borrowed.empty() ? gpu->download(bytes_of(*piece).data(), fetched)
                       : gather_borrowed(*piece, fetched);
    }
    const std::byte* const run = is_in_reach ? bytes_of(*piece).data() : fetched.data();
    for (; piece != run_end; ++piece) {
      const std::span<const std::byte> bytes(run + (piece->offset - run_offset), piece->bytes);
      verify(*piece, bytes);
      const std::uint64_t from = std::max(offset, piece->start);
      const std::uint64_t to = std::min(end_offset, piece->start + piece->bytes);
      std::memcpy(&destination[from - offset], &bytes[from - piece->start], to - from);
    }
  }
}

}  // namespace belay::detail
