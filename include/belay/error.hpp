#pragma once

#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <string_view>

#include "belay/export.hpp"

namespace belay {

/// The numbers are stable across releases.
enum class ErrorCode {
  invalid_argument = 1,
  invalid_call = 2,  ///< Out of order, or on something closed or removed.
  duplicate_name = 3,
  unknown_name = 4,
  type_mismatch = 5,
  size_mismatch = 6,
  limit_exceeded = 7,
  out_of_memory = 8,
  ranks_disagree = 9,
  callback_failed = 10,
  check_failed = 11,  ///< A state that fails its checks was offered for saving.
  nothing_to_restore = 12,
  damaged = 13,
  gave_up = 14,        ///< Every attempt to get past a fall has failed.
  state_invalid = 15,  ///< A restore stopped half-way; only another restore mends that.
  mpi_failed = 16,
  io_failed = 17,
  no_space = 18,
  unknown_format = 19,
  too_new = 20,
  schema_mismatch = 21,
  in_use = 22,  ///< Another live job holds the folder.
  device_failed = 23,
};

BELAY_API std::string_view to_string(ErrorCode code);

/// Where an error arose. Parts that do not apply stay empty.
struct ErrorSite {
  std::optional<int> rank{};
  std::string array{};
  std::string path{};
};

/// The one exception that belay throws. A collective call throws the same one on every rank.
/// what() is one line with the path, the array, the cause and the rank.
class BELAY_API Error : public std::runtime_error {
 public:
  Error(ErrorCode code, std::string cause, ErrorSite site = {});

  [[nodiscard]] ErrorCode code() const noexcept { return details_->code; }
  [[nodiscard]] const std::string& cause() const noexcept { return details_->cause; }
  /// The lowest rank on which it arose. Empty for a local call, or if no one rank is to blame.
  [[nodiscard]] std::optional<int> rank() const noexcept { return details_->site.rank; }
  [[nodiscard]] const std::string& array() const noexcept { return details_->site.array; }
  [[nodiscard]] const std::string& path() const noexcept { return details_->site.path; }

 private:
  struct Details {
    ErrorCode code;
    std::string cause;
    ErrorSite site;
  };
  std::shared_ptr<const Details> details_;  // Shared, so that copying never throws.
};

}  // namespace belay
