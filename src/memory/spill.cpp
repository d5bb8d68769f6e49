#include "memory/spill.hpp"

#include <tuple>

#include "base/fail.hpp"

namespace belay::detail {

Spill::Spill(SnapshotPtr source, const std::function<SnapshotPtr()>& make_blank,
             const Budget& budget)
    : source_(std::move(source)) {
  error_ = attempt([&] {
    target_ = make_blank();
    queue_copies(budget);
  });
  if (!copied_) return;
  const auto error = attempt([&] { copied_->record(source_->gpu()->spill_stream()); });
  if (!error_) error_ = error;
}

Spill::~Spill() {
  if (copied_) std::ignore = attempt([&] { copied_->wait(); });
}

// The capture has been waited for, so these copies need wait for nothing.
void Spill::queue_copies(const Budget& budget) {
  *target_ = *source_;
  DeviceContext* gpu = source_->gpu();
  target_->replace_buffers([&](const ArraySpec& spec, const Buffer& buffer, std::uint64_t bytes) {
    if (buffer.space() != Space::device) return buffer;
    if (!copied_) copied_ = gpu->device().make_event();
    return blaming(spec.name, [&] {
      const Buffer& pinned = landing_.emplace_back(budget.acquire(gpu->pinned_pool(), bytes));
      pinned.seal() = buffer.seal();
      gpu->device().copy(pinned.data(), buffer.data(), bytes, gpu->spill_stream());
      return pinned;
    });
  });
}

bool Spill::is_done() {
  bool done = true;
  if (copied_ && !error_) error_ = attempt([&] { done = copied_->is_done(); });
  return done;
}

SnapshotPtr Spill::finish() {
  if (copied_) copied_->wait();
  if (error_) throw Error(*error_);
  return target_;
}

}  // namespace belay::detail
