#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <span>
#include <thread>
#include <vector>

#include "comm/comm.hpp"
#include "comm/finalize_hook.hpp"

namespace belay::detail {

/// A collective part and then a local one; either may be missing. A phase begins only if the one
/// before has succeeded on all ranks.
struct Phase {
  std::function<void(const Comm&)> exchange{};
  std::function<void()> work{};
  bool brief = false;  ///< Its work is not worth waiting a step for.
};

/// Collective. Runs them all on the caller's thread.
void run_phases(const Comm& comm, std::span<const Phase> phases);

enum class Threading {
  caller,      ///< start() does everything.
  local_work,  ///< A thread does the work, and the caller's thread the exchanges, in advance().
  everything,  ///< A thread does both. Needs MPI_THREAD_MULTIPLE.
};

/// Collective. The most that all ranks allow.
Threading threading_for(const Comm& comm, bool background);

/// Runs phases behind the caller, as far as MPI's thread level allows.
class PhasedJob {
 public:
  /// Local. `channel` is a duplicate of `comm` for the thread alone. The work should watch `stop`.
  PhasedJob(Comm comm, const Comm& channel, Threading threading, std::vector<Phase> phases,
            const std::shared_ptr<StopFlag>& stop);
  PhasedJob(const PhasedJob&) = delete;
  PhasedJob& operator=(const PhasedJob&) = delete;
  ~PhasedJob();

  [[nodiscard]] bool ready() const { return !working_; }
  // Collective, and each right after an agreement. They throw the job's failure.
  void start();
  /// Waits for the thread, and returns whether the job has ended.
  bool advance();

  /// For how long its thread has worked. Only once it has ended.
  [[nodiscard]] double background_seconds() const { return background_.count(); }

 private:
  /// Local, and never waits long for another rank.
  void abandon();
  /// Runs phases until it has handed long work to the thread.
  void run_until_long();
  template <class Task>
  void in_background(Task task);

  Comm comm_;
  Comm channel_;
  Threading threading_;
  std::vector<Phase> phases_;
  std::size_t next_ = 0;
  std::optional<Error> error_;
  std::chrono::duration<double> background_{0};
  std::atomic<bool> working_ = false;
  std::thread thread_;
  std::optional<FinalizeHook> at_finalize_;  // A program may end MPI while the thread uses it.
};

}  // namespace belay::detail
