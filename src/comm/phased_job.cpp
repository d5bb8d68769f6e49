#include "comm/phased_job.hpp"

#include "base/thread.hpp"

namespace belay::detail {

void run_phases(const Comm& comm, std::span<const Phase> phases) {
  for (const Phase& phase : phases) {
    if (phase.exchange) phase.exchange(comm);
    if (!phase.work) continue;
    comm.agree([&] {
      if (comm.stop() != nullptr) comm.stop()->throw_if_set();
      phase.work();
    });
  }
}

Threading threading_for(const Comm& comm, bool background) {
  int level = MPI_THREAD_SINGLE;
  check_mpi(MPI_Query_thread(&level), "MPI_Query_thread");
  const bool multiple = !comm.any(level < MPI_THREAD_MULTIPLE);
  if (!background) return Threading::caller;
  return multiple ? Threading::everything : Threading::local_work;
}

PhasedJob::PhasedJob(Comm comm, const Comm& channel, Threading threading, std::vector<Phase> phases,
                     const std::shared_ptr<StopFlag>& stop)
    : comm_(std::move(comm)),
      channel_(channel.in_background(stop)),
      threading_(threading),
      phases_(std::move(phases)) {}

PhasedJob::~PhasedJob() { abandon(); }

void PhasedJob::abandon() {
  channel_.stop()->is_set = true;
  if (thread_.joinable()) thread_.join();
}

template <class Task>
void PhasedJob::in_background(Task task) {
  const auto run = [this, task] {
    const auto since = std::chrono::steady_clock::now();
    error_ = attempt(task);
    background_ += std::chrono::steady_clock::now() - since;
    working_ = false;
  };
  working_ = true;
  if (attempt([&] { thread_ = start_thread(run); })) run();
}

void PhasedJob::start() {
  if (threading_ == Threading::local_work) return run_until_long();
  next_ = phases_.size();
  if (threading_ == Threading::caller) return run_phases(comm_, phases_);
  at_finalize_.emplace([this] { abandon(); });
  in_background([this] { channel_.together([&] { run_phases(channel_, phases_); }); });
}

bool PhasedJob::advance() {
  if (thread_.joinable()) thread_.join();
  comm_.agree_on(error_);
  if (next_ == phases_.size()) return true;
  run_until_long();
  return false;
}

void PhasedJob::run_until_long() {
  while (next_ < phases_.size()) {
    const Phase& phase = phases_[next_++];
    if (!phase.work || phase.brief) {
      run_phases(comm_, {&phase, 1});
      continue;
    }
    if (phase.exchange) phase.exchange(comm_);
    return in_background([&phase] { phase.work(); });
  }
}

}  // namespace belay::detail
