#pragma once

#include <list>
#include <span>
#include <vector>

#include "memory/device_batch.hpp"

namespace belay::detail {

/// The jobs for one name of patches, which serve again for as long as those keep their places.
struct KeptBatch {
  struct Key {
    std::weak_ptr<const void> arrangement;
    SpecPtr spec;
    bool copies = false;
    bool checksums = false;
    std::size_t summands = 0;
  };

  Key key;
  bool is_complete = false;
  DeviceBatch batch{};
  // Of the copy for which it was made.
  std::vector<std::byte> index{};
  std::uintptr_t index_address = 0;
  std::uint64_t pieces = 0;
  std::uint64_t key_hash = 0;
  std::vector<std::uint64_t> slab_bytes{};
};

/// The device's share of a pass: one kernel for all arrays, and one for each name of patches.
class DevicePass {
 public:
  void clear();
  void add(const PassJob& job);
  /// Even if it is given no job, the pass waits for this GPU's stream.
  void wait_for(DeviceContext& gpu) { gpu_ = &gpu; }
  /// If it is not complete, it is empty and to be filled.
  [[nodiscard]] KeptBatch& kept_batch(KeptBatch::Key key);
  void add(DeviceBatch& batch);

  /// Queues the work on the application's stream.
  void start();
  /// Waits for that stream alone, and returns the jobs that have found something.
  std::span<const PassJob> finish();

 private:
  DeviceContext* gpu_ = nullptr;
  DeviceBatch once_;
  std::list<KeptBatch> kept_;
  std::vector<DeviceBatch*> batches_;
  std::vector<PassJob> crossings_;  // Copies between the host and the device.
  std::vector<PassJob> findings_;
};

}  // namespace belay::detail
