#include "memory/restore.hpp"

#include "base/fail.hpp"

namespace belay::detail {
namespace {

struct Verified {
  Buffer buffer;
  bool can_be_adopted = false;
};

// The buffer that the live array will get, or will be filled from.
Verified plan_restore(Pass& pass, BufferPool& host_pool, const Snapshot& snapshot,
                      std::size_t array, const EntryPtr& target) {
  const ArraySpec& spec = *snapshot.manifest().arrays[array].spec;
  const Snapshot::Data& data = snapshot.data(array);
  if (!data.buffer) return {};
  const auto checksums = snapshot.checksums(array);
  PassJob job{.spec = &spec,
              .source = snapshot.bytes(array),
              .expected = checksums.empty() ? nullptr : checksums.data(),
              .source_space = data.buffer.space(),
              .gpu = snapshot.needs_staging(array) ? snapshot.gpu() : nullptr};
  Verified verified{data.buffer, target && target->owned.buffer == data.buffer};
  const bool is_on_host =
      job.gpu == nullptr && space_of(target ? *target->spec : spec) == Space::host;
  if (is_on_host && !verified.can_be_adopted && (!target || target->is_owned())) {
    verified = {host_pool.acquire(job.source.size() + spec.bytes_of(data.ghost_rows)), true};
    job.destination = verified.buffer.data();
  }
  if (job.expected != nullptr || job.destination != nullptr) pass.add(job);
  return verified;
}

}  // namespace

StateChange prepare_rollback(Pass& pass, EntryTable& table, const Snapshot& snapshot,
                             bool as_restart) {
  StateChange change(table);
  std::vector<SpecPtr> specs;
  pass.clear();
  for (const auto& [spec, rows] : snapshot.manifest().arrays) {
    const std::size_t array = specs.size();
    specs.push_back(spec);
    if (!as_restart && is_kept(table, *spec)) continue;
    const EntryPtr target = change.target_for(*spec);
    const auto plan = [&] {
      return plan_restore(pass, table.spaces().host_pool(), snapshot, array, target);
    };
    Verified verified =
        !as_restart && is_zeroed(target, *spec) ? Verified{} : blaming(spec->name, plan);
    change.set(spec, {std::move(verified.buffer), rows}, snapshot.data(array).ghost_rows,
               verified.can_be_adopted);
  }
  change.remove_all_but(specs, as_restart);

  for (const PassJob& job : pass.run()) {
    if (job.first_damaged_block == nowhere) continue;
    fail(ErrorCode::damaged, at_array(job.spec->name),
         "the block at byte {} has changed since it was saved",
         job.first_damaged_block * block_bytes);
  }
  return change;
}

}  // namespace belay::detail
