#pragma once

#include <cstdint>
#include <functional>
#include <string_view>

#include "base/array_spec.hpp"

// Running hashes that the ranks of one job compare. Not for files.

namespace belay::detail {

constexpr std::uint64_t mix(std::uint64_t hash, std::uint64_t value) {
  hash = (hash ^ value) * 0x9e3779b97f4a7c15;
  return hash ^ (hash >> 29U);
}

inline std::uint64_t mix_text(std::uint64_t hash, std::string_view text) {
  return mix(hash, std::hash<std::string_view>{}(text));
}

/// With where it lives, which ranks must agree on though a checkpoint need not.
inline std::uint64_t mix_spec(std::uint64_t hash, const ArraySpec& spec) {
  return mix(hash, spec.fingerprint + (spec.has(on_device) ? 1 : 0));
}

}  // namespace belay::detail
