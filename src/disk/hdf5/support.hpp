#pragma once

#include <hdf5.h>

#include <bit>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include "base/fail.hpp"
#include "disk/native/layout.hpp"

// HDF5 is not thread-safe: all of this is for the thread that called belay.

namespace belay::detail::h5 {

inline constexpr const char* index_path = "/.belay/index";

/// Keeps HDF5 from printing errors, and then puts the application's handler back.
class Quiet {
 public:
  Quiet();
  Quiet(const Quiet&) = delete;
  Quiet& operator=(const Quiet&) = delete;
  ~Quiet();

 private:
  H5E_auto2_t handler_ = nullptr;
  void* argument_ = nullptr;
  bool saved_ = false;
};

/// Throws HDF5's own cause: as io_failed or no_space if the system refused, and else as damaged.
[[noreturn]] void fail_to(std::string_view action);

template <class Result>
Result check(Result result, std::string_view action) {
  if (result < 0) fail_to(action);
  return result;
}

/// Runs work on a file that is being written, where what HDF5 refuses says nothing about damage.
template <class Work>
void writing(const std::filesystem::path& file, Work&& work) {
  const Quiet quiet;
  if (const auto error = attempt(std::forward<Work>(work))) {
    const bool refused = error->code() == ErrorCode::damaged && error->cause().starts_with("HDF5");
    throw Error(refused ? ErrorCode::io_failed : error->code(), error->cause(),
                {.array = error->array(), .path = file});
  }
}

/// Owns any HDF5 identifier.
class Handle {
 public:
  Handle() = default;
  Handle(hid_t id, std::string_view action) : id_(check(id, action)) {}
  Handle(Handle&& other) noexcept : id_(other.release()) {}
  Handle& operator=(Handle&& other) noexcept {
    std::swap(id_, other.id_);
    return *this;
  }
  ~Handle();

  operator hid_t() const { return id_; }
  hid_t release() { return std::exchange(id_, H5I_INVALID_HID); }

 private:
  hid_t id_ = H5I_INVALID_HID;
};

/// The 1.10 format, without HDF5's file locks, which many parallel file systems refuse.
Handle file_access();
Handle type_of(const ElementType& type, std::endian byte_order);
Handle simple_space(std::span<const hsize_t> shape);
std::string dataset_path(const Catalog& catalog, std::size_t array);
/// Selects `count` elements in a row-major run from `first`, which may be none.
void select_elements(hid_t space, std::uint64_t first, std::uint64_t count);
/// The `count` elements that are selected in `space`, packed in memory.
Handle memory_space(hid_t space, std::uint64_t count);

}  // namespace belay::detail::h5
