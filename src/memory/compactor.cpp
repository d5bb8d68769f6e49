#include "memory/compactor.hpp"

#include <algorithm>
#include <map>

#include "base/fail.hpp"
#include "base/float_env.hpp"
#include "base/thread.hpp"

namespace belay::detail {
namespace {

// Less would save less than it costs to keep track of.
constexpr std::uint64_t least_packed_bytes = 4096;

// A slower level may be reading the others.
bool is_only_in_ring(const SnapshotPtr& snapshot) { return snapshot.use_count() == 1; }

}  // namespace

std::uint64_t Compactor::room_for(std::uint64_t bytes) const {
  const auto staging = std::min<std::uint64_t>(bytes, 5 * block_bytes);
  return static_cast<std::uint64_t>(1.25 * ratio_ * static_cast<double>(bytes)) + staging;
}

void Compactor::start(std::span<const SnapshotPtr> snapshots, const Budget& budget) {
  std::map<const std::byte*, Task> by_address;
  for (const SnapshotPtr& snapshot : snapshots) {
    if (!is_only_in_ring(snapshot)) continue;
    snapshot->for_each_buffer(
        [&](const ArraySpec& spec, const Buffer& buffer, std::uint64_t bytes) {
          if (!buffer || buffer.is_borrowed() || bytes < least_packed_bytes ||
              buffer.seal().is_incompressible)
            return;
          Task& task = by_address[buffer.data()];
          task.source = {buffer, bytes, spec.row_bytes};
          ++task.holders;
        });
  }
  for (auto& [address, task] : by_address) {
    if (task.source.buffer.holders() == task.holders + 1) tasks_.push_back(std::move(task));
  }
  if (tasks_.empty()) return;
  stop_ = false;
  done_ = false;
  BufferPool& pool = budget.spaces().host_pool();
  thread_ = start_thread([this, &pool, limit = budget.limit_for(pool)] { run(pool, limit); });
}

// What fails stays as it is, which costs only room.
void Compactor::run(BufferPool& pool, std::uint64_t limit) {
  const DefaultFloatEnv float_env;
  for (Task& task : tasks_) {
    if (stop_) break;
    std::ignore = attempt([&] {
      task.is_incompressible = !PackedBuffer::is_worth_packing(task.source, method_);
      if (task.is_incompressible) return;
      task.packed = PackedBuffer::pack(task.source, method_, pool, limit, stop_);
    });
  }
  done_ = true;
}

void Compactor::finish(std::span<const SnapshotPtr> snapshots) {
  if (!is_started()) return;
  thread_.join();
  learn_ratio();
  const std::vector<Task> tasks = std::exchange(tasks_, {});
  const auto packed_form = [&](const Buffer& buffer) -> PackedPtr {
    const auto task = std::ranges::lower_bound(
        tasks, buffer.data(), {}, [](const Task& done) { return done.source.buffer.data(); });
    return task != tasks.end() && task->source.buffer == buffer ? task->packed : nullptr;
  };
  for (const Task& task : tasks)
    task.source.buffer.seal().is_incompressible = task.is_incompressible;
  for (const SnapshotPtr& snapshot : snapshots) {
    if (is_only_in_ring(snapshot)) snapshot->pack(packed_form);
  }
}

void Compactor::learn_ratio() {
  double before = 0;
  double after = 0;
  bool fell_short = false;
  for (const Task& task : tasks_) {
    before += static_cast<double>(task.source.bytes);
    if (task.packed) after += static_cast<double>(task.packed->packed_bytes());
    fell_short = fell_short || (!task.packed && !task.is_incompressible);
  }
  ratio_ = fell_short ? std::clamp(2 * ratio_, 0.1, 1.0) : after / before;
}

void Compactor::cancel() {
  stop_ = true;
  if (is_started()) thread_.join();
  tasks_.clear();
}

}  // namespace belay::detail
