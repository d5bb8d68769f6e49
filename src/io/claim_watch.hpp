#pragma once

#include <filesystem>
#include <optional>

#include "io/claim.hpp"

// Another's claim, from outside.

namespace belay::detail {

/// A claim's file at one moment.
struct ClaimSighting {
  std::optional<ClaimRecord> record{};
  std::uint64_t device = 0, inode = 0;
  std::int64_t modified = 0;  ///< In nanoseconds.
  bool is_link = false;       ///< To the claim of another folder.
  bool is_locked = false;

  /// Nothing if there is no such file.
  static std::optional<ClaimSighting> of(const std::filesystem::path& file);
  [[nodiscard]] bool is_renewal_of(const ClaimSighting& before) const;
};

/// Returns the claim once its owner is known to be dead, or nothing if it has gone or been
/// replaced. Throws ErrorCode::in_use if the owner lives.
std::optional<ClaimSighting> wait_for_death(const std::filesystem::path& file,
                                            const ClaimOptions& options);

}  // namespace belay::detail
