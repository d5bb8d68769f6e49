#pragma once

#include <fmt/core.h>

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include "belay/error.hpp"

namespace belay::detail {

[[noreturn]] void throw_error(ErrorCode code, ErrorSite site, fmt::string_view format,
                              fmt::format_args args);

template <class... Args>
[[noreturn]] void fail(ErrorCode code, fmt::format_string<Args...> format, const Args&... args) {
  throw_error(code, {}, format, fmt::make_format_args(args...));
}

template <class... Args>
[[noreturn]] void fail(ErrorCode code, ErrorSite site, fmt::format_string<Args...> format,
                       const Args&... args) {
  throw_error(code, std::move(site), format, fmt::make_format_args(args...));
}

inline ErrorSite at_array(std::string_view name) { return {.array = std::string(name)}; }

inline ErrorSite site_of(const Error& error) { return {error.rank(), error.array(), error.path()}; }

/// The exception being handled, as an Error. Parts of its site that are empty come from `site`.
/// Foreign exceptions can only have come from the application, so they become callback_failed.
Error current_error(const ErrorSite& site = {}) noexcept;
/// Made beforehand, for when there is no memory even for a message.
const Error& out_of_memory() noexcept;

/// `error` with this path, unless it has one.
Error with_path(const Error& error, const std::filesystem::path& path) noexcept;
/// `error` with other words, or as it is if there is no memory for them.
template <class... Args>
Error reworded(const Error& error, fmt::format_string<Args...> format,
               const Args&... args) noexcept {
  try {
    return {error.code(), fmt::vformat(format, fmt::make_format_args(args...)), site_of(error)};
  } catch (...) {
    return error;
  }
}

/// Runs `work` and returns what it threw.
template <class Work>
[[nodiscard]] std::optional<Error> attempt(Work&& work) {
  try {
    std::forward<Work>(work)();
    return std::nullopt;
  } catch (...) {
    return current_error();
  }
}

/// Runs `work`, and names the array in whatever it throws.
template <class Work>
decltype(auto) blaming(std::string_view array, Work&& work) {
  try {
    return std::forward<Work>(work)();
  } catch (...) {
    throw current_error(at_array(array));
  }
}

}  // namespace belay::detail
