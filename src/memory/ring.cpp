#include "memory/ring.hpp"

#include <algorithm>
#include <bit>

namespace belay::detail {
namespace {

std::uint64_t id_of(const SnapshotPtr& snapshot) { return snapshot->info().id; }

// Not every byte of a slab belongs to a patch.
std::uint64_t saved_byte_in(const Snapshot& snapshot, const Buffer& buffer, std::uint64_t bytes) {
  for (std::size_t array = 0; array < snapshot.manifest().arrays.size(); ++array) {
    const SavedPatchesPtr& patches = snapshot.data(array).patches;
    if (!patches) continue;
    for (const PatchPiece& piece : patches->pieces()) {
      if (patches->slabs[piece.slab].buffer == buffer) return piece.offset;
    }
  }
  return bytes / 2;
}

}  // namespace

SnapshotPtr Ring::newest(std::uint64_t highest_id) const {
  const auto after = std::ranges::upper_bound(snapshots_, highest_id, {}, id_of);
  return after == snapshots_.begin() ? nullptr : *(after - 1);
}

void Ring::set_depth(std::size_t depth) {
  depth_ = depth;
  while (snapshots_.size() > depth_) drop(id_of(snapshots_.front()));
}

void Ring::make_room() {
  if (!is_full() && snapshots_.size() == snapshots_.capacity()) {
    const std::size_t room = std::min(depth_, (2 * snapshots_.size()) + 4);
    ordinals_.reserve(room);
    snapshots_.reserve(room);
  }
}

void Ring::recycle(SnapshotPtr snapshot) {
  // A slower level that is still reading it will let go of it later.
  if (!snapshot || snapshot.use_count() > 1) return;
  snapshot->clear();
  spare_ = std::move(snapshot);
}

// As the discs in the Towers of Hanoi: every 2nd snapshot replaces the last such, and so does every
// 4th of the rest, every 8th, and so on.
void Ring::push(SnapshotPtr snapshot, bool thins) {
  const std::uint64_t ordinal = next_ordinal();
  const auto tier_of = [&](std::uint64_t number) {
    return std::min<std::size_t>(std::countr_zero(number), depth_ - 1);
  };
  for (std::size_t at = thins ? snapshots_.size() : 0; at-- > 0;) {
    if (tier_of(ordinals_[at]) == tier_of(ordinal)) drop(id_of(snapshots_[at]));
  }
  if (is_full()) drop(id_of(snapshots_.front()));
  snapshots_.push_back(std::move(snapshot));
  ordinals_.push_back(ordinal);
}

void Ring::replace(SnapshotPtr snapshot) {
  const auto found = std::ranges::find(snapshots_, id_of(snapshot), id_of);
  if (found != snapshots_.end()) *found = std::move(snapshot);
}

void Ring::drop(std::uint64_t id) {
  const auto found = std::ranges::lower_bound(snapshots_, id, {}, id_of);
  if (found == snapshots_.end() || id_of(*found) != id) return;
  recycle(std::move(*found));
  ordinals_.erase(ordinals_.begin() + (found - snapshots_.begin()));
  snapshots_.erase(found);
}

void Ring::drop_after(std::uint64_t id) {
  while (!snapshots_.empty() && id_of(snapshots_.back()) > id) drop(id_of(snapshots_.back()));
}

// The ring gets a damaged copy, because the live state, older snapshots or a write in the
// background may share the original.
bool Ring::damage_newest(Spaces& spaces) {
  if (snapshots_.empty()) return false;
  const Snapshot& sound = *snapshots_.back();
  Buffer victim;
  std::uint64_t most = 0;
  sound.for_each_buffer([&](const ArraySpec& spec, const Buffer& buffer, std::uint64_t bytes) {
    if (!buffer || bytes <= most || spec.has(kept) || spec.has(zeroed)) return;
    victim = buffer;
    most = bytes;
  });
  if (!victim) return false;

  const Space space = victim.space();
  const Buffer copy = (victim.is_borrowed() ? spaces.pool(space) : victim.pool()).acquire(most);
  copy.seal() = victim.seal();
  spaces.copy({{victim.data(), most}, space}, copy.data(), space);
  std::byte* const place = copy.data() + saved_byte_in(sound, victim, most);
  std::byte byte{};
  spaces.copy({{place, 1}, space}, &byte, Space::host);
  byte ^= std::byte{0x10};
  spaces.copy({{&byte, 1}}, place, space);
  auto damaged = std::make_shared<Snapshot>(sound);
  damaged->replace_buffers([&](const ArraySpec&, const Buffer& buffer, std::uint64_t) {
    return buffer == victim ? copy : buffer;
  });
  snapshots_.back() = std::move(damaged);
  return true;
}

}  // namespace belay::detail
