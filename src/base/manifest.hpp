#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "base/array_spec.hpp"
#include "belay/snapshot_info.hpp"

namespace belay::detail {

/// This rank's part of one array or stream.
struct ArrayExtent {
  SpecPtr spec;
  std::uint64_t rows = 0;

  [[nodiscard]] std::uint64_t bytes() const { return rows * spec->row_bytes; }
};

using ConservedValues = std::map<std::string, double>;

/// What one rank's snapshot holds. Only rows and attributes differ between ranks, and partitioned
/// arrays of one layout have the same rows.
struct Manifest {
  SnapshotInfo info;
  std::uint32_t schema_version = 0;
  bool failed = false;  ///< See Contents::failed.
  Attributes attributes;
  std::shared_ptr<const ConservedValues> conserved;        ///< May be null.
  std::vector<ArrayExtent> arrays;                         ///< In the order of their names.
  std::shared_ptr<const std::vector<int>> process_grid{};  ///< May be null.

  [[nodiscard]] bool has_fields() const {
    return std::ranges::any_of(
        arrays, [](const ArrayExtent& array) { return array.spec->field != nullptr; });
  }
};

/// A snapshot as slower levels see it. It never changes, and any thread may read it.
class SnapshotView {
 public:
  virtual ~SnapshotView() = default;

  [[nodiscard]] virtual const Manifest& manifest() const = 0;

  /// Whether read() has to use its staging space, because the array is not plain host memory.
  [[nodiscard]] virtual bool needs_staging(std::size_t array) const = 0;
  /// `length` bytes from `offset`, which is a multiple of block_bytes unless the array is keyed: in
  /// place, or else brought into `staging`, which then has room for them. Not verified.
  [[nodiscard]] virtual std::span<const std::byte> read(std::size_t array, std::uint64_t offset,
                                                        std::size_t length,
                                                        std::span<std::byte> staging) const = 0;

  /// One per block, as taken with the snapshot. Empty if the ring's checksums are off.
  [[nodiscard]] virtual std::span<const std::uint64_t> checksums(std::size_t array) const = 0;
};

}  // namespace belay::detail
