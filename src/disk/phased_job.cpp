#include "disk/phased_job.hpp"

namespace belay::detail {

Threading threading_for(const Comm& comm, bool background) {
  int level = MPI_THREAD_SINGLE;
  check_mpi(MPI_Query_thread(&level), "MPI_Query_thread");
  const bool multiple = !comm.any(level < MPI_THREAD_MULTIPLE);
  if (!background) return Threading::caller;
  return multiple ? Threading::everything : Threading::local_work;
}

bool mpi_has_ended() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

PhasedJob::PhasedJob(const Comm& comm, Threading threading, std::vector<Phase> phases,
                     std::atomic<bool>& stop)
    : comm_(comm), threading_(threading), phases_(std::move(phases)), stop_(stop) {}

PhasedJob::~PhasedJob() {
  abandon();
  if (finalize_key_ == MPI_KEYVAL_INVALID || mpi_has_ended()) return;
  MPI_Comm_delete_attr(MPI_COMM_SELF, finalize_key_);
  MPI_Comm_free_keyval(&finalize_key_);
}

int PhasedJob::on_finalize(MPI_Comm, int, void* job, void*) {
  static_cast<PhasedJob*>(job)->abandon();
  return MPI_SUCCESS;
}

void PhasedJob::start() {
  if (threading_ == Threading::everything) {
    if (MPI_Comm_create_keyval(MPI_COMM_NULL_COPY_FN, on_finalize, &finalize_key_, nullptr) ==
        MPI_SUCCESS) {
      MPI_Comm_set_attr(MPI_COMM_SELF, finalize_key_, this);
    }
    in_background([this] { run(Exchange(comm_, &stop_), false); });
  } else {
    run(Exchange(comm_), threading_ == Threading::local_work);
  }
}

bool PhasedJob::advance() {
  if (thread_.joinable()) thread_.join();
  comm_.agree_on(error_);
  if (next_ == phases_.size()) return true;
  run(Exchange(comm_), true);
  return false;
}

void PhasedJob::abandon() {
  stop_ = true;
  if (thread_.joinable()) thread_.join();
}

void PhasedJob::run(const Exchange& exchange, bool until_long) {
  const auto broken = attempt([&] {
    for (bool agreed = true; next_ < phases_.size();) {
      if (!agreed && exchange.any(error_.has_value())) return;
      const Phase& phase = phases_[next_++];
      if (phase.exchange) phase.exchange(exchange);
      agreed = !phase.work;
      if (!phase.work) continue;
      if (until_long && !phase.brief) {
        in_background([this, &phase] { work(phase); });
        return;
      }
      work(phase);
    }
  });
  if (broken) error_ = broken;
}

void PhasedJob::work(const Phase& phase) {
  error_ = attempt([&] {
    if (stop_) fail(ErrorCode::invalid_call, "the write was stopped");
    phase.work();
  });
}

void PhasedJob::in_background(const std::function<void()>& task) {
  working_ = true;
  const auto no_thread = attempt([&] {
    thread_ = std::thread([this, task] {
      const auto since = std::chrono::steady_clock::now();
      task();
      background_ += std::chrono::steady_clock::now() - since;
      working_ = false;
    });
  });
  if (!no_thread) return;
  task();
  working_ = false;
}

}  // namespace belay::detail
