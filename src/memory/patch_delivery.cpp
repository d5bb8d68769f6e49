#include "memory/patch_delivery.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "base/float_env.hpp"
#include "memory/patch_jobs.hpp"

namespace belay::detail {

PatchDelivery::PatchDelivery(Spaces& spaces, SpecPtr spec, PatchSet* target,
                             const SavedPatches& saved, bool zeros, Filler filler,
                             bool is_taken_back)
    : spaces_(&spaces),
      spec_(std::move(spec)),
      saved_(saved),
      filler_(std::move(filler)),
      is_taken_back_(is_taken_back) {
  if (zeros) {
    saved_.slabs.clear();
    zeros_ = (spec_->has(on_device) ? spaces.gpu()->pinned_pool() : spaces.host_pool())
                 .acquire(block_bytes);
    spaces.zero({zeros_.data(), block_bytes}, Space::host);
  }
  if (!zeros && saved.borrowed && !saved.is_borrowed_on(space_of(*spec_))) {
    const Buffer data = spaces.host_pool().acquire(saved.bytes());
    saved.read(0, {data.data(), saved.bytes()}, spaces.open_gpu());
    saved_ = *saved.in_one_slab(spaces.host_pool().acquire(saved.index.capacity()), data);
  }
  for (Slab& slab : saved_.slabs) bring_within_reach(slab);
  if (is_taken_back) return;

  if (target == nullptr || !target->lister) {
    keeps_owned_ =
        filler_ && target != nullptr && target->owned.sorted() == saved_.copy_of_table().patches();
    for (std::uint64_t at = 0; at < saved_.size() && !keeps_owned_; ++at)
      owned_.add(spaces, *spec_, saved_.info(at));
  } else if (target->allocator) {
    wanted_.reserve(saved_.size());
    for (std::uint64_t at = 0; at < saved_.size(); ++at) wanted_.push_back(saved_.info(at));
  } else {
    require_saved_shapes(target->list(*spec_));
  }
}

// One kernel fills all patches on the GPU, from its own memory or from pinned memory.
void PatchDelivery::bring_within_reach(Slab& slab) const {
  if (!slab.buffer) return;
  const bool by_kernel = spec_->has(on_device);
  const Space space = slab.buffer.space();
  const bool is_pinned = slab.buffer.pool().kind() == BufferPool::Kind::pinned;
  if (is_pinned || by_kernel == (space == Space::device)) return;
  Buffer moved =
      (by_kernel ? spaces_->gpu()->pinned_pool() : spaces_->host_pool()).acquire(slab.bytes);
  spaces_->copy({{slab.buffer.data(), slab.bytes}, space}, moved.data(), Space::host);
  slab.buffer = std::move(moved);
}

void PatchDelivery::require_saved_shapes(const LivePatches& live) const {
  const auto fail_missing = [&](std::uint64_t at) {
    fail(ErrorCode::size_mismatch, "{} is to be restored on this rank, which lacks it",
         spec_->patch_name(saved_.info(at).key));
  };
  std::uint64_t at = 0;
  live.for_each_by_key([&](const LivePatch& patch) {
    if (at == saved_.size() || saved_.row(at)[patch_row::key] > patch.key) {
      fail(ErrorCode::size_mismatch, "this rank has {}{}, which is not to be restored on it",
           spec_->field ? "" : "a ", spec_->patch_name(patch.key));
    }
    if (saved_.row(at)[patch_row::key] < patch.key) fail_missing(at);
    if (!std::ranges::equal(saved_.row(at).subspan(patch_row::shape), patch.shape())) {
      fail(ErrorCode::size_mismatch, "{} was saved with the shape {}, but has {}",
           spec_->patch_name(patch.key), to_string(saved_.info(at).shape),
           to_string(Shape(patch.shape())));
    }
    ++at;
  });
  if (at < saved_.size()) fail_missing(at);
}

void PatchDelivery::allocate(PatchSet& set) {
  set.copies.clear();
  if (!set.lister) {
    if (!keeps_owned_) set.owned = std::move(owned_);
  } else if (set.allocator && !is_taken_back_) {
    call_application(set.allocator, wanted_);
  }
}

void PatchDelivery::fill(Entry& entry, PatchSet& set, Pass& pass) const {
  const LivePatches& live = set.list(*spec_);
  require_saved_shapes(live);
  if (set.lister) entry.prepare_access(live.first_address());
  if (filler_) return filler_(live);

  const PieceCutter cutter(*spec_);
  std::uint64_t pieces = 0;
  live.for_each_by_key([&](const LivePatch& patch) {
    patch.note = std::exchange(pieces, pieces + cutter.count(patch.elements));
  });
  DeviceContext* const gpu = spec_->has(on_device) ? spaces_->gpu().get() : nullptr;
  const PatchPiece* const first = saved_.pieces().data();
  const auto fill_patch = [&](const LivePatch& patch) {
    const PatchPiece* piece = first + patch.note;
    if (patch.elements == 0) return;
    if (saved_.borrowed && !zeros_) {
      const LivePatch& lent = saved_.borrowed->patches[piece->offset];
      if (lent.data == patch.data &&
          std::equal(lent.strides(), lent.strides() + lent.dimensions, patch.strides()))
        return;
    }
    cutter.for_each(patch.elements, [&](const PieceCut& cut) {
      const Space space = space_of(*spec_);
      PassJob job = zeros_ ? PassJob{.spec = spec_.get(),
                                     .source = {zeros_.data(), cut.bytes},
                                     .source_space = space,
                                     .destination_space = space,
                                     .gpu = gpu}
                           : saved_.reading(*piece++, gpu);
      aim_at(job, patch, cut);
      pass.add(job);
    });
  };
  live.for_each_by_address(fill_patch,
                           [&](const LivePatch& patch) { __builtin_prefetch(first + patch.note); });
}

void plan_patch_verification(Pass& pass, const ArraySpec& spec, const SavedPatches& saved,
                             DeviceContext* gpu) {
  if (!saved.has_checksums) return;
  for (const PatchPiece& piece : saved.pieces()) {
    PassJob job = saved.reading(piece, saved.space_of(piece) == Space::device ? gpu : nullptr);
    job.spec = &spec;
    job.expected = &piece.checksum;
    if (job.patch == nullptr) job.patch_offset = piece.start;
    pass.add(job);
  }
}

}  // namespace belay::detail
