#include "comm/ballot.hpp"

#include <array>
#include <bit>

namespace belay::detail {
namespace {

std::string_view call_name(std::int64_t call) {
  constexpr std::array names{"the constructor",
                             "start",
                             "resume",
                             "restart",
                             "finish_step",
                             "check",
                             "snapshot",
                             "begin_snapshot",
                             "commit_snapshot",
                             "rollback",
                             "wait",
                             "Checkpoint::restore",
                             "check_group",
                             "snapshot_group",
                             "rollback_group",
                             "check_replay",
                             "job_statistics",
                             "a call for node stores",
                             "a call that runs the callback of before_capture",
                             "close"};
  return static_cast<std::size_t>(call) < names.size() ? names[call] : "another collective call";
}

// Maps doubles to integers of the same order, and back.
std::int64_t flip_negative(std::int64_t bits) { return bits < 0 ? bits ^ INT64_MAX : bits; }

// Everything is found as a maximum; the complement turns that into a minimum.
struct Slots {
  struct Pair {
    std::int64_t max;
    std::int64_t not_min;
    explicit Pair(std::int64_t value = 0) : max(value), not_min(~value) {}
    explicit Pair(std::uint64_t value) : Pair(static_cast<std::int64_t>(value)) {}
    [[nodiscard]] Tally::Range range() const { return {~not_min, max}; }
  };

  Pair call, step, arguments, schema, replicas, judge;
  std::int64_t not_fault_rank, not_time, overflowed, not_device_depth;
  PerLevel<std::int64_t> overdue{}, working{}, pace{};
  std::int64_t stop = 0, trouble = 0, trace_is_due = 0, evicted_id = 0, has_new_boxes = 0;
};

}  // namespace

Tally count_votes(const Comm& comm, const Vote& mine) {
  Slots slots{Slots::Pair(static_cast<std::int64_t>(mine.call)),
              Slots::Pair(mine.step),
              Slots::Pair(mine.arguments),
              Slots::Pair(mine.schema),
              Slots::Pair(mine.replicas),
              Slots::Pair(mine.judge),
              mine.has_fault ? ~comm.rank() : INT64_MIN,
              ~flip_negative(std::bit_cast<std::int64_t>(mine.time)),
              mine.overflowed,
              ~mine.device_depth};
  for (const Level level : all_levels) {
    slots.overdue[level] = mine.overdue[level];
    slots.working[level] = mine.working[level];
  }
  slots.pace = mine.pace;
  slots.stop = static_cast<std::int64_t>(mine.stop);
  slots.trouble = static_cast<std::int64_t>(mine.trouble);
  slots.trace_is_due = mine.trace_is_due;
  slots.has_new_boxes = mine.has_new_boxes;
  slots.evicted_id = static_cast<std::int64_t>(mine.evicted_id);
  auto words = std::bit_cast<std::array<std::int64_t, sizeof(Slots) / sizeof(std::int64_t)>>(slots);
  static_assert(words.size() <= Comm::vote_words);
  std::optional<Error> error = comm.vote(words, mine.error);
  slots = std::bit_cast<Slots>(words);

  Tally tally{slots.call.range(),
              slots.step.range(),
              slots.arguments.range(),
              slots.schema.range(),
              slots.replicas.range(),
              slots.judge.range(),
              std::move(error),
              slots.not_fault_rank == INT64_MIN
                  ? std::nullopt
                  : std::optional(static_cast<int>(~slots.not_fault_rank)),
              std::bit_cast<double>(flip_negative(~slots.not_time)),
              {},
              {},
              slots.overflowed != 0,
              ~slots.not_device_depth};
  for (const Level level : all_levels) {
    tally.overdue[level] = slots.overdue[level] != 0;
    tally.working[level] = slots.working[level] != 0;
  }
  tally.pace = slots.pace;
  tally.evicted_id = slots.evicted_id;
  tally.stop = static_cast<StopRequest>(slots.stop);
  tally.trouble = static_cast<Trouble>(slots.trouble);
  tally.trace_is_due = slots.trace_is_due != 0;
  tally.has_new_boxes = slots.has_new_boxes != 0;
  return tally;
}

void Tally::settle() const {
  if (error) throw Error(*error);
  if (!call.agreed()) {
    fail(ErrorCode::ranks_disagree, "some ranks are in {} and others in {}", call_name(call.min),
         call_name(call.max));
  }
  if (!step.agreed()) {
    fail(ErrorCode::ranks_disagree, "in {}, some ranks are at step {} and others at step {}",
         call_name(call.min), step.min, step.max);
  }
  if (!arguments.agreed()) {
    fail(ErrorCode::ranks_disagree, "the ranks gave {} different arguments", call_name(call.min));
  }
}

}  // namespace belay::detail
