#include "levels/rings.hpp"

#include <algorithm>

namespace belay::detail {

Rings::Rings(const Options& options, std::uint64_t budget, EntryTable& table,
             std::function<void()> let_saves_finish)
    : device_options_(options.device),
      memory_options_(options.memory),
      table_(&table),
      let_saves_finish_(std::move(let_saves_finish)),
      device_(options.device.depth),
      host_(options.memory.depth),
      budget_(table.spaces(), budget, [this] { return relieve(); }),
      compactor_(options.memory.compression) {}

Rings::Held Rings::newest(std::uint64_t highest_id) const {
  Held device{device_.newest(highest_id), Level::device};
  Held host{host_.newest(highest_id), Level::memory};
  return device.id() >= host.id() ? device : host;
}

std::vector<SnapshotCopy> Rings::list() const {
  std::vector<SnapshotCopy> copies;
  for (const SnapshotPtr& held : device_.snapshots())
    copies.push_back({held->info(), Level::device});
  for (const SnapshotPtr& held : host_.snapshots()) copies.push_back({held->info(), Level::memory});
  std::ranges::stable_sort(copies, std::greater{}, &SnapshotCopy::id);
  return copies;
}

SnapshotPtr Rings::blank() {
  device_.make_room();
  host_.make_room();
  for (Ring* ring : {&device_, &host_}) {
    if (SnapshotPtr spare = ring->take_spare()) return spare;
  }
  auto made = std::make_shared<Snapshot>();
  std::erase_if(made_, [](const auto& weak) { return weak.expired(); });
  if (device_options_.budget != 0) made_.push_back(made);
  return made;
}

void Rings::recycle(SnapshotPtr snapshot) { host_.recycle(std::move(snapshot)); }

bool Rings::takes_more(Level level) const {
  const Ring& ring = level == Level::device ? device_ : host_;
  return pinned_id_ == 0 || !ring.is_full() || ring.newest()->info().id > pinned_id_;
}

void Rings::drop_unpinned(Ring& ring) {
  if (pinned_id_ == 0 || ring.snapshots().empty()) return;
  if (const std::uint64_t id = ring.snapshots().back()->info().id; id > pinned_id_) ring.drop(id);
}

void Rings::put(Level level, SnapshotPtr snapshot) {
  Ring& ring = at(level);
  const bool is_host = level == Level::memory;
  const bool is_tight =
      ring.is_full() || (is_host && (budget_.is_limited() || memory_options_.thinning));
  if (is_tight) drop_unpinned(ring);
  ring.push(std::move(snapshot), is_host && memory_options_.thinning && pinned_id_ == 0);

  const auto held = host_.snapshots();
  if (!is_host || compactor_.is_started() || !compresses(*held.back())) return;
  // Without a thread, the snapshots only take more room.
  if (attempt([&] { compactor_.start(held.first(held.size() - 1), budget_); })) compactor_.cancel();
}

void Rings::drop_after(Level level, std::uint64_t id) {
  if (spilling_id() > id) spill_.reset();
  compactor_.cancel();
  drop_groups();
  at(level).drop_after(id);
}

std::uint64_t Rings::device_room() {
  if (device_options_.depth == 0) return 0;
  if (device_options_.budget == 0) return UINT64_MAX;
  std::uint64_t held = 0;
  for (const auto& weak : made_) {
    if (const SnapshotPtr snapshot = weak.lock()) held += snapshot->device_bytes();
  }
  return device_options_.budget - std::min(held, device_options_.budget);
}

std::int64_t Rings::affordable_depth(const Snapshot& snapshot) const {
  const std::uint64_t bytes = device_options_.budget == 0 ? 0 : snapshot.device_bytes();
  if (bytes == 0) return device_options_.depth;
  const auto slots = static_cast<std::int64_t>(device_options_.budget / bytes);
  return std::clamp<std::int64_t>(slots - 1, 1, device_options_.depth);
}

void Rings::fit_device_ring(std::int64_t depth) { device_.set_depth(depth); }

void Rings::free_device_slot() {
  if (!device_.snapshots().empty()) device_.drop(device_.snapshots().front()->info().id);
}

std::uint64_t Rings::spilling_id() const { return spill_ ? spill_->source()->info().id : 0; }

void Rings::start_spill(SnapshotPtr snapshot) {
  const auto blank_with_room = [this] {
    prepare_capture();
    return blank();
  };
  // With the snapshot on the device too, nothing waits for its copy.
  const bool is_paced = device_.newest() == snapshot;
  spill_.emplace(std::move(snapshot), blank_with_room, budget_, is_paced);
}

std::optional<Error> Rings::finish_spill(const Comm& comm) {
  if (!spill_) return std::nullopt;
  evict_up_to(comm.max(static_cast<std::int64_t>(evicted_id_)));
  SnapshotPtr source = spill_->source();
  const std::int64_t step = source->info().step;
  SnapshotPtr on_host;
  const auto error = comm.vote({}, attempt([&] { on_host = spill_->finish(); }));
  spill_.reset();
  device_.recycle(std::move(source));
  if (!error) {
    put(Level::memory, std::move(on_host));
    return std::nullopt;
  }
  return reworded(*error, "step {} was not copied to the host: {}", step, error->cause());
}

}  // namespace belay::detail
