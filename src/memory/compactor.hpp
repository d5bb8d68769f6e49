#pragma once

#include <atomic>
#include <span>
#include <thread>
#include <vector>

#include "memory/packed_buffer.hpp"
#include "memory/snapshot.hpp"

namespace belay::detail {

/// Compresses older snapshots on a thread of its own, which only reads them. They change in
/// finish(), on the caller's thread. Local.
class Compactor {
 public:
  explicit Compactor(Compression method) : method_(method) {}
  Compactor(const Compactor&) = delete;
  Compactor& operator=(const Compactor&) = delete;
  ~Compactor() { cancel(); }

  [[nodiscard]] bool is_started() const { return thread_.joinable(); }
  [[nodiscard]] bool is_done() const { return done_; }
  /// The room to leave for compressing this many bytes, going by the last time.
  [[nodiscard]] std::uint64_t room_for(std::uint64_t bytes) const;

  /// On the buffers that nothing but these snapshots holds. Only if !is_started().
  void start(std::span<const SnapshotPtr> snapshots, const Budget& budget);
  /// Waits, and puts what it has compressed into the snapshots.
  void finish(std::span<const SnapshotPtr> snapshots);
  void cancel();

 private:
  struct Task {
    PackedBuffer::Source source;
    std::uint32_t holders = 0;
    PackedPtr packed{};
    bool is_incompressible = false;
  };

  void run(BufferPool& pool, std::uint64_t limit);
  void learn_ratio();

  Compression method_;
  double ratio_ = 0.5;
  std::vector<Task> tasks_;  // In the order of their addresses.
  std::atomic<bool> stop_ = false;
  std::atomic<bool> done_ = false;
  std::thread thread_;
};

}  // namespace belay::detail
