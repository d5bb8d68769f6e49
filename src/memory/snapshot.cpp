#include "memory/snapshot.hpp"

#include <algorithm>
#include <numeric>

namespace belay::detail {

std::span<const std::byte> Snapshot::read(std::size_t array, std::uint64_t offset,
                                          std::size_t length, std::span<std::byte> staging) const {
  const auto part = bytes(array).subspan(offset, length);
  if (!needs_staging(array)) return part;
  gpu_->download(part.data(), staging.first(length));
  return staging.first(length);
}

std::span<const std::uint64_t> Snapshot::checksums(std::size_t array) const {
  if (!data_[array].buffer) return {};
  return data_[array].buffer.seal().checksums;
}

std::span<const std::byte> Snapshot::bytes(std::size_t array) const {
  return {data_[array].buffer.data(), manifest_.arrays[array].bytes()};
}

std::uint64_t Snapshot::total_bytes() const {
  std::uint64_t total = 0;
  for (const ArrayExtent& array : manifest_.arrays) total += array.bytes();
  return total;
}

std::uint64_t Snapshot::device_bytes() const {
  std::uint64_t total = 0;
  for (std::size_t array = 0; gpu_ && array < data_.size(); ++array) {
    if (needs_staging(array)) total += manifest_.arrays[array].bytes();
  }
  return total;
}

void Snapshot::add(ArrayExtent extent, Data data) {
  data_.push_back(std::move(data));
  manifest_.arrays.push_back(std::move(extent));
}

void Snapshot::sort_by_name() {
  std::vector<std::size_t> order(data_.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t array) -> const std::string& {
    return manifest_.arrays[array].spec->name;
  });
  std::vector<ArrayExtent> extents = std::exchange(manifest_.arrays, {});
  std::vector<Data> data = std::exchange(data_, {});
  for (const std::size_t array : order) add(std::move(extents[array]), std::move(data[array]));
}

void Snapshot::protect() const {
  for (std::size_t array = 0; array < data_.size(); ++array) {
    const Data& data = data_[array];
    if (data.is_reference) data.buffer.protect(bytes(array).size(), data.ghost_rows != 0);
  }
}

void Snapshot::clear() {
  data_.clear();
  gpu_.reset();
  manifest_.arrays.clear();
  manifest_.attributes.clear();
  manifest_.conserved.reset();
  manifest_.failed = false;
}

}  // namespace belay::detail
