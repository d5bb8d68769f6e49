#include "belay/memory_report.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "base/fail.hpp"
#include "base/text.hpp"
#include "mallocplus/entry_table.hpp"

namespace belay {

MemoryReport Registry::memory_report() const {
  MemoryReport report{.pool = table_->spaces().host_pool().usage()};
  if (const detail::DeviceContext* gpu = table_->spaces().open_gpu()) {
    report.device_pool = gpu->device_pool().usage();
    report.pinned_pool = gpu->pinned_pool().usage();
  }
  for (const auto& [name, entry] : table_->entries(prefix_)) {
    if (entry->spec->is_stream) continue;
    if (detail::PatchSet* set = entry->patches()) {
      const std::uint64_t bytes = detail::blaming(
          name, [&spec = *entry->spec, set] { return spec.bytes_of(set->list(spec).elements()); });
      report.arrays.push_back({name, entry->spec->options.flags, !set->lister, bytes,
                               set->lister ? bytes : set->owned.capacity_bytes(),
                               std::max(bytes, entry->peak_bytes)});
      continue;
    }
    const std::uint64_t bytes = entry->bytes_with_ghosts(entry->rows(), entry->ghost_rows);
    report.arrays.push_back({name, entry->spec->options.flags, entry->is_owned(), bytes,
                             entry->is_owned() ? entry->owned().buffer.capacity() : bytes,
                             entry->peak_bytes});
  }
  return report;
}

std::string to_string(const MemoryReport& report) {
  using detail::format_bytes;
  std::size_t width = 5;
  for (const ArrayUsage& array : report.arrays) width = std::max(width, array.name.size());
  constexpr std::string_view row = "{:<{}}  {:<7}  {:<5}  {:>11}  {:>11}  {:>11}\n";
  std::string text = fmt::format(row, "array", width, "kind", "", "size", "capacity", "peak");
  for (const ArrayUsage& array : report.arrays) {
    text += fmt::format(row, array.name, width, array.flags.has(scratch) ? "scratch" : "restart",
                        array.owned ? "owned" : "bound", format_bytes(array.bytes),
                        format_bytes(array.capacity_bytes), format_bytes(array.peak_bytes));
  }
  const auto add_pool = [&](std::string_view name, const PoolUsage& pool) {
    text += fmt::format(
        "{}, with snapshots: {} used (peak {}), {} idle; peak in all {}; {} allocations\n", name,
        format_bytes(pool.used_bytes), format_bytes(pool.peak_used_bytes),
        format_bytes(pool.idle_bytes), format_bytes(pool.peak_bytes), pool.allocations);
  };
  add_pool("pool", report.pool);
  if (report.device_pool.allocations != 0) add_pool("device pool", report.device_pool);
  if (report.pinned_pool.allocations != 0) add_pool("pinned pool", report.pinned_pool);
  return text;
}

}  // namespace belay
