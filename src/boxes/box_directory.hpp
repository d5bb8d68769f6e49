#pragma once

// Holds the boxes of all ranks against each other. The domain is cut into bins, and each bin is
// settled on a rank that its number picks, so no rank sees much more than its part of the boxes.

#include <optional>
#include <span>

#include "base/patch_format.hpp"
#include "boxes/relay.hpp"

namespace belay::detail {

/// A box as it travels between ranks.
struct PlacedBox {
  static constexpr std::uint64_t all_planes = UINT64_MAX;

  std::uint64_t first = 0;  ///< The places of its corners in the domain.
  std::uint64_t last = 0;
  /// Of a saved box, its offset in the stored array. Of a wanted one, the taker's number for it.
  std::uint64_t place = 0;
  std::uint64_t plane = all_planes;  ///< The one component that is wanted of it.
};

inline PlacedBox placed(const FieldSpec& field, const Region& box, std::uint64_t place,
                        std::uint64_t plane = PlacedBox::all_planes) {
  return {field.domain().place_of(box.low), field.domain().place_of(box.last()), place, plane};
}

/// With their offsets as their places or, with `numbered`, their rows.
std::vector<PlacedBox> placed_boxes(const FieldSpec& field, const PatchTable& table,
                                    bool numbered = false);

/// Collective. Throws if boxes overlap where they may not, or leave a gap that they may not.
void require_fitting_boxes(const Comm& comm, const FieldSpec& field,
                           std::span<const PlacedBox> boxes);

/// Where wanted and saved boxes differ. Each is the first such cell.
struct BoxMismatch {
  std::optional<Coordinates> unsaved;
  std::optional<Coordinates> unwanted;
};

/// Collective. Adds to the relay the moves that fill the wanted boxes. One that was saved as it is
/// gets its own values. Otherwise a cell that several saved boxes have comes from the one whose
/// origin is last.
BoxMismatch match_boxes(const Comm& comm, const FieldSpec& field, std::span<const PlacedBox> saved,
                        std::span<const PlacedBox> wanted, Relay& relay);

}  // namespace belay::detail
