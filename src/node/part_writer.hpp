#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "node/part_format.hpp"
#include "node/private_storage.hpp"

namespace belay::detail {

/// One file of a slot, written again and again in place. Local. After an error, drop it.
class PartWriter {
 public:
  PartWriter(FileSystem& files, std::filesystem::path path)
      : files_(files), path_(std::move(path)) {}

  /// Durably blanks the file, and reserves room for `header.bytes`. With `full`, it forgets which
  /// blocks it holds.
  void begin(PartHeader header, bool full);

  /// A block's origin is a checksum of whatever determines it.
  [[nodiscard]] bool holds(std::uint64_t block, std::uint64_t origin) const {
    return origins_[block] == origin;
  }
  [[nodiscard]] bool holds_any(std::uint64_t block) const { return origins_[block].has_value(); }
  /// Returns the checksum of what was written, which is also the default origin.
  std::uint64_t write(std::uint64_t block, std::span<const std::byte> bytes,
                      std::optional<std::uint64_t> origin = std::nullopt);
  /// After the last block: computes the digest.
  void finish();
  /// What has been written, in place or in `room`. Not verified.
  [[nodiscard]] std::span<const std::byte> read(std::uint64_t offset, std::span<std::byte> room);

  void seal();
  void commit();

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const PartHeader& header() const { return header_; }
  [[nodiscard]] std::span<const std::uint64_t> checksums() const { return checksums_; }

 private:
  FileSystem& files_;
  std::filesystem::path path_;
  std::optional<PrivateFile> private_;
  std::unique_ptr<File> file_;
  std::byte* mapping_ = nullptr;
  PartHeader header_;
  std::vector<std::uint64_t> checksums_;
  std::vector<std::optional<std::uint64_t>> origins_;
};

/// Durably rewrites both copies of a header.
void write_state(File& file, PartHeader header, PartState state);

}  // namespace belay::detail
