#pragma once

#include <exception>
#include <functional>
#include <string>
#include <string_view>

#include "belay/belay.h"
#include "belay/belay.hpp"

struct belay_registry {
  belay::Registry state;
  std::string attribute_text;
};

struct belay_options {
  belay::Options options;
  belay::RestoreOptions restore;
};

struct belay_service {
  belay::Service service;
  belay::RestoreOptions restore;
  std::function<void(belay::Checkpoint&, const belay::RestoreOptions&)> restore_registry{};
  std::function<int(belay_checkpoint*)> restorer{};
  belay::Fault fault{};
  std::function<void()> on_fault{};
  int restored_level = -1;
  std::string statistics_table{};

  // For arrays of which belay sees only a copy, among the names with this prefix. The copies are
  // made whenever control passes from the application to belay, and put back after each restore.
  std::function<void(std::string_view prefix)> copy_in{};
  std::function<void(std::string_view prefix)> copy_out{};
};

struct belay_sum {
  belay::ExactSum* sum;
};

/// Takes boxes or patches.
struct belay_boxes {
  belay::AnyFieldBoxes* boxes = nullptr;
  const belay::FieldOptions* field = nullptr;
  belay::AnyPatchList* patches = nullptr;
  std::size_t patch_dimensions = 0;
  std::size_t element_bytes = 0;
  std::exception_ptr failure{};  ///< The first, in case the application ignores it.
};

namespace belay::c {

/// Keeps the message of the exception being handled, and returns its code.
int note_failure() noexcept;

/// The boundary: nothing that `work` throws gets past it.
template <class Work>
int guarded(Work&& work) noexcept {
  try {
    std::forward<Work>(work)();
    return BELAY_OK;
  } catch (...) {
    return note_failure();
  }
}

/// Names the array in an error about its arguments.
template <class Work>
void naming(const char* array, Work&& work) {
  try {
    std::forward<Work>(work)();
  } catch (const Error& error) {
    if (!error.array().empty()) throw;
    throw Error(error.code(), error.cause(), {.array = array});
  }
}

[[noreturn]] void refuse(const std::string& cause);

template <class T>
T* not_null(T* pointer, const char* what) {
  if (pointer == nullptr) refuse(std::string(what) + " is null");
  return pointer;
}

template <class T, class Value>
void give(T* result, const Value& value) {
  if (result != nullptr) *result = static_cast<T>(value);
}

template <class Work>
int register_array(belay_registry* registry, const char* name, Work&& work) {
  return guarded([&] {
    Registry& state = not_null(registry, "the registry")->state;
    naming(not_null(name, "the array's name"), [&] { std::forward<Work>(work)(state); });
  });
}

inline const char* text_or_empty(const char* text) { return text != nullptr ? text : ""; }

/// For a call that looks at the state or changes it.
inline Service& entering(belay_service* service, std::string_view prefix = {}) {
  if (not_null(service, "the service")->copy_in) service->copy_in(prefix);
  return service->service;
}

/// What resume and restart run.
Restorer restorer_of(belay_service& service);

ElementType type_from(int type);
ArrayOptions array_options_from(int flags, const char* details);
/// `defaults` has what the details may override.
FieldOptions field_options_from(int dimensions, const std::int64_t* domain, int flags,
                                const char* details, FieldOptions defaults = {});
/// Throws if a callback has returned this.
void require_success(int result);

using BoxLister = std::function<void(belay_boxes&)>;
void bind_boxes(Registry& state, const char* name, int type, const FieldOptions& field,
                BoxLister list, belay_allocate_function allocate, void* context);
void add_box(belay_boxes& boxes, const belay_box& box);
void bind_patches(Registry& state, const char* name, int type, int dimensions, BoxLister list,
                  belay_allocate_patches_function allocate, void* context,
                  const ArrayOptions& options);
void add_patch(belay_boxes& list, const belay_patch& patch);
belay_box box_from(const BoxInfo& info);
belay_patch patch_from(const PatchInfo& info);
BoxInfo info_from(const std::int64_t* origin, const std::int64_t* shape, std::size_t dimensions);
/// For belay_add_box: guards `add`, and keeps its failure.
int add_guarded(belay_boxes* boxes, const std::function<void()>& add) noexcept;
/// A whole number that is not negative. `key` is for the message.
std::uint64_t count_from(std::string_view key, std::string_view text);
/// Refuses a communicator that MPI would abort on.
MPI_Comm usable(MPI_Comm comm);

}  // namespace belay::c
