#include "memory/snapshot.hpp"

#include <algorithm>
#include <numeric>

#include "base/fail.hpp"

namespace belay::detail {

std::span<const std::byte> Snapshot::read(std::size_t array, std::uint64_t offset,
                                          std::size_t length, std::span<std::byte> staging) const {
  if (const SavedPatchesPtr& patches = data_[array].patches) {
    patches->read(offset, staging.first(length), gpu_.get());
    return staging.first(length);
  }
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
  if (!gpu_) return total;
  for_each_buffer([&](const ArraySpec&, const Buffer& buffer, std::uint64_t bytes) {
    if (buffer.space() == Space::device) total += bytes;
  });
  return total;
}

void Snapshot::replace_buffers(
    const std::function<Buffer(const ArraySpec&, const Buffer&, std::uint64_t)>& replace) {
  for (std::size_t array = 0; array < data_.size(); ++array) {
    const ArrayExtent& extent = manifest_.arrays[array];
    Data& data = data_[array];
    if (!data.patches) {
      data.buffer = replace(*extent.spec, data.buffer, extent.bytes());
      continue;
    }
    auto patches = std::make_shared<SavedPatches>(*data.patches);
    for (Slab& slab : patches->slabs) slab.buffer = replace(*extent.spec, slab.buffer, slab.bytes);
    if (!std::ranges::equal(patches->slabs, data.patches->slabs, {}, &Slab::buffer,
                            &Slab::buffer)) {
      data.patches = std::move(patches);
    }
  }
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

void Snapshot::pack(const std::function<PackedPtr(const Buffer&)>& packed_form) {
  // On a copy, which costs no data, so that a failure leaves this one whole.
  Snapshot packed = *this;
  std::size_t slot = 0;
  packed.replace_buffers([&](const ArraySpec&, const Buffer& buffer, std::uint64_t) {
    ++slot;
    PackedPtr form = buffer ? packed_form(buffer) : nullptr;
    if (!form) return buffer;
    packed.packed_.resize(std::max(slot, packed.packed_.size()));
    packed.packed_[slot - 1] = std::move(form);
    return Buffer{};
  });
  *this = std::move(packed);
}

SnapshotPtr Snapshot::unpacked(const Budget& budget) const {
  auto whole = std::make_shared<Snapshot>(*this);
  std::size_t slot = 0;
  whole->replace_buffers([&](const ArraySpec& spec, const Buffer& buffer, std::uint64_t) {
    const PackedBuffer* form = slot < packed_.size() ? packed_[slot].get() : nullptr;
    ++slot;
    return form == nullptr ? buffer : blaming(spec.name, [&] { return form->unpack(budget); });
  });
  whole->packed_.clear();
  return whole;
}

void Snapshot::clear() {
  packed_.clear();
  data_.clear();
  gpu_.reset();
  manifest_.arrays.clear();
  manifest_.attributes.clear();
  manifest_.conserved.reset();
  manifest_.failed = false;
}

}  // namespace belay::detail
