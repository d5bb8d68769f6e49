#include "service/observing/meter.hpp"

#include <utility>

namespace belay::detail {

void Meter::took_steps(std::int64_t count) {
  const double seconds = now() - step_began_ - counted_ - (has_captured_ ? capture_cost() : 0);
  step_.add(std::max(seconds, 0.0) / static_cast<double>(count));
}

void Meter::examined(bool captures, double since) {
  has_captured_ = captures;
  (captures ? capturing_ : checking_).add(now() - since);
}

// The checks run whether or not the step is saved. Noise must not make a capture look free.
double Meter::capture_cost() const {
  return std::max(capturing_.value() - checking_.value(), capturing_.value() / 10);
}

double Meter::uncounted(double since, double until) {
  return std::max(until - since - std::exchange(counted_, 0), 0.0);
}

void Meter::checked(double since) { statistics_->check_seconds += uncounted(since, now()); }

void Meter::saved(Level level, std::int64_t step, std::uint64_t bytes, double since) {
  step_began_ = now();
  LevelStatistics& statistics = (*statistics_)[level];
  ++statistics.saves;
  statistics.saved_bytes += bytes;
  statistics.save_seconds += uncounted(since, step_began_);
  newest_bytes_ = bytes;
  if (level > Level::memory || trace_->wants_detail()) {
    trace_->span("save to", since, step_began_, {.level = level, .step = step, .bytes = bytes});
  }
}

void Meter::restored(Level level, std::int64_t step, double since) {
  step_began_ = now();
  ++(*statistics_)[level].restores;
  (*statistics_)[level].restore_seconds += uncounted(since, step_began_);
  trace_->span("restore from", since, step_began_, {.level = level, .step = step});
}

void Meter::worked_on_group(const char* work, std::string_view group, std::int64_t step,
                            double since) {
  const double until = now();
  statistics_->group_seconds += until - since;
  if (trace_->wants_detail()) trace_->span(work, since, until, {.step = step, .note = group});
}

void Meter::lost(Level level, std::int64_t steps) {
  statistics_->steps_lost += steps;
  (*statistics_)[level].steps_lost += steps;
  (*statistics_)[level].lost_seconds += static_cast<double>(steps) * step_.value();
}

void Meter::began_write(Level level, std::int64_t step, std::uint64_t bytes, double since) {
  writes_[level] = {.step = step, .bytes = bytes, .began = since, .blocked = now() - since};
}

void Meter::waited_for_write(Level level, double since) {
  const double until = now();
  Write& write = writes_[level];
  write.blocked += until - since;
  counted_ += until - since;
  (*statistics_)[level].save_seconds += until - since;
  trace_->span("wait for", since, until, {.level = level, .step = write.step});
}

void Meter::ended_write(Level level, double background, const std::optional<Error>& error) {
  (*statistics_)[level].background_seconds += background;
  if (background > 0 || error) trace_background(level, error);
  if (error) return;
  // The caller may have waited while the thread worked.
  const Write& write = writes_[level];
  Cost& cost = costs_[level];
  cost.last_seconds = std::min(write.blocked + background, now() - write.began);
  cost.last_bytes = write.bytes;
  cost.seconds.add(cost.last_seconds);
}

void Meter::ended_spill(const std::optional<Error>& error) {
  (*statistics_)[Level::memory].background_seconds += now() - writes_[Level::memory].began;
  if (error || trace_->wants_detail()) trace_background(Level::memory, error);
}

void Meter::trace_background(Level level, const std::optional<Error>& error) {
  const Write& write = writes_[level];
  trace_->span(error ? "failed write to" : "write to", write.began, now(),
               {.level = level,
                .step = write.step,
                .note = error ? error->what() : "",
                .in_background = true});
}

double Meter::step_seconds() const {
  return step_.is_known() ? step_.value() : now() - step_began_;
}

std::optional<double> Meter::save_cost(Level level) const {
  const RecentMean& own = level > Level::memory ? costs_[level].seconds : capturing_;
  if (!own.is_known()) return std::nullopt;
  return capture_cost() + (level > Level::memory ? own.value() : 0);
}

std::optional<double> Meter::cautious_save_cost(Level level, std::uint64_t bytes) const {
  const Cost& cost = costs_[level];
  if (!cost.seconds.is_known()) return std::nullopt;
  // A small save takes its time in latency, which does not grow with it.
  constexpr double latency_bytes = 1 << 20;
  const double growth = (static_cast<double>(bytes) + latency_bytes) /
                        (static_cast<double>(cost.last_bytes) + latency_bytes);
  const double seconds = capturing_.value() + std::max(cost.seconds.value(), cost.last_seconds);
  return seconds * std::max(growth, 1.0);
}

}  // namespace belay::detail
