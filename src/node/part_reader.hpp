#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "belay/error.hpp"
#include "io/file_system.hpp"
#include "node/part_format.hpp"

// Reading the files of a slot. All calls are local.

namespace belay::detail {

struct FoundPart {
  std::filesystem::path path;
  PartName name;
  /// From the first sound copy. Empty if there is a problem, or if the file was only just made.
  std::optional<PartHeader> header{};
  std::optional<Error> problem{};

  [[nodiscard]] bool is_of(const SlotCopy& copy) const {
    return header && header->state != PartState::blank && header->copy.stamp == copy.stamp;
  }
  [[nodiscard]] bool is_committed() const {
    return header && header->state == PartState::committed;
  }
};

/// Never throws for what is wrong with the file.
FoundPart find_part(FileSystem& files, const std::filesystem::path& path, PartName name);

struct PartDamage {
  std::vector<std::uint64_t> blocks;  ///< That are damaged, in rising order.
  std::vector<std::string> framing;   ///< What else is, in words.

  [[nodiscard]] bool any() const { return !blocks.empty() || !framing.empty(); }
};

class PartReader {
 public:
  /// Throws if the file cannot be opened, or is too short to hold its first table.
  PartReader(FileSystem& files, std::filesystem::path path, PartHeader header);

  [[nodiscard]] const std::filesystem::path& path() const { return path_; }
  [[nodiscard]] const PartHeader& header() const { return header_; }

  /// Reads every byte. What cannot be read counts as damaged.
  [[nodiscard]] PartDamage check();
  /// A range of its blocks' bytes. Throws unless they are the ones that were written.
  void read(std::uint64_t offset, std::span<std::byte> bytes);
  void read_unverified(std::uint64_t offset, std::span<std::byte> bytes);

 private:
  [[nodiscard]] std::string read_framing(std::uint64_t offset, std::size_t length);
  void read_block(std::uint64_t block, std::span<std::byte> bytes);

  std::filesystem::path path_;
  PartHeader header_;
  std::unique_ptr<File> file_;
  std::vector<std::string> tables_;  // The sound one, or both if neither is.
  std::vector<std::byte> block_;
  std::optional<std::uint64_t> block_held_;
};

}  // namespace belay::detail
