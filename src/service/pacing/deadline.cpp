#include "service/pacing/deadline.hpp"

#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <ctime>

#include "base/fail.hpp"
#include "base/process.hpp"
#include "base/quantity.hpp"
#include "base/text.hpp"

namespace belay::detail {
namespace {

double seconds_on(clockid_t clock) {
  timespec time{};
  clock_gettime(clock, &time);
  return static_cast<double>(time.tv_sec) + (1e-9 * static_cast<double>(time.tv_nsec));
}

std::optional<double> seconds_left_in_slurm(const Log& log) {
  const char* const text = std::getenv("SLURM_JOB_END_TIME");
  if (text == nullptr || trimmed(text).empty()) {
    if (std::getenv("SLURM_JOB_ID") != nullptr) {
      log.warning("this Slurm job has no SLURM_JOB_END_TIME; give its limit as stop.wall_time");
    }
    return std::nullopt;
  }
  std::int64_t end = 0;
  if (attempt([&] { end = parse_whole(trimmed(text), 1, INT64_MAX); })) {
    fail(ErrorCode::invalid_argument, "SLURM_JOB_END_TIME is '{}', not the seconds since 1970",
         printable(text));
  }
  return static_cast<double>(end) - seconds_on(CLOCK_REALTIME);
}

}  // namespace

double process_age() {
  const std::uint64_t ticks = start_tick_of(getpid()).value_or(0);
  if (ticks == 0) return 0;
  const double began = static_cast<double>(ticks) / static_cast<double>(sysconf(_SC_CLK_TCK));
  return std::max(seconds_on(CLOCK_BOOTTIME) - began, 0.0);
}

std::optional<double> seconds_left(const StopOptions& options, double age, const Log& log) {
  const std::optional<double> in_slurm = options.slurm ? seconds_left_in_slurm(log) : std::nullopt;
  if (options.wall_time == Seconds{}) return in_slurm;
  const double given = options.wall_time.count() - age;
  return std::min(given, in_slurm.value_or(given));
}

}  // namespace belay::detail
