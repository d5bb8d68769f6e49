#include "mallocplus/entry.hpp"

#include <algorithm>
#include <bit>

#include "base/fail.hpp"
#include "base/float_env.hpp"
#include "mallocplus/entry_table.hpp"

namespace belay::detail {
namespace {

// To four leading bits: reserving just enough each time would make steady growth quadratic.
std::uint64_t rounded_up(std::uint64_t count) {
  const std::uint64_t unit = std::max<std::uint64_t>(std::bit_floor(count) / 8, 1);
  return (count + unit - 1) / unit * unit;
}

template <class Work>
decltype(auto) ask_binding(const ArraySpec& spec, Work&& work) {
  const CallersFloatEnv callers_env;
  return blaming(spec.name, std::forward<Work>(work));
}

}  // namespace

OwnedRows& Entry::owned() {
  if (auto* rows = std::get_if<OwnedRows>(&storage)) return *rows;
  fail(ErrorCode::type_mismatch, at_array(spec->name), "it is no array of the registry's own");
}

const Buffer& Entry::buffer() const {
  static const Buffer none;
  const auto* rows = std::get_if<OwnedRows>(&storage);
  return rows != nullptr ? rows->buffer : none;
}

std::uint64_t Entry::rows() {
  if (binding() == nullptr) return is_owned() ? owned().rows : 0;
  const std::uint64_t elements = ask_binding(*spec, [&] { return binding()->size(); });
  const std::uint64_t all_rows = elements / spec->row_elements;
  if (elements % spec->row_elements != 0) {
    fail(ErrorCode::size_mismatch, at_array(spec->name), "its {} elements are not whole rows of {}",
         elements, spec->row_elements);
  }
  if (all_rows < ghost_rows) {
    fail(ErrorCode::size_mismatch, at_array(spec->name),
         "it has {} rows, fewer than its {} ghost rows", all_rows, ghost_rows);
  }
  note_rows(all_rows);
  return all_rows - ghost_rows;
}

std::uint64_t Entry::capacity_rows() {
  return binding() != nullptr ? rows() + ghost_rows : buffer().capacity() / spec->row_bytes;
}

std::byte* Entry::data() const {
  if (binding() == nullptr) return buffer().data();
  return static_cast<std::byte*>(ask_binding(*spec, [&] { return binding()->data(); }));
}

std::span<std::byte> Entry::bytes(std::uint64_t first_row, std::uint64_t count) const {
  std::byte* const start = data();
  if (start == nullptr && count != 0) {
    fail(ErrorCode::invalid_argument, at_array(spec->name), "it has rows but a null address");
  }
  return {start + (first_row * spec->row_bytes), count * spec->row_bytes};
}

std::uint64_t Entry::bytes_with_ghosts(std::uint64_t rows, std::uint64_t ghosts) const {
  return spec->bytes_of(rows) + spec->bytes_of(ghosts);
}

void Entry::make_writable() {
  if (!is_owned()) return;
  if (owned().buffer.is_shared()) move_to(bytes_with_ghosts(owned().rows, ghost_rows));
  owned().buffer.unseal();
}

void Entry::prepare_resize(std::uint64_t new_rows) {
  if (binding() != nullptr) {
    prepare_binding(new_rows, ghost_rows);
    return;
  }
  if (new_rows == owned().rows) return;
  const std::uint64_t needed = bytes_with_ghosts(new_rows, ghost_rows);
  if (needed > owned().buffer.capacity()) move_to(grown_to(needed));
  // Even to shrink: the ghost rows would move into what a snapshot has saved.
  if (owned().buffer.is_shared()) {
    move_to(std::max(needed, bytes_with_ghosts(owned().rows, ghost_rows)));
  }
  owned().buffer.unseal();
}

void Entry::resize(std::uint64_t new_rows) {
  prepare_resize(new_rows);
  const std::uint64_t old_rows = rows();
  if (binding() != nullptr) {
    resize_binding(new_rows, ghost_rows);
  } else {
    owned().rows = new_rows;
    note_size();
  }
  if (new_rows > old_rows) table->spaces().zero(bytes(old_rows, new_rows - old_rows), space());
}

void Entry::overwrite(std::uint64_t new_rows) {
  if (binding() != nullptr) {
    prepare_binding(new_rows, ghost_rows);
    resize_binding(new_rows, ghost_rows);
    return;
  }
  const std::uint64_t needed = bytes_with_ghosts(new_rows, ghost_rows);
  if (owned().buffer.is_shared() || needed > owned().buffer.capacity())
    owned().buffer = acquire(needed);
  owned().buffer.unseal();
  owned().rows = new_rows;
  note_size();
}

void Entry::reserve(std::uint64_t new_rows) {
  const std::uint64_t needed = bytes_with_ghosts(new_rows, ghost_rows);
  if (binding() != nullptr) {
    ask_binding(*spec, [&] { binding()->reserve(needed / spec->type.size()); });
    return;
  }
  if (needed > owned().buffer.capacity()) move_to(needed);
  reserved_bytes_ = needed;
}

void Entry::set_ghost_rows(std::uint64_t ghosts) {
  if (binding() != nullptr) {
    const std::uint64_t elements = ask_binding(*spec, [&] { return binding()->size(); });
    if (ghosts > elements / spec->row_elements) {
      fail(ErrorCode::size_mismatch, at_array(spec->name), "its {} rows cannot include {} ghosts",
           elements / spec->row_elements, ghosts);
    }
    ghost_rows = ghosts;
    return;
  }
  const std::uint64_t needed = bytes_with_ghosts(owned().rows, ghosts);
  if (needed > owned().buffer.capacity()) move_to(grown_to(needed));
  if (owned().buffer.is_protected()) owned().buffer.protect(spec->bytes_of(owned().rows), true);
  ghost_rows = ghosts;
  note_size();
}

void Entry::prepare_binding(std::uint64_t new_rows, std::uint64_t ghosts) {
  const std::uint64_t elements = bytes_with_ghosts(new_rows, ghosts) / spec->type.size();
  ask_binding(*spec, [&] {
    const std::uint64_t present = binding()->size();
    if (elements != present && !binding()->resizable()) {
      fail(ErrorCode::size_mismatch, "it is bound to {} elements and cannot be resized to {}",
           present, elements);
    }
    if (elements > present) binding()->reserve(rounded_up(elements));
  });
}

void Entry::resize_binding(std::uint64_t new_rows, std::uint64_t ghosts) {
  const std::uint64_t elements = (new_rows + ghosts) * spec->row_elements;
  ask_binding(*spec, [&] {
    if (binding()->size() != elements) binding()->resize(elements);
    if (binding()->size() != elements) {
      fail(ErrorCode::size_mismatch, "it has {} elements after being resized to {}",
           binding()->size(), elements);
    }
  });
  ghost_rows = ghosts;
}

// A kernel that followed a host pointer would take the GPU down, and the reverse the process.
void Entry::require_right_space(const void* address) {
  if (address == nullptr || address == examined_) return;
  blaming(spec->name, [&] {
    Spaces& spaces = table->spaces();
    const DeviceContext* const gpu =
        space() == Space::device ? spaces.gpu().get() : spaces.open_gpu();
    const MemoryKind kind =
        gpu != nullptr ? gpu->device().kind_of(address) : kind_of_memory(address);
    is_managed_ = kind == MemoryKind::managed;
    if (is_managed_ || kind == (space() == Space::device ? MemoryKind::device : MemoryKind::host))
      return;
    fail(ErrorCode::invalid_argument, "{}",
         space() == Space::device
             ? "it is flagged on_device, but is not memory of the registry's GPU"
             : "it is memory of a GPU, but is not flagged on_device");
  });
  examined_ = address;
}

void Entry::prepare_access(const void* address) {
  require_right_space(address);
  if (address != nullptr && is_managed_ && space() == Space::host) table->spaces().gpu()->wait();
}

void Entry::clear() {
  storage = OwnedRows{};
  former_spec.reset();
  ghost_rows = 0;
  unclaimed = false;
  reserved_bytes_ = 0;
  lender.reset();
  examined_ = nullptr;
}

Buffer Entry::acquire(std::uint64_t bytes) const {
  const std::uint64_t capacity = std::max(bytes, reserved_bytes_);
  return blaming(spec->name, [&] { return table->spaces().pool(space()).acquire(capacity); });
}

// Growing by at least a quarter keeps the copying linear in the final size.
std::uint64_t Entry::grown_to(std::uint64_t bytes) const {
  return std::max<std::uint64_t>(bytes, buffer().capacity() + (buffer().capacity() / 4));
}

void Entry::move_to(std::uint64_t capacity_bytes) {
  Buffer fresh = acquire(capacity_bytes);
  table->spaces().copy({bytes(0, owned().rows + ghost_rows), space()}, fresh.data(), space());
  owned().buffer = std::move(fresh);
}

void Entry::note_rows(std::uint64_t rows) {
  peak_bytes = std::max(peak_bytes, spec->bytes_of(rows));
}

}  // namespace belay::detail
