#include "memory/restore.hpp"
#include "restore/open_checkpoint.hpp"
#include "service/engine.hpp"
#include "service/replay.hpp"

namespace belay::detail {

// Its snapshots are its own and stay on the host, outside the rings and the budgets.
std::optional<Fault> Engine::check_replay(const std::function<void()>& step,
                                          const std::function<void()>& rebuild) {
  const Budget unlimited(table_->spaces());
  const auto take = [&](Snapshot& snapshot) {
    require_state(true);
    std::ignore = capture_entries(
        pass_, table_->restart_entries(),
        {.budget = unlimited, .checksums = options_.memory.checksums, .device_room = 0}, snapshot);
  };
  const auto step_into = [&](Snapshot& result) {
    comm_.agree([&] {
      step();
      take(result);
    });
  };

  const double since = now();
  Snapshot first;
  {
    Snapshot before;
    agree_on_call(Call::check_replay, rebuild != nullptr, [&] {
      if (!step) fail(ErrorCode::invalid_argument, "the step is an empty function");
      if (unfinished_) fail(ErrorCode::invalid_call, "call commit_snapshot first");
      take(before);
    });
    step_into(first);
    std::optional<StateChange> change;
    comm_.agree([&] { change = prepare_rollback(pass_, *table_, before, {.as_restart = true}); });
    commit_everywhere(comm_, *table_, *change, pass_);
  }
  if (rebuild) comm_.agree(rebuild);
  Snapshot second;
  step_into(second);

  std::optional<Fault> fault;
  comm_.agree([&] { fault = replay_difference(first, second); });
  const std::optional<int> rank = comm_.first_rank(fault.has_value());
  if (rank) fault = share_fault(comm_, *rank, fault);
  trace_.span("replay check", since, now(),
              {.step = step_ + 1, .note = fault ? fault->reason : ""});
  return fault;
}

}  // namespace belay::detail
