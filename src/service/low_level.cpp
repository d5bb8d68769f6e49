#include "belay/low_level.hpp"

#include <algorithm>

#include "memory/restore.hpp"
#include "service/engine.hpp"

namespace belay {

void read_from_snapshot(Service& service, std::uint64_t id, std::string_view array,
                        std::span<std::byte> destination) {
  using namespace detail;
  Engine& engine = Engine::of(service);
  SnapshotPtr snapshot = engine.rings().newest(id).snapshot;
  if (!snapshot || snapshot->info().id != id) {
    fail(ErrorCode::nothing_to_restore, "no snapshot in memory has id {}", id);
  }
  if (snapshot->is_packed()) snapshot = snapshot->unpacked(Budget(engine.table().spaces()));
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

  const auto at = static_cast<std::size_t>(found - arrays.begin());
  verify_saved_array(*snapshot, at);
  engine.table().spaces().copy({snapshot->bytes(at), snapshot->data(at).buffer.space()},
                               destination.data(),
                               is_on_device(destination.data()) ? Space::device : Space::host);
}

}  // namespace belay
