#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <vector>

#include "encode/block_pass.hpp"
#include "encode/range_check.hpp"
#include "memory/device_pass.hpp"
#include "memory/thread_team.hpp"

namespace belay::detail {

/// Copies, hashes, verifies, checks and sums a batch of arrays, reading each byte once.
class Pass {
 public:
  explicit Pass(int threads) : team_(threads), most_waiting_(threads > 1 ? 4096 : 64) {}

  void clear();
  /// The host's jobs may run at any time from here on: a list of a million would not stay in the
  /// cache until run().
  void add(const PassJob& job) {
    if (job.gpu != nullptr) return device_.add(job);
    if (jobs_.size() == most_waiting_) run_host_jobs();
    jobs_.push_back(job);
    read_ += job.source.size();
    if (job.destination != nullptr || job.target != nullptr) written_ += job.source.size();
  }
  [[nodiscard]] DevicePass& device() { return device_; }
  /// Returns each array's first job that has found something, in the order of their names.
  /// The host does its arrays while the GPU does its own, and both are done on return.
  std::span<const PassJob> run();

 private:
  /// What one thread keeps from job to job.
  struct Worker;

  void run_host_jobs();
  void run_blocks(Worker& worker, std::size_t index, std::uint64_t first, std::uint64_t end);
  /// Where the job after this one begins in the live state, or null.
  [[nodiscard]] const std::byte* start_after(std::size_t index) const;
  /// False if they are no such pair as the kernel takes, or need a closer look.
  bool run_pair(Worker& worker, std::size_t first, std::size_t second);
  void run_on_team();
  void keep_findings(std::span<const PassJob> jobs);

  DevicePass device_;
  ThreadTeam team_;
  std::size_t most_waiting_;
  NamedKernel kernel_ = fastest_kernel();
  std::vector<PassJob> jobs_;

  std::vector<PassJob> findings_;
  std::vector<std::uint64_t> block_ends_;
  std::uint64_t read_ = 0;     // By the jobs that wait.
  std::uint64_t written_ = 0;  // On the host, since clear().
  bool streaming_ = false;
  std::mutex sums_mutex_;
};

}  // namespace belay::detail
