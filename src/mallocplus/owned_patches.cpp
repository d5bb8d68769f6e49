#include "mallocplus/owned_patches.hpp"

#include <algorithm>

#include "base/fail.hpp"
#include "mallocplus/entry_table.hpp"

namespace belay {
namespace detail {

Patch<void> OwnedPatches::add(Spaces& spaces, const ArraySpec& spec, const PatchInfo& info) {
  require_patch_shape(spec, info.key, info.shape);
  require_patch_count(size() + 1);
  if (contains(info.key)) fail(ErrorCode::duplicate_name, "it already has a patch {}", info.key);
  const std::uint64_t bytes =
      spec.bytes_of(place_interior(info.shape, spec.patches.ghosts).elements);
  Held held{info.shape, spaces.pool(space_of(spec)).acquire(bytes), ++changes_};
  spaces.zero({held.buffer.data(), bytes}, space_of(spec));
  return view_of(spec, info.key, patches_.emplace(info.key, std::move(held)).first->second);
}

void OwnedPatches::remove(std::uint64_t key) {
  require(key);
  patches_.erase(key);
}

Patch<void> OwnedPatches::view(const ArraySpec& spec, std::uint64_t key) const {
  require(key);
  return view_of(spec, key, patches_.at(key));
}

void OwnedPatches::note_change(std::uint64_t key) {
  require(key);
  patches_.at(key).version = ++changes_;
}

std::vector<PatchInfo> OwnedPatches::sorted() const {
  std::vector<PatchInfo> infos;
  infos.reserve(size());
  for (const auto& [key, held] : patches_) infos.push_back({key, held.shape});
  std::ranges::sort(infos, {}, &PatchInfo::key);
  return infos;
}

void OwnedPatches::list(const ArraySpec& spec, AnyPatchList& list) const {
  for (const auto& [key, held] : patches_) list.add(view_of(spec, key, held));
}

std::uint64_t OwnedPatches::capacity_bytes() const {
  std::uint64_t bytes = 0;
  for (const auto& [key, held] : patches_) bytes += held.buffer.capacity();
  return bytes;
}

Patch<void> OwnedPatches::view_of(const ArraySpec& spec, std::uint64_t key, const Held& held) {
  const Interior place = place_interior(held.shape, spec.patches.ghosts);
  std::byte* const first =
      held.buffer ? held.buffer.data() + (place.first * spec.row_bytes) : nullptr;
  return {key, held.shape, first, place.strides, spec.has(by_reference) ? held.version : 0};
}

void OwnedPatches::require(std::uint64_t key) const {
  if (!contains(key)) fail(ErrorCode::unknown_name, "this rank has no patch {}", key);
}

namespace {

template <class Work>
decltype(auto) with_owned(const AnyPatches& handle, Work&& work) {
  Entry& entry = *Access::entry(handle);
  return blaming(entry.spec->name, [&] { return work(entry.patches()->owned, entry); });
}

}  // namespace
}  // namespace detail

using detail::Entry;
using detail::OwnedPatches;
using detail::with_owned;

bool AnyPatches::exists() const {
  return entry_ && entry_->table != nullptr && !entry_->patches()->lister;
}

std::uint64_t AnyPatches::size() const {
  return with_owned(*this, [](OwnedPatches& owned, Entry&) { return owned.size(); });
}

bool AnyPatches::contains(std::uint64_t key) const {
  return with_owned(*this, [&](OwnedPatches& owned, Entry&) { return owned.contains(key); });
}

std::vector<PatchInfo> AnyPatches::list() const {
  return with_owned(*this, [](OwnedPatches& owned, Entry&) { return owned.sorted(); });
}

void AnyPatches::remove(std::uint64_t key) const {
  with_owned(*this, [&](OwnedPatches& owned, Entry&) { owned.remove(key); });
}

Patch<void> AnyPatches::add(std::uint64_t key, const Shape& shape) const {
  return with_owned(*this, [&](OwnedPatches& owned, Entry& entry) {
    return owned.add(entry.table->spaces(), *entry.spec, {key, shape});
  });
}

Patch<const void> AnyPatches::read(std::uint64_t key) const {
  return detail::patch_cast<const void>(with_owned(
      *this, [&](OwnedPatches& owned, Entry& entry) { return owned.view(*entry.spec, key); }));
}

Patch<void> AnyPatches::write(std::uint64_t key) const {
  return with_owned(*this, [&](OwnedPatches& owned, Entry& entry) {
    owned.note_change(key);
    return owned.view(*entry.spec, key);
  });
}

}  // namespace belay
