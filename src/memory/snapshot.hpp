#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "base/manifest.hpp"
#include "mallocplus/device_context.hpp"
#include "mallocplus/loan.hpp"
#include "memory/packed_buffer.hpp"
#include "memory/saved_patches.hpp"

namespace belay::detail {

/// One rank's saved state in memory. It is filled once, and after it was accepted it changes only
/// by being packed.
class Snapshot final : public SnapshotView {
 public:
  struct Data {
    Buffer buffer{};  ///< Null if the array is empty.
    std::uint64_t ghost_rows = 0;
    bool is_reference = false;        ///< The live array held the same buffer.
    SavedPatchesPtr patches{};        ///< In place of the buffer. They read as one array.
    std::vector<PackedPtr> packed{};  ///< For the buffer or each slab, in its place unless null.
    LoanPtr loan{};                   ///< If the buffer or the patches are the application's.
  };
  using Replace = std::function<Buffer(const ArraySpec&, const Buffer&, std::uint64_t bytes)>;

  [[nodiscard]] const Manifest& manifest() const override { return manifest_; }
  [[nodiscard]] bool needs_staging(std::size_t array) const override {
    return data_[array].patches || data_[array].buffer.space() == Space::device;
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
  /// Calls `visit(spec, buffer, bytes)` for each array and each slab of patches, always in the
  /// same order. The buffer may be null.
  template <class Visit>
  void for_each_buffer(Visit&& visit) const {
    for (std::size_t array = 0; array < data_.size(); ++array) {
      const ArrayExtent& extent = manifest_.arrays[array];
      if (!data_[array].patches) {
        visit(*extent.spec, data_[array].buffer, extent.bytes());
        continue;
      }
      for (const Slab& slab : data_[array].patches->slabs)
        visit(*extent.spec, slab.buffer, slab.bytes);
    }
  }
  /// Null unless the state had device arrays.
  [[nodiscard]] DeviceContext* gpu() const { return gpu_.get(); }

  // For filling it.
  [[nodiscard]] Manifest& edit_manifest() { return manifest_; }
  void add(ArrayExtent extent, Data data);
  void set_patches(std::size_t array, SavedPatchesPtr patches) {
    data_[array].patches = std::move(patches);
    data_[array].loan.reset();
  }
  void sort_by_name();
  void set_gpu(const std::shared_ptr<DeviceContext>& gpu) { gpu_ = gpu; }
  /// In the order of for_each_buffer, each buffer becomes what `replace` returns for it.
  void replace_buffers(const Replace& replace);
  /// Write-protects the buffers that it shares with the application, if the pool does that.
  void protect() const;
  /// Lets go of each buffer for which `packed_form` has one. It must then be unpacked to be read.
  void pack(const std::function<PackedPtr(const Buffer&)>& packed_form);
  [[nodiscard]] bool is_packed() const { return is_packed_; }
  [[nodiscard]] std::shared_ptr<Snapshot> unpacked(const Budget& budget) const;
  /// A snapshot of just this array, which can be read.
  [[nodiscard]] Snapshot unpacked_array(std::size_t array, const Budget& budget) const;
  /// Keeps the room in its lists, so that using it again allocates nothing.
  void clear();

 private:
  void replace_buffers_of(std::size_t array, const Replace& replace);
  void unpack(std::size_t array, const Budget& budget);

  std::shared_ptr<DeviceContext> gpu_;
  Manifest manifest_;
  std::vector<Data> data_;
  bool is_packed_ = false;
};

using SnapshotPtr = std::shared_ptr<Snapshot>;

}  // namespace belay::detail
