#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "base/fail.hpp"

// Little-endian numbers and counted text, as files store them.

namespace belay::detail {

inline std::span<const std::byte> bytes_of(std::string_view text) {
  return std::as_bytes(std::span(text));
}
inline std::span<std::byte> writable_bytes_of(std::string& text) {
  return std::as_writable_bytes(std::span(text));
}

class Encoder {
 public:
  Encoder& u8(std::uint64_t value) { return number(value, 1); }
  Encoder& u32(std::uint64_t value) { return number(value, 4); }
  Encoder& u64(std::uint64_t value) { return number(value, 8); }
  Encoder& f64(double value) { return u64(std::bit_cast<std::uint64_t>(value)); }
  Encoder& text(std::string_view value) { return u32(value.size()).raw(value); }
  Encoder& raw(std::string_view value) {
    bytes_ += value;
    return *this;
  }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  Encoder& number(std::uint64_t value, int width) {
    for (int byte = 0; byte < width; ++byte) bytes_ += static_cast<char>(value >> (8 * byte));
    return *this;
  }

  std::string bytes_;
};

/// Throws ErrorCode::damaged rather than read past the end.
class Decoder {
 public:
  explicit Decoder(std::string_view bytes) : rest_(bytes) {}

  std::uint8_t u8() { return static_cast<std::uint8_t>(number(1)); }
  std::uint32_t u32() { return static_cast<std::uint32_t>(number(4)); }
  std::uint64_t u64() { return number(8); }
  double f64() { return std::bit_cast<double>(u64()); }
  bool flag() { return u8() != 0; }
  std::string text() { return std::string(raw(u32())); }
  std::string_view raw(std::size_t count) {
    if (count > rest_.size()) fail(ErrorCode::damaged, "a description is cut short");
    const std::string_view taken = rest_.substr(0, count);
    rest_.remove_prefix(count);
    return taken;
  }
  [[nodiscard]] bool done() const { return rest_.empty(); }

  /// The length of a list of `what`.
  std::size_t count(std::size_t limit, std::string_view what) {
    const std::size_t claimed = u32();
    if (claimed > limit || claimed > rest_.size()) {
      fail(ErrorCode::damaged, "it claims {} {}", claimed, what);
    }
    return claimed;
  }

 private:
  std::uint64_t number(int width) {
    std::uint64_t value = 0;
    int shift = 0;
    for (const char byte : raw(width)) {
      value |= std::uint64_t{static_cast<unsigned char>(byte)} << shift;
      shift += 8;
    }
    return value;
  }

  std::string_view rest_;
};

}  // namespace belay::detail
