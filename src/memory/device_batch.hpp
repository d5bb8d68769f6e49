#pragma once

#include <span>
#include <vector>

#include "belay/exact_sum.hpp"
#include "device/batch.hpp"
#include "memory/pass_job.hpp"

namespace belay::detail {

/// Jobs on the GPU as one table for one kernel. It can be launched again and again.
class DeviceBatch {
 public:
  DeviceBatch() { clear(); }

  void clear();
  /// If the job's destination lies in a slab, `slab` is its number from 1, and it may move.
  void add(const PassJob& job, std::uint32_t slab = 0, const std::byte* slab_start = nullptr);
  [[nodiscard]] bool empty() const { return jobs_.empty(); }

  /// For the next launch.
  void move_slab(std::uint32_t slab, const std::byte* start) {
    bases_[slab] = reinterpret_cast<std::uintptr_t>(start);
  }
  /// From where the jobs said, by this many bytes.
  void shift_checksums(std::uintptr_t bytes) { checksum_shift_ = bytes; }

  /// On any but the application's stream, the kernel reads its table from the host.
  void launch(DeviceContext& gpu, DeviceStream stream, bool is_applications);
  /// Once the stream has been waited for: stores the checksums, adds to the sums, and appends the
  /// jobs that have found something.
  void finish(std::vector<PassJob>& findings);

 private:
  BatchPlace place_of(const LivePatch& patch, std::size_t element_bytes);
  std::uint32_t checks_of(const PassJob& job);
  std::uint32_t terms_of(const PassJob& job, const Summand& summand);
  void add_entry(BatchJob entry);
  void report(std::vector<PassJob>& findings) const;

  struct Added {
    PassJob job;
    std::uint64_t first_block;
  };

  std::vector<Added> jobs_;
  std::vector<std::uintptr_t> checksum_places_;  // For each block, or 0.
  std::uintptr_t checksum_shift_ = 0;
  bool compares_ = false;

  std::vector<std::uint64_t> bases_;
  std::vector<ExactSum*> totals_;
  std::vector<BatchJob> table_;
  std::vector<PatchForm> forms_;
  std::vector<BatchChecks> checks_;
  std::vector<FieldRange> ranges_;
  std::vector<BatchTerms> terms_;
  std::vector<double> picks_;

  // So that neighbouring jobs share what they have in common.
  std::array<std::pair<const std::uint64_t*, std::uint32_t>, 2> last_forms_;
  const ArraySpec* last_checked_ = nullptr;
  std::vector<std::uint32_t> checks_by_plane_;
  std::vector<std::pair<const Summand*, std::uint32_t>> first_picks_;

  bool is_uploaded_ = false;
  Buffer pinned_table_;
  Buffer device_table_;
  Buffer findings_;  // Pinned: the kernel writes them straight to the host.
};

}  // namespace belay::detail
