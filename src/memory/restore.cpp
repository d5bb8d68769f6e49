#include "memory/restore.hpp"

#include "base/fail.hpp"

namespace belay::detail {
namespace {

// The buffer that the live array will get, or will be filled from.
Buffer plan_restore(Pass& pass, BufferPool& pool, const Snapshot& snapshot, std::size_t array,
                    const EntryPtr& target) {
  const ArraySpec& spec = *snapshot.manifest().arrays[array].spec;
  const Snapshot::Data& data = snapshot.data(array);
  if (!data.buffer) return {};
  const auto checksums = snapshot.checksums(array);
  PassJob job{.spec = &spec,
              .source = snapshot.bytes(array),
              .expected = checksums.empty() ? nullptr : checksums.data()};
  Buffer contents = data.buffer;
  if (!target || (target->is_owned() && target->owned.buffer != data.buffer)) {
    contents = pool.acquire(job.source.size() + spec.bytes_of(data.ghost_rows));
    job.destination = contents.data();
  }
  if (job.expected != nullptr || job.destination != nullptr) pass.add(job);
  return contents;
}

}  // namespace

StateChange prepare_rollback(Pass& pass, EntryTable& table, const Snapshot& snapshot) {
  StateChange change(table);
  std::vector<SpecPtr> specs;
  pass.clear();
  for (const auto& [spec, rows] : snapshot.manifest().arrays) {
    const std::size_t array = specs.size();
    specs.push_back(spec);
    if (is_kept(table, *spec)) continue;
    const EntryPtr target = change.target_for(*spec);
    OwnedRows contents{.buffer = {}, .rows = rows};
    if (!is_zeroed(target, *spec)) {
      contents.buffer = blaming(
          spec->name, [&] { return plan_restore(pass, table.pool(), snapshot, array, target); });
    }
    change.set(spec, std::move(contents), snapshot.data(array).ghost_rows);
  }
  change.remove_all_but(specs);

  for (const PassJob& job : pass.run()) {
    if (job.first_damaged_block == nowhere) continue;
    fail(ErrorCode::damaged, at_array(job.spec->name),
         "the block at byte {} has changed since it was saved",
         job.first_damaged_block * block_bytes);
  }
  return change;
}

}  // namespace belay::detail
