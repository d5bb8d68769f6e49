#include <fmt/core.h>

#include <cstdlib>
#include <cstring>

#include "bindings/c/handles.hpp"

using namespace belay::c;

namespace {

using belay::Error;
using belay::ErrorCode;

belay::Registry& state_of(belay_registry* registry) {
  return not_null(registry, "the registry")->state;
}

belay::AnyArray array_of(belay_registry* registry, const char* name) {
  return state_of(registry).get(not_null(name, "the array's name"));
}

std::size_t elements_in(std::size_t rows, const belay::ArrayOptions& options) {
  for (const std::uint64_t extent : options.row_shape) {
    if (__builtin_mul_overflow(rows, extent, &rows)) {
      throw Error(ErrorCode::limit_exceeded, "its rows and row shape are past the limit");
    }
  }
  return rows;
}

// The application's pointer may be of any type, so it is reached as bytes.
void store_pointer(void* pointer, const void* value) {
  if (pointer != nullptr) std::memcpy(pointer, &value, sizeof value);
}

void* reallocate(void* data, std::size_t bytes, void* /*context*/) {
  return std::realloc(data, bytes);
}

class PointerBinding final : public belay::Binding {
 public:
  struct Parts {
    void* pointer;
    std::size_t* rows;
    belay_resize_function resize;
    void* context;
    std::size_t element_bytes;
    belay::ArrayOptions options;
  };
  explicit PointerBinding(Parts parts) : parts_(std::move(parts)) {}

  void* data() override {
    void* address = nullptr;
    std::memcpy(&address, parts_.pointer, sizeof address);
    return address;
  }
  std::size_t size() override { return elements_in(*parts_.rows, parts_.options); }
  [[nodiscard]] bool resizable() const override { return true; }

  void resize(std::size_t count) override {
    const std::size_t bytes = std::max<std::size_t>(count * parts_.element_bytes, 1);
    void* const moved = parts_.resize(data(), bytes, parts_.context);
    if (moved == nullptr) {
      throw Error(ErrorCode::out_of_memory, fmt::format("cannot resize it to {} bytes", bytes));
    }
    store_pointer(parts_.pointer, moved);
    *parts_.rows = count / elements_in(1, parts_.options);
  }

 private:
  Parts parts_;
};

std::function<void(std::FILE*)> calling(belay_file_function function, void* context) {
  not_null(function, "a callback");
  return [=](std::FILE* file) { require_success(function(file, context)); };
}

void set_attribute(belay_registry* registry, const char* array, const char* name,
                   belay::Attribute value) {
  array_of(registry, array).set_attribute(not_null(name, "the attribute's name"), std::move(value));
}

template <class Value>
Value attribute_of(belay_registry* registry, const char* array, const char* name) {
  const belay::Attributes attributes = array_of(registry, array).options().attributes;
  const auto found = attributes.find(not_null(name, "the attribute's name"));
  if (found == attributes.end()) {
    throw Error(ErrorCode::unknown_name, fmt::format("it has no attribute '{}'", name),
                {.array = array});
  }
  if (const auto* value = std::get_if<Value>(&found->second)) return *value;
  throw Error(ErrorCode::type_mismatch, fmt::format("attribute '{}' is of another type", name),
              {.array = array});
}

}  // namespace

int belay_registry_create(belay_registry** registry) {
  return guarded([&] {
    *not_null(registry, "the place for the registry") = nullptr;
    *registry = new belay_registry;
  });
}

void belay_registry_destroy(belay_registry* registry) { delete registry; }

int belay_allocate(belay_registry* registry, const char* name, int type, size_t rows, int flags,
                   const char* details) {
  return register_array(registry, name, [&](belay::Registry& state) {
    state.allocate(name, type_from(type), rows, array_options_from(flags, details));
  });
}

int belay_bind(belay_registry* registry, const char* name, int type, void* data, size_t rows,
               int flags, const char* details) {
  return register_array(registry, name, [&](belay::Registry& state) {
    const belay::ArrayOptions options = array_options_from(flags, details);
    state.bind(name, type_from(type), data, elements_in(rows, options), options);
  });
}

int belay_bind_resizable(belay_registry* registry, const char* name, int type, void* pointer,
                         size_t* rows, belay_resize_function resize, void* context, int flags,
                         const char* details) {
  return register_array(registry, name, [&](belay::Registry& state) {
    const belay::ArrayOptions options = array_options_from(flags, details);
    if (resize == nullptr && options.flags.has(belay::on_device)) {
      refuse("realloc cannot resize device memory: give a function that can");
    }
    const belay::ElementType element = type_from(type);
    PointerBinding::Parts parts{not_null(pointer, "the address of its pointer"),
                                not_null(rows, "the address of its rows"),
                                resize != nullptr ? resize : reallocate,
                                context,
                                element.size(),
                                options};
    state.bind(name, element, std::make_unique<PointerBinding>(std::move(parts)), options);
  });
}

int belay_bind_file(belay_registry* registry, const char* name, belay_file_function save,
                    belay_file_function load, void* context, int flags) {
  return register_array(registry, name, [&](belay::Registry& state) {
    state.bind_file(name, calling(save, context), calling(load, context),
                    {static_cast<std::uint32_t>(flags)});
  });
}

int belay_get(belay_registry* registry, const char* name, void* pointer, size_t* rows) {
  return guarded([&] {
    const belay::AnyArray array = array_of(registry, name);
    if (pointer != nullptr) store_pointer(pointer, array.write_bytes().data());
    give(rows, array.rows());
  });
}

int belay_get_const(belay_registry* registry, const char* name, void* pointer, size_t* rows) {
  return guarded([&] {
    const belay::AnyArray array = array_of(registry, name);
    store_pointer(pointer, array.read_bytes().data());
    give(rows, array.rows());
  });
}

int belay_resize(belay_registry* registry, const char* name, size_t rows) {
  return guarded([&] { array_of(registry, name).resize(rows); });
}

int belay_set_ghost_rows(belay_registry* registry, const char* name, size_t rows) {
  return guarded([&] { array_of(registry, name).set_ghost_rows(rows); });
}

int belay_swap(belay_registry* registry, const char* first, const char* second) {
  return guarded(
      [&] { state_of(registry).swap(array_of(registry, first), array_of(registry, second)); });
}

int belay_remove(belay_registry* registry, const char* name) {
  return guarded([&] { state_of(registry).remove(not_null(name, "the array's name")); });
}

int belay_set_stream(belay_registry* registry, void* stream) {
  return guarded([&] { state_of(registry).set_stream(static_cast<belay::DeviceStream>(stream)); });
}

int belay_set_attribute_int(belay_registry* registry, const char* array, const char* name,
                            int64_t value) {
  return guarded([&] { set_attribute(registry, array, name, value); });
}

int belay_set_attribute_double(belay_registry* registry, const char* array, const char* name,
                               double value) {
  return guarded([&] { set_attribute(registry, array, name, value); });
}

int belay_set_attribute_text(belay_registry* registry, const char* array, const char* name,
                             const char* value) {
  return guarded(
      [&] { set_attribute(registry, array, name, std::string(not_null(value, "the text"))); });
}

int belay_get_attribute_int(belay_registry* registry, const char* array, const char* name,
                            int64_t* value) {
  return guarded([&] { give(value, attribute_of<std::int64_t>(registry, array, name)); });
}

int belay_get_attribute_double(belay_registry* registry, const char* array, const char* name,
                               double* value) {
  return guarded([&] { give(value, attribute_of<double>(registry, array, name)); });
}

int belay_get_attribute_text(belay_registry* registry, const char* array, const char* name,
                             const char** value) {
  return guarded([&] {
    auto text = attribute_of<std::string>(registry, array, name);
    registry->attribute_text = std::move(text);
    give(value, registry->attribute_text.c_str());
  });
}
