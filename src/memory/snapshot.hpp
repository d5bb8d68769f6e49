#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "base/manifest.hpp"
#include "mallocplus/device_context.hpp"

namespace belay::detail {

/// One rank's saved state in memory. It is filled once, and never changes after it was accepted.
class Snapshot final : public SnapshotView {
 public:
  struct Data {
    Buffer buffer{};  ///< Null if the array is empty.
    std::uint64_t ghost_rows = 0;
    bool is_reference = false;  ///< The live array held the same buffer.
  };

  [[nodiscard]] const Manifest& manifest() const override { return manifest_; }
  [[nodiscard]] bool needs_staging(std::size_t array) const override {
    return data_[array].buffer.space() == Space::device;
  }
  [[nodiscard]] std::span<const std::byte> read(std::size_t array, std::uint64_t offset,
                                                std::size_t length,
                                                std::span<std::byte> staging) const override;
  [[nodiscard]] std::span<const std::uint64_t> checksums(std::size_t array) const override;

  [[nodiscard]] const SnapshotInfo& info() const { return manifest_.info; }
  [[nodiscard]] const Data& data(std::size_t array) const { return data_[array]; }
  /// In the space of its buffer.
  [[nodiscard]] std::span<const std::byte> bytes(std::size_t array) const;
  [[nodiscard]] std::uint64_t total_bytes() const;
  [[nodiscard]] std::uint64_t device_bytes() const;
  /// Null unless the state had device arrays.
  [[nodiscard]] DeviceContext* gpu() const { return gpu_.get(); }

  // For filling it.
  [[nodiscard]] Manifest& edit_manifest() { return manifest_; }
  void add(ArrayExtent extent, Data data);
  void sort_by_name();
  void set_gpu(const std::shared_ptr<DeviceContext>& gpu) { gpu_ = gpu; }
  void replace_buffer(std::size_t array, Buffer buffer) { data_[array].buffer = std::move(buffer); }
  /// Write-protects the buffers that it shares with the application, if the pool does that.
  void protect() const;
  /// Keeps the room in its lists, so that using it again allocates nothing.
  void clear();

 private:
  std::shared_ptr<DeviceContext> gpu_;
  Manifest manifest_;
  std::vector<Data> data_;
};

using SnapshotPtr = std::shared_ptr<Snapshot>;

}  // namespace belay::detail
