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
    if (buffer.space() == Space::device && !buffer.is_borrowed()) total += bytes;
  });
  return total;
}

void Snapshot::replace_buffers(const Replace& replace) {
  for (std::size_t array = 0; array < data_.size(); ++array) replace_buffers_of(array, replace);
}

void Snapshot::replace_buffers_of(std::size_t array, const Replace& replace) {
  const ArrayExtent& extent = manifest_.arrays[array];
  Data& data = data_[array];
  if (!data.patches) {
    data.buffer = replace(*extent.spec, data.buffer, extent.bytes());
    if (!data.buffer.is_borrowed()) data.loan.reset();
    return;
  }
  auto patches = std::make_shared<SavedPatches>(*data.patches);
  for (Slab& slab : patches->slabs) slab.buffer = replace(*extent.spec, slab.buffer, slab.bytes);
  if (!std::ranges::equal(patches->slabs, data.patches->slabs, {}, &Slab::buffer, &Slab::buffer)) {
    data.patches = std::move(patches);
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
  // Most snapshots of a deep ring were packed long ago.
  bool changes = false;
  for_each_buffer([&](const ArraySpec&, const Buffer& buffer, std::uint64_t) {
    changes = changes || (buffer && packed_form(buffer));
  });
  if (!changes) return;
  // On a copy, which costs no data, so that a failure leaves this one whole.
  Snapshot packed = *this;
  for (std::size_t array = 0; array < data_.size(); ++array) {
    std::vector<PackedPtr>& forms = packed.data_[array].packed;
    std::size_t slot = 0;
    packed.replace_buffers_of(array, [&](const ArraySpec&, const Buffer& buffer, std::uint64_t) {
      ++slot;
      PackedPtr form = buffer ? packed_form(buffer) : nullptr;
      if (!form) return buffer;
      forms.resize(std::max(slot, forms.size()));
      forms[slot - 1] = std::move(form);
      return Buffer{};
    });
  }
  packed.is_packed_ = true;
  *this = std::move(packed);
}

void Snapshot::unpack(std::size_t array, const Budget& budget) {
  const std::vector<PackedPtr> forms = std::exchange(data_[array].packed, {});
  std::size_t slot = 0;
  replace_buffers_of(array, [&](const ArraySpec& spec, const Buffer& buffer, std::uint64_t) {
    const PackedBuffer* form = slot < forms.size() ? forms[slot].get() : nullptr;
    ++slot;
    return form == nullptr ? buffer : blaming(spec.name, [&] { return form->unpack(budget); });
  });
}

SnapshotPtr Snapshot::unpacked(const Budget& budget) const {
  auto whole = std::make_shared<Snapshot>(*this);
  for (std::size_t array = 0; array < data_.size(); ++array) whole->unpack(array, budget);
  whole->is_packed_ = false;
  return whole;
}

Snapshot Snapshot::unpacked_array(std::size_t array, const Budget& budget) const {
  Snapshot one;
  one.gpu_ = gpu_;
  one.add(manifest_.arrays[array], data_[array]);
  one.unpack(0, budget);
  return one;
}

void Snapshot::clear() {
  is_packed_ = false;
  data_.clear();
  gpu_.reset();
  manifest_.arrays.clear();
  manifest_.attributes.clear();
  manifest_.conserved.reset();
  manifest_.failed = false;
}

}  // namespace belay::detail
