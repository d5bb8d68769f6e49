#include "memory/pass.hpp"

#include <algorithm>
#include <atomic>

namespace belay::detail {
namespace {

// From here on a copy would push the solver's data out of the cache, and is not found there anyway.
constexpr std::uint64_t streaming_from = std::uint64_t{4} << 20;
// Below this, waking threads costs more than they save.
constexpr std::uint64_t threads_from = std::uint64_t{2} << 20;
constexpr std::uint64_t blocks_per_share = 8;

std::uint64_t host_blocks(const PassJob& job) {
  return job.gpu != nullptr ? 0 : block_count(job.source.size());
}

void lower_to(std::uint64_t& shared, std::uint64_t value) {
  const std::atomic_ref<std::uint64_t> lowest(shared);
  std::uint64_t seen = lowest.load();
  while (value < seen && !lowest.compare_exchange_weak(seen, value)) {
  }
}

// Looks at every element that overlaps the block.
void find_bad_element(PassJob& job, std::uint64_t offset, std::uint64_t bytes) {
  const std::size_t size = job.spec->type.size();
  const std::uint64_t first = offset / size;
  const std::uint64_t end = (offset + bytes + size - 1) / size;
  const auto elements = job.source.subspan(first * size, (end - first) * size);
  if (const auto bad = first_out_of_range(job.spec->type, job.spec->options.checks, elements)) {
    lower_to(job.first_bad_element, first + *bad);
  }
}

}  // namespace

std::span<const PassJob> Pass::run() {
  std::uint64_t read = 0;
  std::uint64_t written = 0;
  device_.start(jobs_);
  for (const PassJob& job : jobs_) {
    if (job.gpu != nullptr) continue;
    read += job.source.size();
    if (job.destination != nullptr) written += job.source.size();
  }
  streaming_ = written >= streaming_from;
  if (team_.has_helpers() && read >= threads_from) {
    run_on_team();
  } else {
    for (PassJob& job : jobs_) run_blocks(job, 0, host_blocks(job));
    if (streaming_) finish_streaming();
  }
  device_.finish(jobs_);
  return jobs_;
}

void Pass::run_blocks(PassJob& job, std::uint64_t first, std::uint64_t end) const {
  if (first == end) return;
  const LaneRange range =
      job.check ? lane_range(job.spec->type, job.spec->options.checks) : LaneRange{};
  const bool hash = job.checksums != nullptr || job.expected != nullptr;
  for (std::uint64_t block = first; block < end; ++block) {
    const std::uint64_t offset = block * block_bytes;
    const std::size_t bytes = std::min<std::uint64_t>(block_bytes, job.source.size() - offset);
    const BlockResult result =
        kernel_({job.source.data() + offset, job.destination ? job.destination + offset : nullptr,
                 bytes, hash, streaming_, range.lane, range.min, range.max});
    if (job.checksums != nullptr) job.checksums[block] = result.checksum;
    if (job.expected != nullptr && job.expected[block] != result.checksum) {
      lower_to(job.first_damaged_block, block);
    }
    if (job.check && (range.lane == Lane::none || !result.in_range)) {
      find_bad_element(job, offset, bytes);
    }
  }
}

// Threads take small shares as they come free, so one that is descheduled holds up little.
void Pass::run_on_team() {
  share_ends_.clear();
  std::uint64_t shares = 0;
  for (const PassJob& job : jobs_) {
    shares += (host_blocks(job) + blocks_per_share - 1) / blocks_per_share;
    share_ends_.push_back(shares);
  }
  std::atomic<std::uint64_t> next = 0;
  auto work = [&] {
    std::size_t index = 0;
    for (std::uint64_t share = next++; share < shares; share = next++) {
      while (share_ends_[index] <= share) ++index;
      PassJob& job = jobs_[index];
      const std::uint64_t first =
          (share - (index == 0 ? 0 : share_ends_[index - 1])) * blocks_per_share;
      run_blocks(job, first, std::min(first + blocks_per_share, host_blocks(job)));
    }
    finish_streaming();
  };
  team_.run(work);
}

}  // namespace belay::detail
