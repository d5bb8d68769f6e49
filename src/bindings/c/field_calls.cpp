#include <fmt/core.h>
#include <algorithm>
#include <bit>

#include "bindings/c/handles.hpp"

namespace belay::c {
namespace {

Shape shape_from(const std::int64_t* extents, std::size_t dimensions) {
  std::array<std::uint64_t, limits::patch_dimensions> words{};
  std::copy_n(extents, dimensions, words.begin());
  return Shape(std::span(words).first(dimensions));
}

double weight_from(double weight) { return std::bit_cast<std::uint64_t>(weight) == 0 ? 1 : weight; }

template <class Info, class Item>
std::function<void(std::span<const Info>)> allocator_from(
    int (*allocate)(const Item*, std::size_t, void*), void* context, Item (*convert)(const Info&)) {
  if (allocate == nullptr) return {};
  return [=](std::span<const Info> wanted) {
    std::vector<Item> items(wanted.size());
    std::ranges::transform(wanted, items.begin(), convert);
    require_success(allocate(items.data(), items.size(), context));
  };
}

void run_lister(const BoxLister& list, belay_boxes boxes) {
  try {
    list(boxes);
  } catch (...) {
    if (!boxes.failure) throw;
  }
  if (boxes.failure) std::rethrow_exception(boxes.failure);
}

}  // namespace

BoxInfo info_from(const std::int64_t* origin, const std::int64_t* shape, std::size_t dimensions) {
  return {CellIndex(std::span(origin, dimensions)), shape_from(shape, dimensions)};
}

belay_box box_from(const BoxInfo& info) {
  belay_box box{};
  std::ranges::copy(info.origin.indices(), box.origin);
  std::ranges::copy(info.shape.extents(), box.shape);
  return box;
}

belay_patch patch_from(const PatchInfo& info) {
  belay_patch patch{};
  patch.key = info.key;
  std::ranges::copy(info.shape.extents(), patch.shape);
  return patch;
}

void add_patch(belay_boxes& list, const belay_patch& patch) {
  if (list.patches == nullptr) refuse("it is a field, so it takes boxes and not patches");
  const std::size_t dimensions = list.patch_dimensions;
  const bool has_strides =
      std::ranges::any_of(std::span(patch.strides, dimensions), std::identity{});
  std::array<std::int64_t, limits::patch_dimensions> strides{};
  std::int64_t elements = 1;
  std::int64_t first = 0;
  const auto product = [&](std::int64_t a, std::int64_t b) {
    const auto is_within = [](std::uint64_t number) { return number <= limits::array_bytes; };
    if (std::int64_t both = 0;
        is_within(a) && is_within(b) && !__builtin_mul_overflow(a, b, &both) && is_within(both))
      return both;
    refuse(fmt::format(
        "patch {} has a shape, ghost cells or strides that are negative or past the limit",
        patch.key));
  };
  for (std::size_t at = dimensions; at-- > 0;) {
    strides[at] = has_strides ? patch.strides[at] : elements;
    elements = product(elements, product(1, patch.shape[at]) + product(2, patch.ghosts[at]));
    first += product(patch.ghosts[at], strides[at]);
  }
  auto* const data = static_cast<std::byte*>(patch.data);
  list.patches->add({patch.key, shape_from(patch.shape, dimensions),
                     data != nullptr ? data + (first * list.element_bytes) : nullptr,
                     shape_from(strides.data(), elements != 0 ? dimensions : 0), patch.version,
                     weight_from(patch.weight)});
}

void add_box(belay_boxes& boxes, const belay_box& box) {
  if (boxes.field == nullptr) refuse("it is no field, so it takes patches and not boxes");
  const std::size_t dimensions = boxes.field->domain.dimensions();
  const std::size_t strides = dimensions + (boxes.field->components.empty() ? 0 : 1);
  const bool has_strides = std::ranges::any_of(std::span(box.strides, strides), std::identity{});
  const auto [origin, shape] = info_from(box.origin, box.shape, dimensions);
  boxes.boxes->add({origin, shape, box.data, shape_from(box.ghosts, dimensions),
                    shape_from(box.strides, has_strides ? strides : 0), box.version,
                    weight_from(box.weight)});
}

int add_guarded(belay_boxes* boxes, const std::function<void()>& add) noexcept {
  return guarded([&] {
    not_null(boxes, "the list of boxes");
    try {
      add();
    } catch (...) {
      if (!boxes->failure) boxes->failure = std::current_exception();
      throw;
    }
  });
}

void bind_boxes(Registry& state, const char* name, int type, const FieldOptions& field,
                BoxLister list, belay_allocate_function allocate, void* context) {
  const auto list_any = [field, list = std::move(list)](AnyFieldBoxes& any) {
    run_lister(list, {&any, &field});
  };
  state.bind_field(name, type_from(type), field, list_any,
                   allocator_from(allocate, context, box_from));
}

void bind_patches(Registry& state, const char* name, int type, int dimensions, BoxLister list,
                  belay_allocate_patches_function allocate, void* context,
                  const ArrayOptions& options) {
  const ElementType element = type_from(type);
  const std::size_t count = std::max(dimensions, 0);
  const auto list_any = [count, bytes = element.size(), list = std::move(list)](AnyPatchList& any) {
    run_lister(list, {.patches = &any, .patch_dimensions = count, .element_bytes = bytes});
  };
  state.bind_patches(name, element, count, list_any, allocator_from(allocate, context, patch_from),
                     options);
}

}  // namespace belay::c

using namespace belay::c;

int belay_bind_field(belay_registry* registry, const char* name, int type, int dimensions,
                     const int64_t* domain, const belay_box* box, int flags, const char* details) {
  return register_array(registry, name, [&](belay::Registry& state) {
    const auto list = [own = *not_null(box, "the box")](belay_boxes& boxes) {
      add_box(boxes, own);
    };
    bind_boxes(state, name, type, field_options_from(dimensions, domain, flags, details), list,
               nullptr, nullptr);
  });
}

int belay_bind_boxes(belay_registry* registry, const char* name, int type, int dimensions,
                     const int64_t* domain, belay_list_function list,
                     belay_allocate_function allocate, void* context, int flags,
                     const char* details) {
  return register_array(registry, name, [&](belay::Registry& state) {
    not_null(list, "the function that lists its boxes");
    bind_boxes(
        state, name, type, field_options_from(dimensions, domain, flags, details),
        [=](belay_boxes& boxes) { require_success(list(&boxes, context)); }, allocate, context);
  });
}

int belay_add_box(belay_boxes* boxes, const belay_box* box) {
  return add_guarded(boxes, [&] { add_box(*boxes, *not_null(box, "the box")); });
}

int belay_bind_patches(belay_registry* registry, const char* name, int type, int dimensions,
                       belay_list_function list, belay_allocate_patches_function allocate,
                       void* context, int flags, const char* details) {
  return register_array(registry, name, [&](belay::Registry& state) {
    not_null(list, "the function that lists its patches");
    bind_patches(
        state, name, type, dimensions,
        [=](belay_boxes& patches) { require_success(list(&patches, context)); }, allocate, context,
        array_options_from(flags, details));
  });
}

int belay_add_patch(belay_boxes* list, const belay_patch* patch) {
  return add_guarded(list, [&] { add_patch(*list, *not_null(patch, "the patch")); });
}

int belay_want_patches(belay_service* service, const char* layout, const uint64_t* keys,
                       size_t count) {
  return guarded([&] {
    if (count != 0) not_null(keys, "the array of keys");
    not_null(service, "the service")
        ->restore.keys[not_null(layout, "the layout's name")]
        .assign(keys, keys + count);
  });
}

int belay_want_boxes(belay_service* service, const char* field, int dimensions,
                     const belay_box* boxes, size_t count) {
  return guarded([&] {
    if (dimensions < 1 || static_cast<std::size_t>(dimensions) > belay::limits::field_dimensions)
      refuse(std::to_string(dimensions) + " is no number of dimensions");
    std::vector<belay::BoxInfo> wanted;
    for (const belay_box& box :
         std::span(count != 0 ? not_null(boxes, "the array of boxes") : nullptr, count))
      wanted.push_back(info_from(box.origin, box.shape, dimensions));
    not_null(service, "the service")->restore.boxes[not_null(field, "the field's name")] =
        std::move(wanted);
  });
}
