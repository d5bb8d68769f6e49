#include "memory/restore.hpp"

#include <algorithm>

#include "base/fail.hpp"

namespace belay::detail {
namespace {

struct Verified {
  Buffer buffer;
  bool can_be_adopted = false;
};

PassJob verifying(const Snapshot& snapshot, std::size_t array) {
  const auto checksums = snapshot.checksums(array);
  return {.spec = snapshot.manifest().arrays[array].spec.get(),
          .source = snapshot.bytes(array),
          .expected = checksums.empty() ? nullptr : checksums.data(),
          .source_space = snapshot.data(array).buffer.space(),
          .gpu = snapshot.needs_staging(array) ? snapshot.gpu() : nullptr};
}

[[noreturn]] void fail_damaged_block(const PassJob& job) {
  fail(ErrorCode::damaged, at_array(job.spec->name),
       "the block at byte {} has changed since it was saved",
       job.first_damaged_block * block_bytes);
}

// The buffer that the live array will get, or will be filled from.
Verified plan_restore(Pass& pass, BufferPool& host_pool, const Snapshot& snapshot,
                      std::size_t array, const EntryPtr& target) {
  const ArraySpec& spec = *snapshot.manifest().arrays[array].spec;
  const Snapshot::Data& data = snapshot.data(array);
  if (!data.buffer) return {};
  PassJob job = verifying(snapshot, array);
  Verified verified{data.buffer, target && target->buffer() == data.buffer};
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
                             const RollbackScope& scope) {
  StateChange change(table);
  std::vector<SpecPtr> specs;
  pass.clear();
  for (const ArrayExtent& extent : snapshot.manifest().arrays) {
    const SpecPtr& spec = extent.spec;
    const std::size_t array = specs.size();
    specs.push_back(spec);
    if (!scope.as_restart && is_kept(table, *spec)) continue;
    const EntryPtr target = change.target_for(*spec);
    const bool zeros = !scope.as_restart && is_zeroed(target, *spec);
    if (const SavedPatchesPtr& patches = snapshot.data(array).patches) {
      blaming(spec->name, [&] { patches->verify_index(); });
      if (!zeros) plan_patch_verification(pass, *spec, *patches, snapshot.gpu());
      change.set_patches(spec, *patches, zeros, {}, snapshot.data(array).loan);
      continue;
    }
    const auto plan = [&] {
      return plan_restore(pass, table.spaces().host_pool(), snapshot, array, target);
    };
    Verified verified = zeros ? Verified{} : blaming(spec->name, plan);
    change.set(spec, {std::move(verified.buffer), extent.rows}, snapshot.data(array).ghost_rows,
               verified.can_be_adopted, snapshot.data(array).loan);
  }
  change.remove_all_but(specs, scope);

  for (const PassJob& job : pass.run()) {
    if (job.first_damaged_block == nowhere) continue;
    if (job.spec->has(keyed)) {
      const auto array = std::ranges::find(specs, job.spec, &SpecPtr::get) - specs.begin();
      const SavedPatches& patches = *snapshot.data(array).patches;
      const std::uint64_t key =
          job.patch != nullptr
              ? job.patch->key
              : patches.info(patches.patch_with(job.patch_offset / job.spec->row_bytes)).key;
      blaming(job.spec->name, [&] { patches.fail_damaged(key); });
    }
    fail_damaged_block(job);
  }
  return change;
}

void verify_saved_array(const Snapshot& snapshot, std::size_t array) {
  const PassJob job = verifying(snapshot, array);
  if (job.expected == nullptr) return;
  Pass pass(1);
  pass.add(job);
  if (const auto findings = pass.run(); !findings.empty()) fail_damaged_block(findings.front());
}

}  // namespace belay::detail
