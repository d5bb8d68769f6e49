#include "device/batch.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include <algorithm>
#include <cstring>

namespace belay::detail {

HashKeys hash_keys() {
  HashKeys keys{};
  std::ranges::copy(XXH3_kSecret, keys.secret.begin());
  keys.initial = XXH3_INIT_ACC;
  const auto cut = [&](auto& words, std::size_t offset) {
    std::memcpy(words.data(), &keys.secret[offset], sizeof words);
  };
  cut(keys.stripe, 0);
  cut(keys.last_stripe, 121);
  cut(keys.merge, 11);
  return keys;
}

}  // namespace belay::detail
