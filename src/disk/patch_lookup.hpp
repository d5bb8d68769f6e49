#pragma once

#include "boxes/box_tree.hpp"
#include "disk/checkpoint_file.hpp"

namespace belay::detail {

/// Reads single patches, or any boxes, of one name in a file, as CheckpointReader describes it.
class PatchLookup {
 public:
  PatchLookup(CheckpointFile& file, const StoredName& name);

  void read_patch(std::uint64_t key, std::span<std::byte> destination);
  std::uint64_t read_box(const BoxInfo& box, std::span<std::byte> destination,
                         std::optional<std::size_t> component);

 private:
  void require_size(std::uint64_t elements, std::span<std::byte> destination) const;

  CheckpointFile* file_;
  SpecPtr spec_;
  std::size_t array_;
  PatchTable table_;
  std::vector<KeyedPlace> by_key_;
  BoxTree boxes_;
};

}  // namespace belay::detail
