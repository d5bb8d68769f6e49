#pragma once

#include <set>

#include "service/judge.hpp"
#include "service/saver.hpp"

namespace belay::detail {

/// A state that is up for judgement.
struct Trial {
  Vote vote{};  ///< Its error is one of the call, and comes before all else.
  /// Null runs only the arrays' checks: right after a restore, the application has not yet rebuilt
  /// what its own checks may look at.
  const CheckResult* own_check = nullptr;
  bool captures = false;
  std::string_view group{};  ///< If set, only the names that begin with it are looked at.
  /// The capture may leave the state where it is: only stores will get it, before the call returns.
  bool borrows = false;

  // What this rank has found.
  Capture capture{};
  std::optional<Fault> fault{};
  /// Why the state could not be saved or checked. It is thrown only if no rank finds a fault.
  std::optional<Error> problem{};
  bool raced_a_save = false;  ///< One may have held room that the capture needed.
  std::optional<double> time{};
  /// What add_to_snapshot has taken beforehand.
  std::set<std::string, std::less<>> added{};
  std::vector<ExactSum> added_terms{};  ///< Of the declared sums.
  bool has_bad_array = false;
};

/// The same on all ranks.
struct Verdict {
  std::optional<Fault> fault{};
  std::optional<double> time{};
  Capture capture{};  ///< If the trial captured, and the state is good.
};

/// Captures and judges the state.
class Examiner {
 public:
  Examiner(Job& job, Levels& levels, Saver& saver) : job_(job), levels_(levels), saver_(saver) {}

  [[nodiscard]] Judge& judge() { return judge_; }

  /// Local, and never throws. Fills in the trial's vote.
  void examine(Trial& trial);
  /// Collective, once the votes are counted.
  [[nodiscard]] Verdict decide(Trial& trial, const Tally& tally);
  /// Collective. Both, without the application's checks and sums.
  [[nodiscard]] Verdict capture(Call call, std::int64_t step, bool borrows,
                                std::string_view group = {});

  /// Local. Adds one entry to the trial's snapshot.
  void add(Trial& trial, std::string_view name);
  /// Collective. Whatever its checks say. It borrows the state.
  [[nodiscard]] SnapshotPtr capture_failed_state();
  void label(Snapshot& snapshot, const SnapshotInfo& info) const;

 private:
  [[nodiscard]] DeclaredSums* begin_sums(const Trial& trial);
  void copy(Trial& trial, std::span<Entry* const> entries, bool borrows);
  [[nodiscard]] bool has_new_boxes(const Snapshot& snapshot, std::size_t array) const;
  void require_fitting_fields(const Snapshot& snapshot);
  void look_at_arrays(Trial& trial);
  void ask_application(Trial& trial);
  void require_restorable(Trial& trial);
  [[nodiscard]] std::optional<Fault> find_fault(Trial& trial, const Tally& tally);
  [[noreturn]] void throw_schema_difference(const Trial& trial);

  Job& job_;
  Levels& levels_;
  Saver& saver_;
  Judge judge_;
  std::vector<const ArrayExtent*> layout_workspace_;
};

}  // namespace belay::detail
