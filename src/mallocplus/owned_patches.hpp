#pragma once

#include <cstdint>
#include <unordered_map>

#include "base/array_spec.hpp"
#include "belay/patches.hpp"
#include "mallocplus/spaces.hpp"

namespace belay::detail {

/// Patches in the registry's own memory, each within its ghost cells.
class OwnedPatches {
 public:
  /// All zeros.
  Patch<void> add(Spaces& spaces, const ArraySpec& spec, const PatchInfo& info);
  void remove(std::uint64_t key);
  /// Throws ErrorCode::unknown_name if there is none.
  [[nodiscard]] Patch<void> view(const ArraySpec& spec, std::uint64_t key) const;
  void note_change(std::uint64_t key);

  [[nodiscard]] std::uint64_t size() const { return patches_.size(); }
  [[nodiscard]] bool contains(std::uint64_t key) const { return patches_.contains(key); }
  [[nodiscard]] std::vector<PatchInfo> sorted() const;
  void list(const ArraySpec& spec, AnyPatchList& list) const;
  [[nodiscard]] std::uint64_t capacity_bytes() const;

 private:
  struct Held {
    Shape shape;
    Buffer buffer;
    std::uint64_t version;
  };

  static Patch<void> view_of(const ArraySpec& spec, std::uint64_t key, const Held& held);
  void require(std::uint64_t key) const;

  std::unordered_map<std::uint64_t, Held> patches_;
  std::uint64_t changes_ = 0;
};

}  // namespace belay::detail
