#include "belay/low_level.hpp"

#include <algorithm>

#include "memory/restore.hpp"
#include "service/engine.hpp"

namespace belay {

void read_from_snapshot(Service& service, std::uint64_t id, std::string_view array,
                        std::span<std::byte> destination) {
  using namespace detail;
  Engine& engine = Engine::of(service);
  const SnapshotPtr snapshot = engine.levels.rings().newest(id).snapshot;
  if (!snapshot || snapshot->info().id != id) {
    fail(ErrorCode::nothing_to_restore, "no snapshot in memory has id {}", id);
  }
  const auto& arrays = snapshot->manifest().arrays;
  const auto found = std::ranges::lower_bound(
      arrays, array, {}, [](const ArrayExtent& held) { return std::string_view(held.spec->name); });
  if (found == arrays.end() || found->spec->name != array) {
    fail(ErrorCode::unknown_name, at_array(array), "the snapshot does not hold it");
  }
  if (found->spec->patches.dimensions != 0) {
    fail(ErrorCode::type_mismatch, at_array(array), "it holds patches, and is not an array");
  }
  if (found->bytes() != destination.size()) {
    fail(ErrorCode::size_mismatch, at_array(array), "it has {} bytes, not {}", found->bytes(),
         destination.size());
  }
  if (destination.empty()) return;

  Spaces& spaces = engine.job.table->spaces();
  const Snapshot one = snapshot->unpacked_array(found - arrays.begin(), Budget(spaces));
  verify_saved_array(one, 0);
  spaces.copy({one.bytes(0), one.data(0).buffer.space()}, destination.data(),
              is_on_device(destination.data()) ? Space::device : Space::host);
}

void cancel_snapshot(Service& service) {
  detail::Engine::of(service).enter(&detail::Engine::cancel_snapshot);
}

bool report_progress(Service& service) {
  detail::Heartbeat& heartbeat = *detail::Engine::of(service).job.heartbeat;
  heartbeat.update([](detail::Standing& now) { ++now.calls; });
  return heartbeat.has_stop_request();
}

void hold_stop(Service& service, bool holds) {
  detail::Engine::of(service).job.heartbeat->update(
      [holds](detail::Standing& now) { now.heeds_stops = holds; });
}

int add_node_store(Service& service, const NodeOptions& options) {
  return detail::Engine::of(service).enter(&detail::Engine::add_node_store, options);
}

void select_node_store(Service& service, int number) {
  detail::Engine::of(service).enter(&detail::Engine::select_node_store, number);
}

int selected_node_store(const Service& service) {
  return detail::Engine::of(service).levels.selected_node_store();
}

}  // namespace belay
