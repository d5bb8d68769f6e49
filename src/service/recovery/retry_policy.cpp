#include "service/recovery/retry_policy.hpp"

#include <algorithm>

namespace belay::detail {

std::uint64_t RetryPolicy::next_highest_id() const {
  if (!in_episode()) return UINT64_MAX;
  return attempts_from_base_ < options_.attempts_per_snapshot ? base_ : base_ - 1;
}

void RetryPolicy::went_back(const Point& point, std::uint64_t id) {
  if (!in_episode() || is_as_far(point)) furthest_ = point;
  if (!in_episode() || id != base_) attempts_from_base_ = 0;
  base_ = id;
  ++attempts_from_base_;
  ++attempts_;
}

void RetryPolicy::reached(const Point& point) {
  if (point.time && point.time_before) {
    longest_stride_ = std::max(longest_stride_, *point.time - *point.time_before);
  }
  if (in_episode() && is_as_far(point)) reset();
}

// A failed step may have ruined its clock too. A time far ahead would keep the episode open, and
// the ring frozen, for the rest of the run; one in the past would end it before every next fall.
std::optional<double> RetryPolicy::credible_time(const Point& point) const {
  if (!point.time || !point.time_before) return point.time;
  constexpr double most_strides = 16;
  const double time = std::max(*point.time, *point.time_before);
  if (longest_stride_ == 0) return time;
  return std::min(time, *point.time_before + (most_strides * longest_stride_));
}

bool RetryPolicy::is_as_far(const Point& point) const {
  const auto time = credible_time(point);
  const auto furthest = credible_time(furthest_);
  // Where time stands still, as in a relaxation, steps have to decide.
  if (time && furthest && *time != *furthest) return *time > *furthest;
  return point.step >= furthest_.step;
}

}  // namespace belay::detail
