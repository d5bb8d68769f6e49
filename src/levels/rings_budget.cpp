#include <algorithm>

#include "levels/rings.hpp"

namespace belay::detail {

bool Rings::compresses(const Snapshot& like) const {
  const auto slots = static_cast<std::uint64_t>(memory_options_.depth) + 1;
  // An eighth more, for the pool's rounding.
  return budget_.is_limited() && memory_options_.compression != Compression::none &&
         memory_options_.depth > 1 && like.total_bytes() / 8 * 9 > budget_.bytes() / slots;
}

void Rings::finish_compressing() {
  std::ignore = attempt([&] { compactor_.finish(host_.snapshots()); });
}

// A capture that raced the compactor for the last room would leave it none.
void Rings::prepare_capture() {
  if (!compactor_.is_started()) return;
  const std::uint64_t bytes = host_.snapshots().empty() ? 0 : host_.newest()->total_bytes();
  if (compactor_.is_done() || budget_.room() < (bytes / 8 * 9) + compactor_.room_for(bytes)) {
    finish_compressing();
  }
}

void Rings::admit(const Snapshot& draft) {
  if (!budget_.is_limited()) return;
  std::uint64_t bytes = 0;
  draft.for_each_buffer([&](const ArraySpec& spec, const Buffer& buffer, std::uint64_t saved) {
    const bool is_spilled = buffer.space() == Space::device && memory_options_.every != never;
    if (spec.has(keyed)) return;  // Shared slabs may hold more than the patches.
    if (is_spilled || (buffer.space() == Space::host && !buffer.is_borrowed()))
      bytes += BufferPool::rounded(saved);
  });
  for (std::size_t at = 0; const ArrayExtent& array : draft.manifest().arrays) {
    const SavedPatchesPtr& patches = draft.data(at++).patches;
    if (patches &&
        (array.spec->has(on_device) ? memory_options_.every != never : !patches->borrowed))
      bytes += array.bytes();
  }
  budget_.require_pair(bytes);
  if (!compresses(draft)) return;
  while (budget_.room() < compactor_.room_for(draft.total_bytes()) && relieve()) {
  }
}

// A buffer that was held by reference goes on counting when its last snapshot has gone.
bool Rings::release_live_buffers() {
  const std::uint64_t room = budget_.room();
  for (const auto& [name, entry] : table_->entries()) {
    if (entry->is_owned() && !entry->buffer().is_shared()) entry->owned().buffer.unseal();
  }
  return budget_.room() > room;
}

bool Rings::relieve() {
  if (release_live_buffers()) return true;
  if (!compactor_.is_started()) return evict_oldest();
  finish_compressing();
  return true;
}

bool Rings::evict_oldest() {
  if (host_.snapshots().size() < 2) return false;
  evicted_id_ = host_.snapshots().front()->info().id;
  host_.drop(evicted_id_);
  return true;
}

void Rings::evict_up_to(std::uint64_t id) {
  while (!host_.snapshots().empty() && host_.snapshots().front()->info().id <= id) {
    host_.drop(host_.snapshots().front()->info().id);
  }
  evicted_id_ = 0;
}

SnapshotPtr Rings::unpack(const Comm& comm, const SnapshotPtr& snapshot) {
  if (!budget_.is_limited()) return snapshot;
  finish_compressing();
  const Budget without_relief(budget_.spaces(), budget_.bytes());
  for (bool has_waited = false;; has_waited = true) {
    if (snapshot->is_packed()) release_live_buffers();
    SnapshotPtr whole = snapshot;
    const auto error = attempt([&] {
      comm.agree([&] {
        if (snapshot->is_packed()) whole = snapshot->unpacked(without_relief);
      });
    });
    if (!error) {
      if (whole != snapshot) host_.replace(whole);
      return whole;
    }
    whole.reset();
    const auto held = host_.snapshots();
    if (error->code() != ErrorCode::limit_exceeded || (has_waited && held.size() < 2)) {
      throw Error(*error);
    }
    if (!has_waited) {
      let_saves_finish_();
      continue;
    }
    // Newer ones first, since going back is about to abandon them.
    const auto next = std::ranges::find(held, snapshot) + 1;
    host_.drop((next < held.end() ? *next : held.front())->info().id);
  }
}

}  // namespace belay::detail
