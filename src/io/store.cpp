#include "io/store.hpp"

namespace belay::detail {

Store::Store(const Comm& comm, bool background)
    : comm_(comm), threading_(threading_for(comm, background)), channel_(comm) {}

// Last in a constructor, so that no failure leaves it unfreed.
void Store::open_channel() { channel_ = comm_.duplicate(); }

void Store::require_idle() const {
  if (is_closed_) fail(ErrorCode::invalid_call, "the {} level is closed", to_string(level()));
  if (busy()) fail(ErrorCode::invalid_call, "a copy is still being written");
}

void Store::save(std::shared_ptr<const SnapshotView> snapshot) {
  require_idle();
  prepare_save();
  comm_.agree_on();
  snapshot_ = std::move(snapshot);
  start_job();
}

void Store::start_job() {
  is_busy_ = true;
  failure_ = attempt([&] {
    comm_.together([&] {
      comm_.agree([&] {
        flags_ = std::make_shared<SaveFlags>();
        job_.emplace(comm_, channel_, threading_, plan_save(*snapshot_, *flags_), flags_);
      });
      job_->start();
    });
  });
  if (failure_) job_.reset();
  release_snapshot_if_written();
}

void Store::release_snapshot_if_written() const {
  if (job_ && flags_->is_done_with_snapshot) snapshot_.reset();
}

bool Store::ready() const {
  release_snapshot_if_written();
  return !job_ || job_->ready();
}

void Store::advance() {
  if (!is_busy_) return;
  bool has_ended = false;
  std::optional<Error> error = comm_.attempt([&] {
    if (failure_) throw Error(*failure_);
    has_ended = job_->advance();
  });
  release_snapshot_if_written();
  if (!error && !has_ended) return;
  if (job_) background_seconds_ += job_->background_seconds();
  job_.reset();
  is_busy_ = false;
  if (end_save(error)) return start_job();
  snapshot_.reset();
  if (error) throw Error(*error);
}

void Store::drop() {
  if (std::exchange(is_closed_, true)) return;
  stop_saving();
  release();
  channel_.free();
}

void Store::close(bool run_completed) {
  if (is_closed_) return;
  require_idle();
  const auto error = comm_.attempt([&] { leave(run_completed); });
  drop();
  comm_.agree_on();  // The next job may follow at once.
  if (error) throw Error(*error);
}

}  // namespace belay::detail
