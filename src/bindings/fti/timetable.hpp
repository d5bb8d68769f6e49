#pragma once

#include <algorithm>
#include <chrono>
#include <cmath>

#include "common.hpp"
#include "config.hpp"

namespace belay::fti {

/// When FTI_Snapshot saves. The ranks compare clocks about sixty times a minute, so most calls
/// send nothing.
class Timetable {
 public:
  explicit Timetable(const Config& config)
      : minutes_{config.minutes[0], config.minutes[1], config.minutes[2], config.minutes[3],
                 config.dcp_l4},
        speed_(config.fast_forward),
        longest_stride_(config.max_sync_intv > 0 ? config.max_sync_intv : 512) {}

  /// Collective. The highest level whose interval has ended since the last look, or 0. All are due
  /// if any rank `must_stop`.
  int due_level(MPI_Comm comm, bool must_stop) {
    if (--calls_left_ > 0) return 0;
    const auto now = std::chrono::steady_clock::now();
    if (stride_ == 0) start_ = now;
    std::array votes{std::chrono::duration<double>(now - start_).count() * speed_ / 60,
                     must_stop ? 1.0 : 0.0};
    MPI_Allreduce(MPI_IN_PLACE, votes.data(), votes.size(), MPI_DOUBLE, MPI_MAX, comm);
    const auto [elapsed, stops] = votes;

    int due = stops > 0 ? 4 : 0;
    for (int row = 0; row < std::ssize(minutes_); ++row) {
      const int interval = minutes_[row];
      if (interval > 0 && std::floor(elapsed / interval) > std::floor(elapsed_ / interval)) {
        due = std::max(due, std::min(row + 1, 4));
      }
    }
    const double calls_per_look = stride_ / std::max(60 * (elapsed - elapsed_), 0.5);
    calls_left_ = stride_ =
        static_cast<int>(std::clamp<double>(calls_per_look, 1, longest_stride_));
    elapsed_ = elapsed;
    return due;
  }

 private:
  std::array<int, 5> minutes_;
  int speed_;
  int longest_stride_;
  int stride_ = 0;
  int calls_left_ = 0;
  std::chrono::steady_clock::time_point start_;
  double elapsed_ = 0;  // In minutes.
};

}  // namespace belay::fti
