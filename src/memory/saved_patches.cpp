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

SavedPatches::SavedPatches(const ArraySpec& spec, std::uint64_t patches, std::uint64_t pieces,
                           Buffer index_buffer)
    : index(std::move(index_buffer)),
      element_bytes_(spec.row_bytes),
      row_words_(patch_row_words(spec)),
      patches_(patches),
      pieces_(pieces) {}

std::shared_ptr<SavedPatches> SavedPatches::from_table(const ArraySpec& spec, BufferPool& pool,
                                                       std::span<const std::uint64_t> table,
                                                       Buffer data) {
  const std::size_t row_words = patch_row_words(spec);
  const std::uint64_t piece_bytes = patch_piece_bytes(spec);
  const std::uint64_t count = table.size() / row_words;
  const auto row_at = [&](std::uint64_t at) { return table.subspan(at * row_words, row_words); };
  std::vector<KeyedPlace> order(count);
  std::vector<std::uint64_t> offsets(count + 1);
  std::uint64_t piece_count = 0;
  for (std::uint64_t at = 0; at < count; ++at) {
    const std::uint64_t bytes = spec.bytes_of(elements_in(row_at(at)));
    order[at] = {row_at(at)[patch_row::key], at};
    offsets[at + 1] = offsets[at] + bytes;
    piece_count += patch_piece_count(bytes, piece_bytes);
  }
  std::vector<KeyedPlace> spare;
  sort_by_key(order, spare);
  if (const auto twice = std::ranges::adjacent_find(order, {}, &KeyedPlace::key);
      twice != order.end()) {
    fail(ErrorCode::duplicate_name, "two ranks saved a patch with the key {}", twice->key);
  }

  auto saved = std::make_shared<SavedPatches>(spec, count, piece_count,
                                              pool.acquire(index_bytes(spec, count, piece_count)));
  saved->slabs.push_back({std::move(data), offsets.back()});
  auto piece = saved->pieces().begin();
  std::uint64_t start = 0;
  for (std::uint64_t at = 0; at < count; ++at) {
    const std::uint64_t place = order[at].place;
    std::ranges::copy(row_at(place), saved->row(at).begin());
    saved->row(at)[patch_row::offset] = start / spec.row_bytes;
    saved->versions()[at] = 0;
    for (auto offset = offsets[place]; offset < offsets[place + 1]; offset += piece_bytes) {
      const std::uint64_t bytes = std::min(piece_bytes, offsets[place + 1] - offset);
      *piece++ = {start, 0, offset, 0, static_cast<std::uint32_t>(bytes)};
      start += bytes;
    }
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
  fail(ErrorCode::damaged, "patch {} has changed since it was saved", key);
}

void SavedPatches::read(std::uint64_t offset, std::span<std::byte> destination,
                        DeviceContext* gpu) const {
  if (destination.empty()) return;
  const std::uint64_t end_offset = offset + destination.size();
  auto piece = std::ranges::upper_bound(pieces(), offset, {}, &PatchPiece::start) - 1;
  const auto end =
      std::ranges::lower_bound(piece, pieces().end(), end_offset, {}, &PatchPiece::start);
  std::vector<std::byte> downloaded;
  while (piece != end) {
    const auto run_end = end_of_run(piece, end);
    const std::uint64_t run_offset = piece->offset;
    const std::byte* run = bytes_of(*piece).data();
    if (slabs[piece->slab].buffer.space() == Space::device) {
      downloaded.resize((run_end - 1)->offset + (run_end - 1)->bytes - run_offset);
      gpu->download(run, downloaded);
      run = downloaded.data();
    }
    for (; piece != run_end; ++piece) {
      const std::span<const std::byte> bytes(run + (piece->offset - run_offset), piece->bytes);
      if (has_checksums && block_checksum(bytes) != piece->checksum) {
        fail_damaged(row(patch_with(piece->start / element_bytes_))[patch_row::key]);
      }
      const std::uint64_t from = std::max(offset, piece->start);
      const std::uint64_t to = std::min(end_offset, piece->start + piece->bytes);
      std::memcpy(&destination[from - offset], &bytes[from - piece->start], to - from);
    }
  }
}

}  // namespace belay::detail
