#pragma once

#include <belay/error.hpp>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <string>

namespace clamr {

inline belay::Error damaged(std::string cause) {
  return {belay::ErrorCode::damaged, std::move(cause)};
}

inline void require_range(const std::string& what, std::int64_t value, std::int64_t low,
                          std::int64_t high) {
  if (value >= low && value <= high) return;
  throw damaged("its " + what + " is " + std::to_string(value) + ", not from " +
                std::to_string(low) + " to " + std::to_string(high));
}

/// Runs `work`, and makes what it throws name the file.
inline void blame(const std::filesystem::path& path, const std::function<void()>& work) {
  try {
    work();
  } catch (const belay::Error& error) {
    throw belay::Error(error.code(), error.cause(), {.path = path.string()});
  }
}

}  // namespace clamr
