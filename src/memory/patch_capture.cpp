#include "memory/patch_capture.hpp"

#include <algorithm>
#include <ranges>

#include "base/fail.hpp"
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

SavedPatchesPtr newest_sound_copy(const PatchSet& set) {
  for (auto held = set.copies.rbegin(); held != set.copies.rend(); ++held) {
    if (SavedPatchesPtr copy = held->lock()) {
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
  PatchPlanner(Pass& pass, Entry& entry)
      : pass_(&pass),
        spec_(*entry.spec),
        live_(entry.patches->list(spec_)),
        gpu_(entry.space() == Space::device ? entry.table->spaces().gpu().get() : nullptr),
        piece_bytes_(patch_piece_bytes(spec_)),
        audits_(entry.table->spaces().host_pool().kind() == BufferPool::Kind::write_protected) {
    bool has_versions = false;
    for (std::size_t at = 0; at < live_.size() && !has_versions; ++at) {
      has_versions = live_[at].version != 0;
    }
    if (has_versions) earlier_ = newest_sound_copy(*entry.patches);
    if (gpu_ != nullptr) require_device_memory();
    entry.peak_bytes = std::max(entry.peak_bytes, spec_.bytes_of(live_.elements()));
  }

  [[nodiscard]] bool checks_in_place() const {
    for (std::size_t at = 0; gpu_ != nullptr && at < live_.size(); ++at) {
      if (live_[at].is_strided) return false;
    }
    return true;
  }

  void plan_check() {
    for_each_piece([&](std::size_t at, std::uint64_t offset, std::uint64_t bytes,
                       const PatchPiece* unchanged) {
      if (unchanged != nullptr) return;
      PassJob job = reading_patch(spec_, live_[at], offset, bytes, nullptr, gpu_);
      job.check = true;
      pass_->add(job);
    });
  }

  std::shared_ptr<SavedPatches> plan_copy(SnapshotMemory& memory, bool checksums) {
    if (earlier_ && earlier_->has_checksums != checksums) earlier_.reset();
    std::vector<std::uint64_t> reused(earlier_ ? earlier_->slabs.size() : 0);
    std::uint64_t pieces = 0;
    for_each_piece(
        [&](std::size_t, std::uint64_t, std::uint64_t bytes, const PatchPiece* unchanged) {
          ++pieces;
          unplaced_ += padded_piece(bytes);
          if (unchanged != nullptr) reused[unchanged->slab] += padded_piece(bytes);
        });
    memory.budget().require_pair(gpu_ == nullptr ? unplaced_ : 0);
    copy_ = std::make_shared<SavedPatches>(
        spec_, live_.size(), pieces,
        memory.acquire(Space::host, SavedPatches::index_bytes(spec_, live_.size(), pieces)));
    copy_->has_checksums = checksums;
    const std::vector<std::uint32_t> slab_numbers = share_slabs(reused, memory);
    fill_table();

    PatchPiece* piece = copy_->pieces().data();
    std::uint64_t start = 0;
    for_each_piece([&](std::size_t at, std::uint64_t offset, std::uint64_t bytes,
                       const PatchPiece* unchanged) {
      if (unchanged != nullptr && slab_numbers[unchanged->slab] != not_shared) {
        *piece = *unchanged;
        piece->slab = slab_numbers[unchanged->slab];
        if (audits_) audit(live_[at], offset, *piece);
      } else {
        *piece = place(bytes, memory);
        PassJob job =
            reading_patch(spec_, live_[at], offset, bytes, copy_->bytes_of(*piece).data(), gpu_);
        job.check = spec_.options.checks.enabled;
        job.checksums = checksums ? &piece->checksum : nullptr;
        pass_->add(job);
      }
      (piece++)->start = std::exchange(start, start + bytes);
    });
    return copy_;
  }

 private:
  template <class Visit>
  void for_each_piece(Visit&& visit) const {
    EarlierPatches earlier(spec_, earlier_.get());
    for (std::size_t at = 0; at < live_.size(); ++at) {
      const std::uint64_t bytes = live_[at].elements * spec_.row_bytes;
      const PatchPiece* unchanged = earlier.find(live_[at]);
      for (std::uint64_t offset = 0; offset < bytes; offset += piece_bytes_) {
        visit(at, offset, std::min(piece_bytes_, bytes - offset), unchanged);
        if (unchanged != nullptr) ++unchanged;
      }
    }
  }

  // A kernel that followed a host pointer would take the GPU down. Asking about every patch would
  // cost more than copying it, so this catches only the likely mistake: that none is there.
  void require_device_memory() const {
    for (std::size_t at = 0; at < live_.size(); ++at) {
      if (live_[at].elements == 0) continue;
      if (gpu_->device().holds(live_[at].data)) return;
      fail(ErrorCode::invalid_argument,
           "it is flagged on_device, but patch {} is not plain memory of the registry's GPU",
           live_[at].key);
    }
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

  void fill_table() const {
    std::uint64_t elements = 0;
    for (std::size_t at = 0; at < live_.size(); ++at) {
      const LivePatch& patch = live_[at];
      const auto row = copy_->row(at);
      row[patch_row::key] = patch.key;
      row[patch_row::offset] = std::exchange(elements, elements + patch.elements);
      for (std::size_t dimension = 0; dimension < patch.dimensions; ++dimension) {
        row[patch_row::shape + dimension] = patch.extents[dimension];
      }
      copy_->versions()[at] = patch.version;
      copy_->key_hash =
          (copy_->key_hash ^ (copy_->key_hash >> 29U) ^ patch.key) * 0x9e3779b97f4a7c15 + 1;
    }
  }

  // Slabs of one size go round through the pool however much changes. The GPU's are larger,
  // because each is a call to allocate and to spill.
  PatchPiece place(std::uint64_t bytes, SnapshotMemory& memory) {
    const std::uint64_t padded = padded_piece(bytes);
    if (padded > slab_room_) {
      slab_room_ = std::min(unplaced_, std::uint64_t{gpu_ != nullptr ? 32U : 2U} << 20U);
      copy_->slabs.push_back({memory.acquire(space_of(spec_), slab_room_)});
    }
    slab_room_ -= padded;
    unplaced_ -= padded;
    Slab& slab = copy_->slabs.back();
    return {0, 0, std::exchange(slab.bytes, slab.bytes + padded),
            static_cast<std::uint32_t>(copy_->slabs.size() - 1), static_cast<std::uint32_t>(bytes)};
  }

  void audit(const LivePatch& patch, std::uint64_t offset, const PatchPiece& piece) const {
    if (!copy_->has_checksums || (gpu_ != nullptr && patch.is_strided)) return;
    PassJob job = reading_patch(spec_, patch, offset, piece.bytes, nullptr, gpu_);
    job.expected = &piece.checksum;
    pass_->add(job);
  }

  Pass* pass_;
  const ArraySpec& spec_;
  const LivePatches& live_;
  DeviceContext* gpu_;
  std::uint64_t piece_bytes_;
  bool audits_;
  SavedPatchesPtr earlier_;
  std::shared_ptr<SavedPatches> copy_;
  std::uint64_t unplaced_ = 0;
  std::uint64_t slab_room_ = 0;
};

}  // namespace

std::shared_ptr<SavedPatches> plan_patch_copy(Pass& pass, Entry& entry, SnapshotMemory& memory,
                                              bool checksums) {
  return PatchPlanner(pass, entry).plan_copy(memory, checksums);
}

void finish_patch_copy(Entry& entry, const std::shared_ptr<SavedPatches>& copy, bool is_good) {
  copy->seal();
  auto& copies = entry.patches->copies;
  std::erase_if(copies, [](const auto& held) { return held.expired(); });
  if (is_good) copies.emplace_back(copy);
}

SavedPatchesPtr plan_patch_check(Pass& pass, Entry& entry) {
  PatchPlanner planner(pass, entry);
  if (planner.checks_in_place()) {
    planner.plan_check();
    return nullptr;
  }
  const Budget unlimited(entry.table->spaces());
  SnapshotMemory memory(unlimited, UINT64_MAX);
  return planner.plan_copy(memory, true);
}

}  // namespace belay::detail
