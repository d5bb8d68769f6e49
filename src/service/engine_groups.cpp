#include "memory/restore.hpp"
#include "restore/open_checkpoint.hpp"
#include "service/engine.hpp"

namespace belay::detail {
namespace {

std::string group_prefix(std::string_view group) {
  if (group.ends_with('/')) group.remove_suffix(1);
  return std::string(group) + '/';
}

}  // namespace

std::optional<Fault> Engine::try_group(std::string_view group, const CheckResult& own_check,
                                       bool saves) {
  const double since = now();
  const std::string prefix = group_prefix(group);
  SnapshotPtr* slot = nullptr;
  Verdict verdict = try_state(
      {.call = saves ? Call::snapshot_group : Call::check_group,
       .step = step_,
       .arguments = mix_text(0, prefix),
       .captures = saves,
       .group = prefix,
       .error = attempt([&] {
         require_state(true);
         if (table_->restart_entries(prefix).empty()) {
           fail(ErrorCode::unknown_name, "no name of restart data begins with '{}'", prefix);
         }
         if (saves) slot = &rings_.group(prefix);
       }),
       .fault = own_check.passed ? std::nullopt : std::optional(fault_from("", own_check))});
  if (verdict.draft) {
    verdict.draft->protect();
    rings_.recycle(std::exchange(*slot, std::move(verdict.draft)));
  }
  meter_.worked_on_group(saves ? "save group" : "check group", prefix, step_, since);
  return std::move(verdict.fault);
}

void Engine::rollback_group(std::string_view group) {
  const double since = now();
  const std::string prefix = group_prefix(group);
  std::optional<StateChange> change;
  agree_on_call(Call::rollback_group, mix_text(0, prefix), [&] {
    require_state(true);
    const SnapshotPtr& copy = rings_.group(prefix);
    if (!copy) {
      fail(ErrorCode::nothing_to_restore, "the group '{}' has no snapshot from this step", prefix);
    }
    change = prepare_rollback(pass_, *table_, *copy, {.prefix = prefix});
  });
  commit_everywhere(comm_, *table_, *change, pass_);
  meter_.worked_on_group("restore group", prefix, step_, since);
}

}  // namespace belay::detail
