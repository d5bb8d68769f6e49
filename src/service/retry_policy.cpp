#include "service/retry_policy.hpp"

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
  if (in_episode() && is_as_far(point)) reset();
}

bool RetryPolicy::is_as_far(const Point& point) const {
  // Where time stands still, as in a relaxation, steps have to decide.
  if (point.time && furthest_.time && *point.time != *furthest_.time) {
    return *point.time > *furthest_.time;
  }
  return point.step >= furthest_.step;
}

}  // namespace belay::detail
