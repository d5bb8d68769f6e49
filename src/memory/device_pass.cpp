#include "memory/device_pass.hpp"

#include <algorithm>
#include <tuple>

#include "base/fail.hpp"
#include "device/batch_kernel.hpp"
#include "encode/block_pass.hpp"
#include "encode/range_check.hpp"

namespace belay::detail {
namespace {

static_assert(batch_kernel::block_bytes == block_bytes && no_bad_element == nowhere);

bool crosses(const PassJob& job) {
  return job.destination != nullptr && job.source_space != job.destination_space;
}

bool needs_kernel(const PassJob& job) {
  return job.source_space == Space::device && !job.source.empty() &&
         job.striding != Striding::scatter &&
         (job.check || job.checksums != nullptr || job.expected != nullptr || !crosses(job));
}

void grow(Buffer& buffer, BufferPool& pool, std::uint64_t bytes) {
  if (buffer.capacity() < bytes) buffer = pool.acquire(bytes + (bytes / 2));
}

}  // namespace

void DevicePass::start(std::span<const PassJob> jobs) {
  gpu_ = nullptr;
  table_.clear();
  ranges_.clear();
  strided_.clear();
  last_checked_ = nullptr;
  blocks_ = 0;
  for (const PassJob& job : jobs) {
    if (job.gpu != nullptr) gpu_ = job.gpu;
    if (job.gpu != nullptr && job.striding != Striding::none) add_strided(job);
    if (needs_kernel(job)) add(job);
  }
  if (gpu_ == nullptr) return;
  try {
    if (blocks_ != 0 || !strided_.empty()) launch();
    for (const PassJob& job : jobs) {
      if (!crosses(job) || job.source.empty()) continue;
      gpu_->device().copy(job.destination, job.source.data(), job.source.size(), gpu_->stream());
    }
  } catch (...) {
    // What is already queued must not run on buffers that have gone back to a pool.
    std::ignore = attempt([&] { gpu_->wait(); });
    throw;
  }
}

BatchJob DevicePass::checks_of(const PassJob& job) {
  if (std::exchange(last_checked_, job.spec) != job.spec) checks_by_plane_.clear();
  if (checks_by_plane_.size() <= job.plane) checks_by_plane_.resize(job.plane + 1);
  BatchJob& made = checks_by_plane_[job.plane];
  if (made.ranges != 0) return made;
  const ElementType& type = job.spec->type;
  const std::span<const Checks> checks = job.spec->checks_of(job.plane);

  made.first_range = static_cast<std::uint32_t>(ranges_.size());
  for (const Checks& of_lane : checks) {
    const auto add_range = [&](const Field& field, std::uint64_t min, std::uint64_t max) {
      ranges_.push_back({min, max, made.element_bytes + static_cast<std::uint32_t>(field.offset),
                         static_cast<std::uint32_t>(field.count), field.scalar});
    };
    if (of_lane.enabled) for_each_range(type, of_lane, add_range);
    made.element_bytes += static_cast<std::uint32_t>(type.size());
  }
  made.ranges = static_cast<std::uint32_t>(ranges_.size()) - made.first_range;
  const bool is_uniform = checks.size() == 1 && lane_range(type, checks[0]).lane != Lane::none;
  made.uniform = is_uniform ? ranges_.back().scalar : Scalar::byte;
  return made;
}

void DevicePass::add(const PassJob& job) {
  BatchJob entry =
      job.check ? checks_of(job) : BatchJob{nullptr, nullptr, 0, 0, 1, 0, 0, Scalar::byte};
  // What is gathered first is then hashed and checked in its copy.
  const bool is_gathered = job.striding == Striding::gather;
  entry.source = is_gathered ? job.destination : job.source.data();
  entry.destination = is_gathered || crosses(job) ? nullptr : job.destination;
  entry.bytes = job.source.size();
  entry.first_block = blocks_;
  table_.push_back(entry);
  blocks_ += block_count(job.source.size());
}

void DevicePass::add_strided(const PassJob& job) {
  const LivePatch& patch = *job.patch;
  const bool scatters = job.striding == Striding::scatter;
  StridedJob entry{patch.data,
                   scatters ? const_cast<std::byte*>(job.source.data()) : job.destination,
                   job.patch_offset / job.spec->row_bytes,
                   static_cast<std::uint32_t>(job.source.size()),
                   static_cast<std::uint32_t>(job.spec->row_bytes),
                   patch.dimensions,
                   scatters,
                   {},
                   {}};
  std::copy_n(patch.extents, patch.dimensions, entry.extents.begin());
  std::copy_n(patch.strides(), patch.dimensions, entry.strides.begin());
  strided_.push_back(entry);
}

void DevicePass::launch() {
  const std::array parts{std::as_bytes(std::span<const HashKeys>(&keys_, 1)),
                         std::as_bytes(std::span(table_)), std::as_bytes(std::span(ranges_)),
                         std::as_bytes(std::span(strided_))};
  const std::size_t strided_from = parts[0].size() + parts[1].size() + parts[2].size();
  const std::size_t bytes = strided_from + parts[3].size();
  grow(findings_, gpu_->pinned_pool(), blocks_ * sizeof(BlockFinding));
  grow(pinned_table_, gpu_->pinned_pool(), bytes);
  std::byte* next = pinned_table_.data();
  for (const auto& part : parts) next = std::ranges::copy(part, next).out;

  // On a full GPU the kernel reads its table from the host, slowly.
  const std::byte* base = pinned_table_.data();
  if (!attempt([&] { grow(device_table_, gpu_->device_pool(), bytes); })) {
    gpu_->device().copy(device_table_.data(), base, bytes, gpu_->stream());
    base = device_table_.data();
  }
  if (!strided_.empty()) {
    gpu_->device().launch(
        StridedBatch{reinterpret_cast<const StridedJob*>(base + strided_from), strided_.size()},
        gpu_->stream());
  }
  if (blocks_ == 0) return;
  gpu_->device().launch(
      Batch{reinterpret_cast<const HashKeys*>(base),
            reinterpret_cast<const BatchJob*>(base + parts[0].size()),
            reinterpret_cast<const FieldRange*>(base + parts[0].size() + parts[1].size()),
            reinterpret_cast<BlockFinding*>(findings_.data()),
            static_cast<std::uint32_t>(table_.size()), blocks_},
      gpu_->stream());
}

void DevicePass::finish(std::span<PassJob> jobs) {
  if (gpu_ == nullptr) return;
  gpu_->wait();
  const auto* finding = reinterpret_cast<const BlockFinding*>(findings_.data());
  for (PassJob& job : jobs) {
    if (!needs_kernel(job)) continue;
    for (std::uint64_t block = 0; block < block_count(job.source.size()); ++block, ++finding) {
      job.first_bad_element = std::min(job.first_bad_element, finding->first_bad_element);
      if (job.checksums != nullptr) job.checksums[block] = finding->checksum;
      if (job.expected != nullptr && job.expected[block] != finding->checksum) {
        job.first_damaged_block = std::min(job.first_damaged_block, block);
      }
    }
  }
}

}  // namespace belay::detail
