#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <streambuf>

#include "belay/error.hpp"
#include "mallocplus/entry.hpp"
#include "memory/budget.hpp"

namespace belay::detail {

/// Writes into a pooled buffer that grows as needed. Can seek within what has been written.
class StreamWriter final : public std::streambuf {
 public:
  StreamWriter(const Budget& budget, std::uint64_t expected_bytes);

  /// What was written. Throws if the buffer could not grow: streams swallow exceptions.
  [[nodiscard]] OwnedRows finish();

 protected:
  int_type overflow(int_type character) override;
  pos_type seekoff(off_type offset, std::ios::seekdir from, std::ios::openmode mode) override;
  pos_type seekpos(pos_type position, std::ios::openmode mode) override;

 private:
  /// Returns the position.
  std::int64_t note_length();
  void move_to(std::int64_t position);

  const Budget* budget_;
  Buffer buffer_;
  std::int64_t length_ = 0;
  std::optional<Error> error_;
};

/// Reads saved bytes in place.
class StreamReader final : public std::streambuf {
 public:
  explicit StreamReader(std::span<const std::byte> bytes);

 protected:
  pos_type seekoff(off_type offset, std::ios::seekdir from, std::ios::openmode mode) override;
  pos_type seekpos(pos_type position, std::ios::openmode mode) override;
};

}  // namespace belay::detail
