#pragma once

#include <atomic>
#include <chrono>
#include <functional>
#include <optional>
#include <thread>
#include <vector>

#include "base/comm.hpp"
#include "disk/exchange.hpp"

namespace belay::detail {

/// A collective part and then a local one; either may be missing. A phase begins only if the one
/// before has succeeded on all ranks.
struct Phase {
  std::function<void(const Exchange&)> exchange{};
  std::function<void()> work{};
  bool brief = false;  ///< Its work is not worth waiting a step for.
};

enum class Threading {
  caller,      ///< start() does everything.
  local_work,  ///< A thread does the work, and the caller's thread the exchanges, in advance().
  everything,  ///< A thread does both. Needs MPI_THREAD_MULTIPLE.
};

/// Collective. The most that all ranks allow.
Threading threading_for(const Comm& comm, bool background);

bool mpi_has_ended();

/// Runs phases behind the caller, as far as MPI's thread level allows.
class PhasedJob {
 public:
  /// Nothing else may use `comm` until the job has ended. The work should watch `stop`.
  PhasedJob(const Comm& comm, Threading threading, std::vector<Phase> phases,
            std::atomic<bool>& stop);
  PhasedJob(const PhasedJob&) = delete;
  PhasedJob& operator=(const PhasedJob&) = delete;
  ~PhasedJob();

  /// Collective. A failure is left for advance().
  void start();
  [[nodiscard]] bool ready() const { return !working_; }
  /// Collective. Returns whether the job has ended. Throws its failure on all ranks.
  bool advance();
  /// For how long its thread has worked. Only once it has ended.
  [[nodiscard]] double background_seconds() const { return background_.count(); }

 private:
  /// Local, and never waits long for another rank.
  void abandon();
  /// A program may end MPI while the thread is still using it. MPI then calls this first.
  static int on_finalize(MPI_Comm, int, void* job, void*);
  /// Runs phases until one has failed, or with `until_long` until it has handed work to the thread.
  void run(const Exchange& exchange, bool until_long);
  void work(const Phase& phase);
  void in_background(const std::function<void()>& task);

  Comm comm_;
  Threading threading_;
  std::vector<Phase> phases_;
  std::atomic<bool>& stop_;
  std::size_t next_ = 0;
  std::optional<Error> error_;
  std::chrono::duration<double> background_{0};
  std::atomic<bool> working_ = false;
  std::thread thread_;
  int finalize_key_ = MPI_KEYVAL_INVALID;
};

}  // namespace belay::detail
