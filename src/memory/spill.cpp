#include "memory/spill.hpp"

#include <tuple>

#include "base/fail.hpp"

namespace belay::detail {

Spill::Spill(SnapshotPtr source, SnapshotPtr target)
    : source_(std::move(source)), target_(std::move(target)) {
  error_ = attempt([&] { queue_copies(); });
  if (!copied_) return;
  const auto error = attempt([&] { copied_->record(source_->gpu()->spill_stream()); });
  if (!error_) error_ = error;
}

Spill::~Spill() {
  if (copied_) std::ignore = attempt([&] { copied_->wait(); });
}

// The capture has been waited for, so these copies need wait for nothing.
void Spill::queue_copies() {
  *target_ = *source_;
  DeviceContext* gpu = source_->gpu();
  for (std::size_t array = 0; array < source_->manifest().arrays.size(); ++array) {
    if (!source_->needs_staging(array)) continue;
    if (!copied_) copied_ = gpu->device().make_event();
    const auto bytes = source_->bytes(array);
    blaming(source_->manifest().arrays[array].spec->name, [&] {
      const Buffer pinned = gpu->pinned_pool().acquire(bytes.size());
      pinned.seal() = source_->data(array).buffer.seal();
      target_->replace_buffer(array, pinned);
      gpu->device().copy(pinned.data(), bytes.data(), bytes.size(), gpu->spill_stream());
    });
  }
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
