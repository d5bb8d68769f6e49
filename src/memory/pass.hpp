#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "base/array_spec.hpp"
#include "encode/block_pass.hpp"
#include "encode/range_check.hpp"
#include "memory/thread_team.hpp"

namespace belay::detail {

inline constexpr std::uint64_t nowhere = UINT64_MAX;

/// One array's part in a pass. Whatever is null is left out.
struct PassJob {
  const ArraySpec* spec = nullptr;
  std::span<const std::byte> source{};
  std::byte* destination = nullptr;
  std::uint64_t* checksums = nullptr;       ///< To be filled in.
  const std::uint64_t* expected = nullptr;  ///< To be compared.
  bool check = false;                       ///< Run the spec's checks.

  std::uint64_t first_bad_element = nowhere;
  std::uint64_t first_damaged_block = nowhere;
};

/// Copies, hashes, verifies and checks a batch of arrays, reading each byte once.
class Pass {
 public:
  explicit Pass(int threads) : team_(threads) {}

  void clear() { jobs_.clear(); }
  void add(const PassJob& job) { jobs_.push_back(job); }
  /// Returns the jobs, in the order added, with their findings.
  std::span<const PassJob> run();

 private:
  void run_blocks(PassJob& job, std::uint64_t first, std::uint64_t end) const;
  void run_on_team();

  ThreadTeam team_;
  BlockKernel kernel_ = fastest_kernel();
  std::vector<PassJob> jobs_;
  std::vector<std::uint64_t> share_ends_;
  bool streaming_ = false;
};

}  // namespace belay::detail
