#pragma once

#include <span>
#include <vector>

#include "device/batch.hpp"
#include "memory/pass_job.hpp"

namespace belay::detail {

/// The device's share of a pass: one upload of a table and one kernel, however many arrays and
/// patches, and one more kernel if any patch is strided.
class DevicePass {
 public:
  /// Queues the jobs that involve the device on the application's stream.
  void start(std::span<const PassJob> jobs);
  /// Waits for that stream alone, and fills in the findings.
  void finish(std::span<PassJob> jobs);

 private:
  BatchJob checks_of(const PassJob& job);
  void add(const PassJob& job);
  void add_strided(const PassJob& job);
  void launch();

  DeviceContext* gpu_ = nullptr;
  HashKeys keys_ = hash_keys();
  std::vector<BatchJob> table_;
  std::vector<FieldRange> ranges_;
  std::vector<StridedJob> strided_;
  const ArraySpec* last_checked_ = nullptr;
  std::vector<BatchJob> checks_by_plane_;  // Of that one.
  std::uint64_t blocks_ = 0;
  Buffer pinned_table_;
  Buffer device_table_;
  Buffer findings_;  // Pinned: the kernel writes them straight to the host.
};

}  // namespace belay::detail
