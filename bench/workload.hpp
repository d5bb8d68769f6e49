#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "belay/belay.hpp"
#include "harness.hpp"

namespace belay::bench {

enum class Storage { copied, shared, bound };

/// The benchmarks set every option themselves.
Options fixed_options(Options options = {});

/// Three float64 arrays, checked for NaN, and three int32 arrays, with room to copy them to.
class Workload {
 public:
  /// `bytes` is for all ranks together.
  Workload(std::uint64_t bytes, Storage storage);

  [[nodiscard]] Registry& state() { return state_; }
  [[nodiscard]] const std::vector<AnyArray>& arrays() const { return arrays_; }
  /// Of all ranks together.
  [[nodiscard]] std::uint64_t bytes() const;

  /// Gives every element a new value. Shared arrays get fresh buffers.
  void change();
  /// Counts the changes.
  [[nodiscard]] std::int32_t generation() const { return generation_; }
  [[nodiscard]] bool holds(std::int32_t generation) const;

  /// Touched memory for a copy of one array, with the same pages as the snapshots have.
  [[nodiscard]] std::span<std::byte> room_for(std::size_t array);
  /// One memcpy per array and, at the standard size, one memcpy of as many bytes in a row: glibc
  /// writes past the cache only for very large copies, and either way may be the faster.
  [[nodiscard]] std::vector<Timed> memcpy_baselines();
  /// A fresh malloc for each snapshot, filled through fmemopen, as CLAMR does it.
  [[nodiscard]] Timed fmemopen_baseline();

 private:
  Registry outside_;  // The application's own arrays, and the baselines' room.
  Registry state_;
  std::vector<AnyArray> arrays_;
  std::vector<AnyArray> rooms_;
  std::shared_ptr<void> last_malloc_;
  std::int32_t generation_ = 0;
};

}  // namespace belay::bench
