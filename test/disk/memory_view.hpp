#pragma once

#include <algorithm>
#include <cstring>
#include <memory>
#include <vector>

#include "base/manifest.hpp"
#include "encode/block_pass.hpp"

namespace belay::test {

/// A snapshot in plain vectors. Add its arrays in the order of their names.
class MemoryView final : public detail::SnapshotView {
 public:
  detail::Manifest description;
  std::vector<std::vector<std::byte>> data;
  bool staged = false;  ///< Whether it acts as if its memory were a device's.
  bool checksummed = true;

  void add(const detail::SpecPtr& spec, std::span<const std::byte> bytes) {
    description.arrays.push_back({spec, bytes.size() / spec->row_bytes});
    data.emplace_back(bytes.begin(), bytes.end());
    auto& sums = checksums_.emplace_back();
    for (std::size_t at = 0; at < bytes.size(); at += detail::block_bytes) {
      sums.push_back(detail::block_checksum(
          bytes.subspan(at, std::min(detail::block_bytes, bytes.size() - at))));
    }
  }

  const detail::Manifest& manifest() const override { return description; }
  bool needs_staging(std::size_t) const override { return staged; }

  std::span<const std::byte> read(std::size_t array, std::uint64_t offset, std::size_t length,
                                  std::span<std::byte> staging) const override {
    const auto bytes = std::span(data[array]).subspan(offset, length);
    if (!staged) return bytes;
    std::memcpy(staging.data(), bytes.data(), length);
    return staging.first(length);
  }

  std::span<const std::uint64_t> checksums(std::size_t array) const override {
    return checksummed ? checksums_[array] : std::span<const std::uint64_t>();
  }

 private:
  std::vector<std::vector<std::uint64_t>> checksums_;
};

}  // namespace belay::test
