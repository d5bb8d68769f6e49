#include "service/pacing/stop_triggers.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "io/posix_file.hpp"
#include "service/pacing/deadline.hpp"

namespace belay::detail {
namespace {

// A look at a parallel file system can cost more than a step.
constexpr double seconds_between_looks = 1;
// The next step may be a regrid, and the file system may be busier than it was.
constexpr double step_allowance = 1.5;
constexpr double save_allowance = 2;

// For closing, MPI_Finalize, and clocks that differ.
double exit_allowance(double limit) { return std::clamp(limit / 10, 0.0, 30.0); }

}  // namespace

void StopTriggers::open(const Comm& comm, const StopOptions& options, double now, double age,
                        const Log& log) {
  next_look_ = polled_at_ = now;
  if (options.signals.empty() && options.file.empty() && options.wall_time == Seconds{} &&
      !options.slurm) {
    return;
  }
  double usable = HUGE_VAL;
  comm.agree([&] {
    signals_.emplace(options.signals);
    if (comm.rank() != 0) return;
    if (const std::optional<double> left = seconds_left(options, age, log)) {
      usable = *left - options.margin.count() - exit_allowance(*left + age);
    }
    if (!options.file.empty()) file_ = std::filesystem::absolute(options.file);
    if (has_file()) {
      log.warning("{} exists, so the run will stop after one step", file_.string());
    }
  });
  comm.reduce_reals({&usable, 1}, MPI_MIN);
  if (usable == HUGE_VAL) return;
  deadline_ = now + usable;
  halfway_ = now + (usable / 2);
}

bool StopTriggers::has_file() const {
  bool exists = false;
  std::ignore = attempt([&] { exists = !file_.empty() && look_up(file_, true); });
  return exists;
}

bool StopTriggers::is_late(double now, double save_seconds) const {
  return deadline_ &&
         now + (step_allowance * longest_step_) + (save_allowance * save_seconds) >= *deadline_;
}

StopRequest StopTriggers::poll(double now, const SaveForecast& save) {
  longest_step_ = std::max(longest_step_, now - std::exchange(polled_at_, now));
  if (signals_ && signals_->take_arrivals()) hold(StopRequest::signal);
  if (now >= next_look_) {
    next_look_ = now + seconds_between_looks;
    if (has_file()) hold(StopRequest::file);
  }
  // A guess is put to the test first: a wild one would end every launch at its first step.
  const bool is_settled = save.is_measured || has_timed_save_;
  if (is_late(now, is_settled ? save.seconds : 0)) hold(StopRequest::wall_time);
  if (held_ != StopRequest::none || !deadline_ || is_settled) return held_;
  return now >= halfway_ || is_late(now, save.seconds) ? StopRequest::time_a_save
                                                       : StopRequest::none;
}

void StopTriggers::hold(StopRequest request) {
  if (held_ == StopRequest::none && request != StopRequest::time_a_save) held_ = request;
}

}  // namespace belay::detail
