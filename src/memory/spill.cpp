#include "memory/spill.hpp"

#include <tuple>

#include "base/fail.hpp"
#include "base/float_env.hpp"
#include "base/thread.hpp"

namespace belay::detail {
namespace {

// About a tenth of a millisecond of PCIe.
constexpr std::size_t spilled_piece_bytes = std::size_t{2} << 20;
// A paced spill takes at most a tenth of the link's time.
constexpr int rest_per_work = 9;
constexpr std::chrono::microseconds poll_interval{20};

}  // namespace

// Pinning memory takes long, so the thread does that too, unless a budget may have to drop
// snapshots.
Spill::Spill(SnapshotPtr source, const std::function<SnapshotPtr()>& make_blank,
             const Budget& budget, bool is_paced)
    : source_(std::move(source)), pace_(is_paced ? Pace::slow : Pace::steady) {
  const auto work = [this, &budget] {
    const DefaultFloatEnv float_env;
    error_ = attempt([&] {
      if (!budget.is_limited()) make_room(budget);
      copy_all();
    });
    for (const auto& event : in_flight_) {
      const auto error = attempt([&] {
        if (event) event->wait();
      });
      if (!error_) error_ = error;
    }
    is_done_ = true;
  };
  const auto error = attempt([&] {
    target_ = make_blank();
    *target_ = *source_;
    if (budget.is_limited()) make_room(budget);
    thread_ = start_thread(work);
  });
  if (!error) return;
  error_ = error;
  is_done_ = true;
}

Spill::~Spill() { end_with(Pace::cancelled); }

void Spill::make_room(const Budget& budget) {
  BufferPool& pinned = source_->gpu()->pinned_pool();
  target_->replace_buffers([&](const ArraySpec& spec, const Buffer& buffer, std::uint64_t bytes) {
    if (buffer.space() != Space::device) return buffer;
    copies_.push_back({blaming(spec.name, [&] { return budget.acquire(pinned, bytes); }),
                       {buffer.data(), bytes}});
    copies_.back().to.seal().checksums = buffer.seal().checksums;
    return copies_.back().to;
  });
  for (std::size_t array = 0; array < source_->manifest().arrays.size(); ++array) {
    const SavedPatchesPtr& lent = source_->data(array).patches;
    if (!lent || !lent->is_borrowed_on(Space::device)) continue;
    blaming(source_->manifest().arrays[array].spec->name, [&] {
      copies_.push_back({budget.acquire(pinned, lent->bytes()), {}, lent});
      target_->set_patches(array, lent->in_one_slab(budget.acquire(budget.spaces().host_pool(),
                                                                   lent->index.capacity()),
                                                    copies_.back().to));
    });
  }
}

// The capture has been waited for, so these copies need wait for nothing.
void Spill::copy_all() {
  DeviceContext& gpu = *source_->gpu();
  for (auto& event : in_flight_) event = gpu.device().make_event();
  for (const auto& [to, from, patches] : copies_) {
    for (std::size_t at = 0; at < from.size() && pace_ != Pace::cancelled;
         at += spilled_piece_bytes)
      queue_piece(to.data() + at,
                  from.subspan(at, std::min(spilled_piece_bytes, from.size() - at)));
    if (!patches) continue;
    for (std::span<const PatchPiece> left = patches->pieces();
         !left.empty() && pace_ != Pace::cancelled;) {
      const auto began = std::chrono::steady_clock::now();
      const auto run = first_download(left);
      patches->download(run, to.data() + run.front().start, gpu, gpu.spill_stream());
      left = left.subspan(run.size());
      if (!left.empty()) rest_after(began);
    }
  }
}

// Unless it is paced, the next piece is queued before this one ends.
void Spill::queue_piece(std::byte* to, std::span<const std::byte> from) {
  DeviceContext& gpu = *source_->gpu();
  const auto began = std::chrono::steady_clock::now();
  std::swap(in_flight_[0], in_flight_[1]);
  gpu.device().copy(to, from.data(), from.size(), gpu.spill_stream());
  in_flight_[1]->record(gpu.spill_stream());
  // Waiting on an event would keep a core busy.
  Event& awaited = *in_flight_[pace_ == Pace::slow ? 1 : 0];
  while (pace_ < Pace::awaited && !awaited.is_done()) std::this_thread::sleep_for(poll_interval);
  awaited.wait();
  rest_after(began);
}

void Spill::rest_after(std::chrono::steady_clock::time_point began) {
  std::unique_lock lock(mutex_);
  pace_changed_.wait_for(lock, rest_per_work * (std::chrono::steady_clock::now() - began),
                         [&] { return pace_ != Pace::slow; });
}

void Spill::end_with(Pace pace) {
  {
    const std::scoped_lock lock(mutex_);
    pace_ = pace;
  }
  pace_changed_.notify_one();
  if (thread_.joinable()) thread_.join();
}

SnapshotPtr Spill::finish() {
  end_with(Pace::awaited);
  if (error_) throw Error(*error_);
  return target_;
}

}  // namespace belay::detail
