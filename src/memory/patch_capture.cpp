#include "memory/patch_capture.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/mix.hpp"
#include "mallocplus/entry_table.hpp"
#include "memory/patch_jobs.hpp"

namespace belay::detail {
namespace {

constexpr std::uint32_t not_shared = UINT32_MAX;

// Streaming stores want whole cache lines, but tiny pieces should not pay for them.
std::uint64_t padded_piece(std::uint64_t bytes) {
  const std::uint64_t unit = bytes >= 1024 ? 64 : 16;
  return (bytes + unit - 1) & ~(unit - 1);
}

// The registry's own versions only rise, so they outlast the restore of other names.
void forget_copies_before_restore(PatchSet& set, std::uint64_t restores) {
  if (std::exchange(set.restores_before_copies, restores) != restores && set.lister)
    set.copies.clear();
}

SavedPatchesPtr newest_sound_copy(const PatchSet& set) {
  for (std::size_t left = set.copies.size(); left > 0; --left) {
    if (SavedPatchesPtr copy = set.copies[left - 1].lock()) {
      const bool is_sound = !copy->is_distrusted->load() && !attempt([&] { copy->verify_index(); });
      return is_sound ? copy : nullptr;
    }
  }
  return nullptr;
}

/// Walks an earlier copy beside the live patches.
class EarlierPatches {
 public:
  EarlierPatches(const ArraySpec& spec, const SavedPatches* copy)
      : copy_(copy), element_bytes_(spec.row_bytes) {}

  /// Its first piece, if the copy has this patch unchanged. Keys must rise from call to call.
  const PatchPiece* find(const LivePatch& patch) {
    if (copy_ == nullptr || patch.version == 0 || patch.elements == 0) return nullptr;
    while (patch_ < copy_->size() && copy_->row(patch_)[patch_row::key] < patch.key) ++patch_;
    if (patch_ == copy_->size()) return nullptr;
    const auto row = copy_->row(patch_);
    if (row[patch_row::key] != patch.key || copy_->versions()[patch_] != patch.version ||
        !std::ranges::equal(row.subspan(patch_row::shape), patch.shape())) {
      return nullptr;
    }
    while (copy_->pieces()[piece_].start < row[patch_row::offset] * element_bytes_) ++piece_;
    return &copy_->pieces()[piece_];
  }

 private:
  const SavedPatches* copy_;
  std::uint64_t element_bytes_;
  std::uint64_t patch_ = 0;
  std::uint64_t piece_ = 0;
};

class PatchPlanner {
 public:
  PatchPlanner(Pass& pass, Entry& entry, DeclaredSums* sums)
      : pass_(&pass),
        shared_spec_(entry.spec),
        spec_(*entry.spec),
        live_(entry.patches()->list(spec_)),

        gpu_(entry.space() == Space::device ? entry.table->spaces().gpu().get() : nullptr),
        cutter_(spec_),
        summands_(sums != nullptr ? sums->prepare(entry) : nullptr),
        audits_(entry.table->spaces().host_pool().kind() == BufferPool::Kind::write_protected) {
    forget_copies_before_restore(*entry.patches(), entry.table->restores);
    if (live_.has_versions()) earlier_ = newest_sound_copy(*entry.patches());
    // Asking about every patch would cost more than copying it, so this catches the likely mistake.
    if (entry.patches()->lister) entry.prepare_access(live_.first_address());
    entry.peak_bytes = std::max(entry.peak_bytes, spec_.bytes_of(live_.elements()));
  }

  void plan_check() {
    if (has_kept_jobs(false, false)) return;
    if (earlier_) {
      EarlierPatches earlier(spec_, earlier_.get());
      live_.for_each_by_key(
          [&](const LivePatch& patch) { patch.note = earlier.find(patch) != nullptr ? 1 : 0; });
    }
    const auto check = [&](const LivePatch& patch) {
      const bool is_unchanged = earlier_ && patch.note != 0;
      if (is_unchanged && summands_ == nullptr) return;
      cutter_.for_each(patch.elements,
                       [&](const PieceCut& cut) { read(patch, cut, nullptr, nullptr); });
    };
    live_.for_each_by_address(check, [](const LivePatch&) {});
    keep_jobs();
  }

  std::shared_ptr<SavedPatches> plan_copy(SnapshotMemory& memory, const CaptureOptions& options) {
    const bool checksums = options.checksums;
    const bool borrows = options.borrows;
    if (earlier_ && (borrows || earlier_->has_checksums != checksums)) earlier_.reset();
    memory.budget().require_pair(gpu_ == nullptr && !borrows ? spec_.bytes_of(live_.elements())
                                                             : 0);
    const bool repeats = !borrows && has_kept_jobs(true, checksums);
    const std::uint64_t count = repeats ? kept_->pieces : count_pieces();
    copy_ = std::make_shared<SavedPatches>(
        shared_spec_, live_.size(), count,
        memory.acquire(Space::host, SavedPatches::index_bytes(spec_, live_.size(), count)));
    copy_->has_checksums = checksums;
    if (repeats) {
      repeat_copy(memory);
      return copy_;
    }

    const std::vector<std::uint32_t> slab_numbers = share_slabs(fill_index(), memory);
    if (borrows) note_addresses();
    PatchPiece* const pieces = copy_->pieces().data();
    const auto copy = [&](const LivePatch& patch) {
      PatchPiece* next = pieces + patch.note;
      cutter_.for_each(patch.elements, [&](const PieceCut& cut) {
        PatchPiece& piece = *next++;
        if (earlier_ && piece.slab != not_shared && slab_numbers[piece.slab] != not_shared) {
          piece.slab = slab_numbers[piece.slab];
          if (audits_) audit(patch, cut, piece);
          if (summands_ != nullptr) read(patch, cut, nullptr, nullptr);
          return;
        }
        read(patch, cut, borrows ? nullptr : place_piece(piece, cut.bytes, memory),
             checksums ? &piece.checksum : nullptr);
      });
    };
    live_.for_each_by_address(
        copy, [&](const LivePatch& patch) { __builtin_prefetch(pieces + patch.note, 1); });
    keep_jobs();
    return copy_;
  }

 private:
  void read(const LivePatch& patch, const PieceCut& cut, std::byte* copy,
            std::uint64_t* checksum) const {
    PassJob job = reading_patch(spec_, patch, cut, copy, gpu_);
    job.check = std::ranges::any_of(spec_.checks_of(cut.plane), &Checks::enabled);
    job.checksums = checksum;
    job.summands = summands_;
    if (!job.check && copy == nullptr && checksum == nullptr && summands_ == nullptr) return;
    if (kept_ == nullptr) return pass_->add(job);
    copy == nullptr ? kept_->batch.add(job)
                    : kept_->batch.add(job, static_cast<std::uint32_t>(copy_->slabs.size()),
                                       copy_->slabs.back().buffer.data());
  }

  [[nodiscard]] std::uint64_t count_pieces() const {
    std::uint64_t count = 0;
    for (const LivePatch& patch : live_.listed()) count += cutter_.count(patch.elements);
    return count;
  }

  // On a GPU, planning would take longer than the kernel. Versions and weights change the jobs.
  bool has_kept_jobs(bool copies, bool checksums) {
    const std::size_t summands = summands_ != nullptr ? summands_->size() : 0;
    if (gpu_ == nullptr || live_.has_versions() ||
        (summands != 0 && std::ranges::any_of(*summands_, &Summand::weights_spec)))
      return false;
    pass_->device().wait_for(*gpu_);
    kept_ = &pass_->device().kept_batch(
        {live_.arrangement(), shared_spec_, copies, checksums, summands});
    if (kept_->is_complete) pass_->device().add(kept_->batch);
    return kept_->is_complete;
  }

  void keep_jobs() {
    if (kept_ == nullptr) return;
    if (copy_) {
      kept_->pieces = copy_->pieces().size();
      kept_->key_hash = copy_->key_hash;
      kept_->index.assign(
          copy_->index.data(),
          copy_->index.data() + SavedPatches::index_bytes(spec_, live_.size(), kept_->pieces));
      kept_->index_address = reinterpret_cast<std::uintptr_t>(copy_->index.data());
      kept_->slab_bytes.clear();
      for (const Slab& slab : copy_->slabs) kept_->slab_bytes.push_back(slab.bytes);
    }
    kept_->is_complete = true;
    pass_->device().add(kept_->batch);
  }

  void repeat_copy(SnapshotMemory& memory) {
    std::ranges::copy(kept_->index, copy_->index.data());
    copy_->key_hash = kept_->key_hash;
    kept_->batch.shift_checksums(reinterpret_cast<std::uintptr_t>(copy_->index.data()) -
                                 kept_->index_address);
    for (const std::uint64_t bytes : kept_->slab_bytes) {
      copy_->slabs.push_back({memory.acquire(Space::device, bytes), bytes});
      kept_->batch.move_slab(static_cast<std::uint32_t>(copy_->slabs.size()),
                             copy_->slabs.back().buffer.data());
    }
  }

  void note_addresses() const {
    copy_->borrowed = live_.places();
    for (std::uint64_t number = 0; const LivePatch& patch : copy_->borrowed->patches) {
      for (PatchPiece& piece : copy_->pieces().subspan(patch.note, cutter_.count(patch.elements)))
        piece.offset = number;
      ++number;
    }
  }

  // Notes each patch's first piece. Unchanged pieces name the earlier copy's slabs for now. Returns
  // their bytes in each of those.
  std::vector<std::uint64_t> fill_index() {
    std::vector<std::uint64_t> reused(earlier_ ? earlier_->slabs.size() : 0);
    EarlierPatches earlier(spec_, earlier_.get());
    std::uint64_t* row = copy_->table().data();
    std::uint64_t* version = copy_->versions().data();
    PatchPiece* const pieces = copy_->pieces().data();
    std::uint64_t piece = 0;
    std::uint64_t elements = 0;
    std::uint64_t key_hash = 0;
    live_.for_each_by_key([&](const LivePatch& patch) {
      *row++ = patch.key;
      *row++ = elements;
      for (const std::uint64_t extent : patch.shape()) *row++ = extent;
      *version++ = patch.version;
      key_hash = mix(key_hash, patch.key) + 1;
      for (const std::uint64_t extent : patch.shape().first(spec_.field ? patch.dimensions : 0))
        key_hash = mix(key_hash, extent);
      patch.note = piece;
      const PatchPiece* unchanged = earlier.find(patch);
      cutter_.for_each(patch.elements, [&](const PieceCut& cut) {
        const std::uint64_t bytes = cut.bytes;
        unplaced_ += padded_piece(bytes);
        if (unchanged != nullptr) reused[unchanged->slab] += padded_piece(bytes);
        pieces[piece] = unchanged != nullptr
                            ? *unchanged++
                            : PatchPiece{0, 0, 0, not_shared, static_cast<std::uint32_t>(bytes)};
        pieces[piece++].start = (elements * spec_.row_bytes) + cut.offset;
      });
      elements += patch.elements;
    });
    copy_->key_hash = key_hash;
    return reused;
  }

  // A slab that is mostly out of date is let go, so that sharing at most doubles a snapshot.
  std::vector<std::uint32_t> share_slabs(std::span<const std::uint64_t> reused,
                                         SnapshotMemory& memory) {
    std::vector<std::uint32_t> numbers(reused.size(), not_shared);
    for (std::size_t at = 0; at < reused.size(); ++at) {
      const Slab& slab = earlier_->slabs[at];
      if (!slab.buffer || 2 * reused[at] < slab.bytes || slab.buffer.space() != space_of(spec_) ||
          !memory.hold(slab.buffer, slab.bytes)) {
        continue;
      }
      numbers[at] = static_cast<std::uint32_t>(copy_->slabs.size());
      copy_->slabs.push_back(slab);
      copy_->is_distrusted = earlier_->is_distrusted;
      unplaced_ -= reused[at];
    }
    return numbers;
  }

  // Slabs of one size go round through the pool however much changes. The GPU's are larger,
  // because each is a call to allocate and to spill.
  std::byte* place_piece(PatchPiece& piece, std::uint64_t bytes, SnapshotMemory& memory) {
    const std::uint64_t padded = padded_piece(bytes);
    if (padded > slab_room_) {
      slab_room_ = std::min(unplaced_, std::uint64_t{gpu_ != nullptr ? 32U : 2U} << 20U);
      copy_->slabs.push_back({memory.acquire(space_of(spec_), slab_room_)});
    }
    slab_room_ -= padded;
    unplaced_ -= padded;
    Slab& slab = copy_->slabs.back();
    piece.slab = static_cast<std::uint32_t>(copy_->slabs.size() - 1);
    piece.offset = slab.bytes;
    return slab.buffer.data() + std::exchange(slab.bytes, slab.bytes + padded);
  }

  void audit(const LivePatch& patch, const PieceCut& cut, const PatchPiece& piece) const {
    if (!copy_->has_checksums) return;
    PassJob job = reading_patch(spec_, patch, cut, nullptr, gpu_);
    job.expected = &piece.checksum;
    pass_->add(job);
  }

  Pass* pass_;
  const SpecPtr& shared_spec_;
  const ArraySpec& spec_;
  const LivePatches& live_;

  DeviceContext* gpu_;
  PieceCutter cutter_;
  const std::vector<Summand>* summands_;
  bool audits_;
  SavedPatchesPtr earlier_;
  KeptBatch* kept_ = nullptr;
  std::shared_ptr<SavedPatches> copy_;
  std::uint64_t unplaced_ = 0;
  std::uint64_t slab_room_ = 0;
};

}  // namespace

std::shared_ptr<SavedPatches> plan_patch_copy(Pass& pass, Entry& entry, SnapshotMemory& memory,
                                              const CaptureOptions& options) {
  return PatchPlanner(pass, entry, options.sums).plan_copy(memory, options);
}

void finish_patch_copy(Entry& entry, const std::shared_ptr<SavedPatches>& copy, bool is_good) {
  copy->seal();
  auto& copies = entry.patches()->copies;
  std::erase_if(copies, [](const auto& held) { return held.expired(); });
  if (is_good && !copy->borrowed) copies.emplace_back(copy);
}

void plan_patch_check(Pass& pass, Entry& entry, DeclaredSums* sums) {
  PatchPlanner(pass, entry, sums).plan_check();
}

}  // namespace belay::detail
