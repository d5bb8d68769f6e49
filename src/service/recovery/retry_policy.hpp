#pragma once

#include <cstdint>
#include <optional>

#include "belay/options.hpp"

namespace belay::detail {

/// Counts the attempts to get past one point, and says how far back each must go. An episode runs
/// from a fall until a good step reaches the furthest point at which the run fell.
class RetryPolicy {
 public:
  struct Point {
    std::int64_t step = 0;
    std::optional<double> time{};
    std::optional<double> time_before{};  ///< Of the last good state.
  };

  explicit RetryPolicy(const RecoveryOptions& options) : options_(options) {}

  [[nodiscard]] bool in_episode() const { return attempts_ != 0; }
  [[nodiscard]] int attempts() const { return attempts_; }
  [[nodiscard]] bool is_exhausted() const { return attempts_ >= options_.attempts; }
  /// The snapshot of the last attempt. Newer ones were taken on the way back up.
  [[nodiscard]] std::uint64_t base() const { return base_; }
  /// The newest snapshot that the next attempt should use.
  [[nodiscard]] std::uint64_t next_highest_id() const;

  /// Counts an attempt: the run fell at `point` and went back to snapshot `id`.
  void went_back(const Point& point, std::uint64_t id);
  /// Ends the episode if this good step has come far enough.
  void reached(const Point& point);
  void replace_base(std::uint64_t id) { base_ = id; }
  void reset() { attempts_ = 0; }

 private:
  [[nodiscard]] std::optional<double> credible_time(const Point& point) const;
  [[nodiscard]] bool is_as_far(const Point& point) const;

  RecoveryOptions options_;
  int attempts_ = 0;
  int attempts_from_base_ = 0;
  std::uint64_t base_ = 0;
  Point furthest_;
  double longest_stride_ = 0;  // In simulated time, of any good step.
};

}  // namespace belay::detail
