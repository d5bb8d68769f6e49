#include "memory/device_pass.hpp"

#include <algorithm>
#include <tuple>

#include "base/fail.hpp"

namespace belay::detail {

void DevicePass::clear() {
  gpu_ = nullptr;
  once_.clear();
  batches_.clear();
  crossings_.clear();
  kept_.remove_if([](const KeptBatch& kept) { return kept.key.arrangement.expired(); });
}

void DevicePass::add(const PassJob& job) {
  gpu_ = job.gpu;
  if (job.source.empty()) return;
  if (job.destination == nullptr || job.source_space == job.destination_space)
    return once_.add(job);
  crossings_.push_back(job);
  const bool reads =
      job.check || job.checksums != nullptr || job.expected != nullptr || job.summands != nullptr;
  if (job.source_space != Space::device || !reads) return;
  PassJob reading = job;
  reading.destination = nullptr;
  once_.add(reading);
}

void DevicePass::add(DeviceBatch& batch) {
  if (!batch.empty()) batches_.push_back(&batch);
}

KeptBatch& DevicePass::kept_batch(KeptBatch::Key key) {
  const auto arrangement = key.arrangement.lock();
  auto kept = std::ranges::find_if(kept_, [&](const KeptBatch& other) {
    return other.key.spec->name == key.spec->name && other.key.copies == key.copies;
  });
  if (kept == kept_.end()) kept = kept_.insert(kept_.end(), KeptBatch{});
  kept->is_complete = kept->is_complete && kept->key.spec == key.spec &&
                      kept->key.arrangement.lock() == arrangement &&
                      kept->key.checksums == key.checksums && kept->key.summands == key.summands;
  kept->key = std::move(key);
  if (!kept->is_complete) kept->batch.clear();
  return *kept;
}

void DevicePass::start() {
  if (gpu_ == nullptr) return;
  add(once_);
  try {
    DeviceStream stream = gpu_->stream();
    for (DeviceBatch* batch : batches_) batch->launch(*gpu_, stream, true);
    for (const PassJob& job : crossings_)
      gpu_->device().copy(job.destination, job.source.data(), job.source.size(), stream);
  } catch (...) {
    // What is already queued must not run on buffers that have gone back to a pool.
    std::ignore = attempt([&] { gpu_->wait(); });
    throw;
  }
}

std::span<const PassJob> DevicePass::finish() {
  findings_.clear();
  if (gpu_ == nullptr) return {};
  gpu_->wait();
  for (DeviceBatch* batch : batches_) batch->finish(findings_);
  return findings_;
}

}  // namespace belay::detail
