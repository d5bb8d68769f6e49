// What the Fortran module needs beyond belay.h.

#include <fmt/core.h>

#include <algorithm>

#include "bindings/fortran/module_calls.h"
#include "bindings/fortran/shaped_registry.hpp"

namespace belay::fortran {
namespace {

Shape shape_from(int rank, const std::int64_t* extents) {
  if (std::any_of(extents, extents + rank, [](std::int64_t extent) { return extent < 0; })) {
    c::refuse("an extent is negative");
  }
  return {extents, extents + rank};
}

}  // namespace

extern "C" {

BELAY_API int belay_fortran_registry_create(belay_registry** registry) {
  return c::guarded([&] { *registry = new ShapedRegistry; });
}

BELAY_API void belay_fortran_registry_destroy(belay_registry* registry) {
  delete static_cast<ShapedRegistry*>(registry);
}

BELAY_API int belay_fortran_allocate(belay_registry* registry, const char* name, int type, int rank,
                                     const std::int64_t* shape, int flags, const char* details) {
  return on_array(registry, name, [&](ShapedRegistry& shaped) {
    if (rank == 0) c::refuse("its shape is empty");
    shaped.allocate(name, c::type_from(type), shape_from(rank, shape),
                    c::array_options_from(flags, details));
  });
}

BELAY_API int belay_fortran_bind(belay_registry* registry, const char* name, int type, int rank,
                                 const std::int64_t* shape, const std::int64_t* steps,
                                 void* address, int has_options, int flags, const char* details) {
  return on_array(registry, name, [&](ShapedRegistry& shaped) {
    Storage storage{address, shape_from(rank, shape)};
    if (address == nullptr && elements_of(storage.shape) != 0) c::refuse("it has no storage");
    storage.section = Section::unless_contiguous(address, storage.shape, {steps, steps + rank},
                                                 c::type_from(type).size());
    if (storage.section) storage.address = storage.section->copy();
    shaped.bind(
        name, c::type_from(type), storage,
        has_options != 0 ? std::optional(c::array_options_from(flags, details)) : std::nullopt);
  });
}

BELAY_API int belay_fortran_locate(belay_registry* registry, const char* name, int type, int rank,
                                   int for_writing, std::int64_t shape[], const void** address,
                                   int* in_place) {
  return on_array(registry, name, [&](ShapedRegistry& shaped) {
    if (shaped.is_section_in_place(name))
      c::refuse("it is bound to a section, which a restore fills in place");
    if (for_writing != 0 && shaped.is_displaced(name)) shaped.take_over(name);
    const AnyArray array = shaped.state.get(name);
    if (array.type() != c::type_from(type)) {
      throw Error(ErrorCode::type_mismatch,
                  fmt::format("it holds {}, not {}", to_string(array.type()),
                              to_string(c::type_from(type))));
    }
    shaped.require_rank(name, rank);
    std::ranges::copy(shaped.shape_of(name), shape);
    *address = for_writing != 0 ? array.write_bytes().data() : array.read_bytes().data();
    // A Fortran pointer to no elements still needs an address.
    if (*address == nullptr) *address = registry;
    *in_place = !array.owned() && !shaped.is_displaced(name);
  });
}

BELAY_API int belay_fortran_fetch(belay_registry* registry, const char* name, void* address) {
  return on_array(registry, name, [&](ShapedRegistry& shaped) {
    shaped.fetch(name, {address, shaped.shape_of(name)});
  });
}

BELAY_API int belay_fortran_resize(belay_registry* registry, const char* name, int rank,
                                   const std::int64_t* shape) {
  return on_array(registry, name,
                  [&](ShapedRegistry& shaped) { shaped.resize(name, shape_from(rank, shape)); });
}

BELAY_API int belay_fortran_swap(belay_registry* registry, const char* first, const char* second) {
  return on_array(registry, first, [&](ShapedRegistry& shaped) { shaped.swap(first, second); });
}

BELAY_API int belay_fortran_remove(belay_registry* registry, const char* name) {
  return on_array(registry, name, [&](ShapedRegistry& shaped) { shaped.remove(name); });
}

BELAY_API int belay_fortran_configure(belay_options* options, MPI_Fint comm, const char* file) {
  if (const int result = c::guarded([] { c::usable(MPI_COMM_WORLD); })) return result;
  return belay_configure(options, MPI_Comm_f2c(comm), file);
}

BELAY_API int belay_fortran_service_create(MPI_Fint comm, belay_registry* registry,
                                           const belay_options* options, belay_service** service) {
  if (const int result = c::guarded([] { c::usable(MPI_COMM_WORLD); })) return result;
  if (const int result = belay_service_create(MPI_Comm_f2c(comm), registry, options, service)) {
    return result;
  }
  return c::guarded([&] {
    ShapedRegistry* const shaped = &shaped_registry(registry);
    belay_service& made = **service;
    made.service.add_check("arrays are in place", [shaped] {
      shaped->require_all_fetched();
      return true;
    });
    made.restore_registry = [shaped](Checkpoint& checkpoint, const RestoreOptions& how) {
      shaped->restore(checkpoint, how);
    };
    // The service may outlive the registry.
    const auto copying = [self = std::weak_ptr(shaped->self)](void (Section::*copy)()) {
      return [self, copy](std::string_view prefix) {
        if (const auto alive = self.lock()) (*alive)->for_sections(prefix, copy);
      };
    };
    made.copy_in = copying(&Section::copy_in);
    made.copy_out = copying(&Section::copy_out);
    if (belay_on_rollback(&made, nullptr, nullptr) != BELAY_OK) throw std::bad_alloc();
  });
}

}  // extern "C"
}  // namespace belay::fortran
