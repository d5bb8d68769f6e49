#pragma once

#include "device/batch.hpp"
#include "device/portable.hpp"

// XXH3-64 with seed 0, for at most 1 KiB, because libxxhash does not run on a GPU. Tests compare it
// with the library at every length.

namespace belay::detail::xxh3_port {

using Word = std::uint64_t;
inline constexpr Word prime_1 = 0x9E3779B185EBCA87;
inline constexpr unsigned stripe_bytes = 64;

/// Two of the eight accumulators. They meet the other six only in the final sum, so four threads
/// can share a hash.
struct alignas(16) Pair {
  Word even;
  Word odd;
};

BELAY_PORTABLE Word fold(Word a, Word b) {
#if defined(__CUDA_ARCH__)
  return (a * b) ^ __umul64hi(a, b);
#else
  __extension__ using Wide = unsigned __int128;
  return (a * b) ^ static_cast<Word>(Wide{a} * b >> 64);
#endif
}

BELAY_PORTABLE Word avalanche(Word hash) {
  hash = (hash ^ hash >> 37) * 0x165667919E3779F9;
  return hash ^ hash >> 32;
}

BELAY_PORTABLE Word halves_product(Word word) { return (word & 0xffffffff) * (word >> 32); }

/// One thread's share of a hash of more than 240 bytes: 16 bytes of each stripe.
class Quarter {
 public:
  BELAY_PORTABLE Quarter(const HashKeys& keys, unsigned quarter)
      : keys_(&keys), lane_(2 * quarter), sum_{keys.initial[lane_], keys.initial[lane_ + 1]} {}

  BELAY_PORTABLE void add(unsigned stripe, unsigned stripes, const Pair& data) {
    const Word* key =
        stripe + 1 < stripes ? &keys_->stripe[stripe + lane_] : &keys_->last_stripe[lane_];
    sum_.even += data.odd + halves_product(data.even ^ key[0]);
    sum_.odd += data.even + halves_product(data.odd ^ key[1]);
  }

  [[nodiscard]] BELAY_PORTABLE Word result() const {
    return fold(sum_.even ^ keys_->merge[lane_], sum_.odd ^ keys_->merge[lane_ + 1]);
  }

 private:
  const HashKeys* keys_;
  unsigned lane_;
  Pair sum_;
};

BELAY_PORTABLE Word join_quarters(Word length, const Word* quarters) {
  return avalanche((length * prime_1) + quarters[0] + quarters[1] + quarters[2] + quarters[3]);
}

BELAY_PORTABLE Word hash_up_to_16(const HashKeys& keys, const std::uint8_t* in, unsigned length) {
  const auto word = [](const std::uint8_t* at) { return load_unaligned<Word>(at); };
  const auto half = [](const std::uint8_t* at) { return Word{load_unaligned<std::uint32_t>(at)}; };
  const auto rotated = [](Word x, int by) { return x << by | x >> (64 - by); };
  const std::uint8_t* secret = keys.secret.data();
  if (length > 8) {
    const Word low = word(in) ^ word(secret + 24) ^ word(secret + 32);
    const Word high = word(in + length - 8) ^ word(secret + 40) ^ word(secret + 48);
    Word reversed = 0;
    for (int shift = 0; shift < 64; shift += 8) reversed = reversed << 8 | (low >> shift & 0xff);
    return avalanche(length + reversed + high + fold(low, high));
  }
  if (length >= 4) {
    constexpr Word factor = 0x9FB21C651E98DF25;
    Word hash = (half(in) << 32 | half(in + length - 4)) ^ word(secret + 8) ^ word(secret + 16);
    hash = (hash ^ rotated(hash, 49) ^ rotated(hash, 24)) * factor;
    hash = (hash ^ ((hash >> 35) + length)) * factor;
    return hash ^ hash >> 28;
  }
  Word hash = Word{in[length / 2]} << 24 | Word{in[0]} << 16 | length << 8 | in[length - 1];
  hash ^= half(secret) ^ half(secret + 4);
  hash = (hash ^ hash >> 33) * 0xC2B2AE3D27D4EB4F;
  hash = (hash ^ hash >> 29) * 0x165667B19E3779F9;
  return hash ^ hash >> 32;
}

/// By one thread, for 1 to 1,024 bytes at any address.
BELAY_PORTABLE Word hash(const HashKeys& keys, const void* bytes, unsigned length) {
  const auto* in = static_cast<const std::uint8_t*>(bytes);
  if (length <= 16) return hash_up_to_16(keys, in, length);
  const auto mix = [&](unsigned at, unsigned key_at) {
    const auto data = load_unaligned<Pair>(in + at);
    const auto key = load_unaligned<Pair>(&keys.secret[key_at]);
    return fold(data.even ^ key.even, data.odd ^ key.odd);
  };
  Word sum = length * prime_1;
  if (length <= 128) {
    for (unsigned at = 0; 2 * at < length; at += 16) {
      sum += mix(at, 2 * at) + mix(length - 16 - at, (2 * at) + 16);
    }
    return avalanche(sum);
  }
  if (length <= 240) {
    for (unsigned at = 0; at < 128; at += 16) sum += mix(at, at);
    sum = avalanche(sum);
    for (unsigned at = 128; at + 16 <= length; at += 16) sum += mix(at, at - 125);
    return avalanche(sum + mix(length - 16, 119));
  }
  const unsigned stripes = (length + stripe_bytes - 1) / stripe_bytes;
  BELAY_NO_UNROLL
  for (unsigned quarter = 0; quarter < 4; ++quarter) {
    Quarter part(keys, quarter);
    BELAY_NO_UNROLL
    for (unsigned stripe = 0; stripe < stripes; ++stripe) {
      const unsigned start = lesser(stripe * stripe_bytes, length - stripe_bytes);
      part.add(stripe, stripes, load_unaligned<Pair>(in + start + (quarter * sizeof(Pair))));
    }
    sum += part.result();
  }
  return avalanche(sum);
}

}  // namespace belay::detail::xxh3_port
