#include "memory/ring.hpp"

#include <algorithm>

namespace belay::detail {
namespace {

std::uint64_t id_of(const SnapshotPtr& snapshot) { return snapshot->info().id; }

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
    snapshots_.reserve(std::min(depth_, (2 * snapshots_.size()) + 4));
  }
}

void Ring::recycle(SnapshotPtr snapshot) {
  // A slower level that is still reading it will let go of it later.
  if (!snapshot || snapshot.use_count() > 1) return;
  snapshot->clear();
  spare_ = std::move(snapshot);
}

void Ring::push(SnapshotPtr snapshot) {
  if (is_full()) drop(id_of(snapshots_.front()));
  snapshots_.push_back(std::move(snapshot));
}

void Ring::drop(std::uint64_t id) {
  const auto found = std::ranges::lower_bound(snapshots_, id, {}, id_of);
  if (found == snapshots_.end() || id_of(*found) != id) return;
  recycle(std::move(*found));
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
  const auto& arrays = sound.manifest().arrays;
  const auto restored_bytes = [](const ArrayExtent& array) {
    return array.spec->has(kept) || array.spec->has(zeroed) ? 0 : array.bytes();
  };
  const auto largest = std::ranges::max_element(arrays, {}, restored_bytes);
  if (largest == arrays.end() || restored_bytes(*largest) == 0) return false;

  const auto victim = static_cast<std::size_t>(largest - arrays.begin());
  const Space space = sound.data(victim).buffer.space();
  Buffer copy = spaces.pool(space).acquire(largest->bytes());
  copy.seal() = sound.data(victim).buffer.seal();
  spaces.copy({sound.bytes(victim), space}, copy.data(), space);
  std::byte* const place = copy.data() + (largest->bytes() / 2);
  std::byte byte{};
  spaces.copy({{place, 1}, space}, &byte, Space::host);
  byte ^= std::byte{0x10};
  spaces.copy({{&byte, 1}}, place, space);
  auto damaged = std::make_shared<Snapshot>(sound);
  damaged->replace_buffer(victim, std::move(copy));
  snapshots_.back() = std::move(damaged);
  return true;
}

}  // namespace belay::detail
