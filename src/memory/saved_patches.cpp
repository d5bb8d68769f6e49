#include "memory/saved_patches.hpp"

#include <algorithm>
#include <cstring>
#include <ranges>

#include "base/fail.hpp"
#include "base/mix.hpp"
#include "memory/device_batch.hpp"
#include "memory/patch_jobs.hpp"

namespace belay::detail {
namespace {

constexpr std::size_t pieces_per_download = 4096;
constexpr std::uint64_t bytes_per_download = std::uint64_t{2} << 20;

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
  const std::span<const std::byte> all(index.data(), index_bytes(*spec_, patches_, pieces_));
  std::uint64_t checksum = 0;
  for (std::size_t at = 0; at < all.size(); at += block_bytes)
    checksum =
        mix(checksum + 1, block_checksum(all.subspan(at, std::min(block_bytes, all.size() - at))));
  return checksum;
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

PassJob SavedPatches::reading(const PatchPiece& piece, DeviceContext* gpu) const {
  if (!borrowed) {
    const Space space = gpu != nullptr ? Space::device : Space::host;
    return {.spec = spec_.get(),
            .source = bytes_of(piece),
            .source_space = space,
            .destination_space = space,
            .gpu = gpu};
  }
  const LivePatch& patch = borrowed->patches[piece.offset];
  const std::uint64_t offset =
      piece.start - (row(piece.offset)[patch_row::offset] * spec_->row_bytes);
  const std::uint64_t planes = spec_->field ? spec_->field->planes() : 1;
  return reading_patch(*spec_, patch,
                       {offset, piece.bytes, offset / (patch.elements / planes * spec_->row_bytes)},
                       nullptr, gpu);
}

std::shared_ptr<SavedPatches> SavedPatches::in_one_slab(Buffer new_index, Buffer data) const {
  verify_index();
  auto own = std::make_shared<SavedPatches>(*this);
  std::copy_n(index.data(), index_bytes(*spec_, patches_, pieces_), new_index.data());
  own->index = std::move(new_index);
  own->borrowed.reset();
  own->slabs = {{std::move(data), bytes()}};
  for (PatchPiece& piece : own->pieces())
    piece = {piece.start, piece.checksum, piece.start, 0, piece.bytes};
  own->seal();
  return own;
}

void SavedPatches::download(std::span<const PatchPiece> run, std::byte* pinned, DeviceContext& gpu,
                            DeviceStream stream) const {
  DeviceBatch batch;
  for (const PatchPiece& piece : run) {
    PassJob job = reading(piece, &gpu);
    job.destination = pinned + (piece.start - run.front().start);
    batch.add(job);
  }
  const std::unique_ptr<Event> done = gpu.device().make_event();
  const auto error = attempt([&] { batch.launch(gpu, stream, false); });
  done->record(stream);
  done->wait();
  if (error) throw Error(*error);
}

void SavedPatches::read(std::uint64_t offset, std::span<std::byte> destination,
                        DeviceContext* gpu) const {
  if (destination.empty()) return;
  const std::uint64_t end_offset = offset + destination.size();
  auto piece = std::ranges::upper_bound(pieces(), offset, {}, &PatchPiece::start) - 1;
  const auto end =
      std::ranges::lower_bound(piece, pieces().end(), end_offset, {}, &PatchPiece::start);
  std::vector<std::byte> gathered;
  const auto take = [&](const PatchPiece& taken, const std::byte* bytes) {
    verify(taken, {bytes, taken.bytes});
    const std::uint64_t from = std::max(offset, taken.start);
    const std::uint64_t to = std::min(end_offset, taken.start + taken.bytes);
    std::memcpy(&destination[from - offset], bytes + (from - taken.start), to - from);
  };
  while (piece != end) {
    if (space_of(*piece) == Space::device) {
      const auto run = first_download({piece, end});
      const Buffer pinned = gpu->pinned_pool().acquire(bytes_per_download + block_bytes);
      download(run, pinned.data(), *gpu, gpu->download_stream());
      for (const PatchPiece& fetched : run)
        take(fetched, pinned.data() + (fetched.start - run.front().start));
      piece += std::ssize(run);
      continue;
    }
    const PassJob job = reading(*piece, nullptr);
    if (job.gathers()) {
      gathered.resize(piece->bytes);
      gather(strided_bytes(job, *job.patch), gathered);
    }
    take(*piece++, job.gathers() ? gathered.data() : job.source.data());
  }
}

std::span<const PatchPiece> first_download(std::span<const PatchPiece> pieces) {
  const auto most = pieces.first(std::min(pieces.size(), pieces_per_download));
  return {most.begin(), std::ranges::lower_bound(most, most.front().start + bytes_per_download, {},
                                                 &PatchPiece::start)};
}

}  // namespace belay::detail
