#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "encode/block_pass.hpp"
#include "encode/range_check.hpp"
#include "memory/device_pass.hpp"
#include "memory/thread_team.hpp"

namespace belay::detail {

/// Copies, hashes, verifies and checks a batch of arrays, reading each byte once.
class Pass {
 public:
  explicit Pass(int threads) : team_(threads) {}

  void clear() { jobs_.clear(); }
  void add(const PassJob& job) { jobs_.push_back(job); }
  /// Returns the jobs, in the order added, with their findings. The host does its arrays while
  /// the GPU does its own, and both are done on return.
  std::span<const PassJob> run();

 private:
  /// What one thread keeps from job to job.
  struct Worker;

  void run_blocks(Worker& worker, std::size_t index, std::uint64_t first, std::uint64_t end);
  void run_on_team();

  DevicePass device_;
  ThreadTeam team_;
  BlockKernel kernel_ = fastest_kernel();
  std::vector<PassJob> jobs_;
  std::vector<std::uint64_t> block_ends_;
  bool streaming_ = false;
};

}  // namespace belay::detail
