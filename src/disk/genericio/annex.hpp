#pragma once

#include "disk/native/layout.hpp"

namespace belay::detail::gio {

/// Every rank that opens the file gets the whole header, in GenericIO as in belay.
inline constexpr std::uint64_t most_replicated_bytes = std::uint64_t{16} << 20;

/// What GenericIO's tables have no place for. It follows them within the header, where other
/// readers pass over it.
struct Annex {
  Catalog catalog;
  std::string replicated;  ///< The bytes of the replicated arrays, one after another.
};

std::string encode_annex(const Annex& annex);
/// Throws damaged or too_new.
Annex decode_annex(std::string_view bytes);

}  // namespace belay::detail::gio
