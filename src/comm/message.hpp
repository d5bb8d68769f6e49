#pragma once

#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "base/fail.hpp"

// Small messages between the ranks of one job, in their own byte order. Not for files.

namespace belay::detail {

class MessageWriter {
 public:
  template <class T>
    requires std::is_trivially_copyable_v<T>
  MessageWriter& put(const T& value) {
    bytes_.append(reinterpret_cast<const char*>(&value), sizeof value);
    return *this;
  }
  MessageWriter& put_text(std::string_view text) {
    put(text.size());
    bytes_ += text;
    return *this;
  }

  /// `blamed` stands in if the error names no rank.
  MessageWriter& put_error(const Error& error, std::optional<int> blamed = std::nullopt) {
    put(error.code()).put(error.rank() ? error.rank() : blamed);
    return put_text(error.array()).put_text(error.path()).put_text(error.cause());
  }

  [[nodiscard]] const std::string& bytes() const { return bytes_; }

 private:
  std::string bytes_;
};

class MessageReader {
 public:
  explicit MessageReader(std::string bytes) : bytes_(std::move(bytes)) {}

  template <class T>
    requires std::is_trivially_copyable_v<T>
  T get() {
    T value{};
    std::memcpy(static_cast<void*>(&value), take(sizeof value).data(), sizeof value);
    return value;
  }
  std::string get_text() { return std::string(take(get<std::size_t>())); }
  Error get_error() {
    const auto code = get<ErrorCode>();
    ErrorSite site{get<std::optional<int>>(), get_text(), get_text()};
    return {code, get_text(), std::move(site)};
  }

  [[nodiscard]] bool done() const { return position_ == bytes_.size(); }

 private:
  // Where this is inlined, g++ 12 may wrongly warn of a read past a short string.
  [[gnu::noinline]] std::string_view take(std::size_t count) {
    if (count > bytes_.size() - position_) fail(ErrorCode::mpi_failed, "a message was cut short");
    position_ += count;
    return std::string_view(bytes_).substr(position_ - count, count);
  }

  std::string bytes_;
  std::size_t position_ = 0;
};

}  // namespace belay::detail
