#pragma once

#include <cstdint>
#include <functional>

#include "mallocplus/spaces.hpp"

namespace belay::detail {

/// The host memory that one rank's snapshots may take. A buffer counts from when a snapshot first
/// holds it until it is back in its pool, or is unsealed because only the application holds it.
class Budget {
 public:
  /// Frees some memory, or returns false if nothing more can go.
  using Relief = std::function<bool()>;

  /// 0 sets no limit.
  explicit Budget(Spaces& spaces, std::uint64_t bytes = 0, Relief relief = {})
      : spaces_(&spaces), bytes_(bytes), relief_(std::move(relief)) {}

  [[nodiscard]] Spaces& spaces() const { return *spaces_; }
  [[nodiscard]] bool is_limited() const { return bytes_ != 0; }
  [[nodiscard]] std::uint64_t bytes() const { return bytes_; }
  /// What is left.
  [[nodiscard]] std::uint64_t room() const;

  /// From the host's pool or the pinned one. Throws ErrorCode::limit_exceeded if no relief helps.
  [[nodiscard]] Buffer acquire(BufferPool& pool, std::uint64_t bytes) const;
  /// Counts a buffer that the application has filled.
  void hold(const Buffer& buffer) const;
  /// Throws unless two snapshots of this size fit.
  void require_pair(std::uint64_t snapshot_bytes) const;

  /// The most that snapshots may hold of this pool, beside what they hold of the other.
  [[nodiscard]] std::uint64_t limit_for(const BufferPool& pool) const;

 private:
  [[nodiscard]] std::uint64_t held() const;
  void relieve(std::uint64_t wanted) const;

  Spaces* spaces_;
  std::uint64_t bytes_;
  Relief relief_;
};

}  // namespace belay::detail
