#include "base/key_sort.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <numeric>
#include <span>

#include "base/fail.hpp"

namespace belay::detail {

// Into runs of at most 32 that are in order among themselves. It goes by the leading digits in
// which the keys differ, and only as deep as it takes: one digit is enough for random keys.
static void sort_roughly(std::span<KeyedPlace> items, std::span<KeyedPlace> spare) {
  std::uint64_t varying = 0;
  for (const KeyedPlace& item : items) varying |= item.key ^ items.front().key;
  if (varying == 0) return;
  constexpr unsigned most_bits = 13;
  const auto bits = std::min(most_bits, static_cast<unsigned>(std::bit_width(items.size())));
  const auto shift = std::max(static_cast<unsigned>(std::bit_width(varying)), bits) - bits;
  const auto digit_of = [&](const KeyedPlace& item) {
    return item.key >> shift & ((1U << bits) - 1);
  };
  std::array<std::uint32_t, 1U << most_bits> counts;
  const std::span ends = std::span(counts).first(1U << bits);
  std::ranges::fill(ends, 0);
  for (const KeyedPlace& item : items) ++ends[digit_of(item)];
  std::exclusive_scan(ends.begin(), ends.end(), ends.begin(), 0U);
  for (const KeyedPlace& item : items) spare[ends[digit_of(item)]++] = item;
  std::copy_n(spare.begin(), items.size(), items.begin());
  for (std::size_t first = 0; const std::size_t end : ends) {
    if (end - first > 32) sort_roughly(items.subspan(first, end - first), spare);
    first = end;
  }
}

void sort_by_key(std::vector<KeyedPlace>& items, std::vector<KeyedPlace>& spare) {
  if (std::ranges::is_sorted(items, {}, &KeyedPlace::key)) return;
  if (items.size() > UINT32_MAX)
    fail(ErrorCode::limit_exceeded, "one rank has too many patches to sort");
  spare.resize(items.size());
  sort_roughly(items, spare);
  for (std::size_t at = 1; at < items.size(); ++at) {
    const KeyedPlace item = items[at];
    std::size_t hole = at;
    for (; hole > 0 && items[hole - 1].key > item.key; --hole) items[hole] = items[hole - 1];
    items[hole] = item;
  }
}

}  // namespace belay::detail
