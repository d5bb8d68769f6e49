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

BoxInfo info_from(const belay_box& box, std::size_t dimensions) {
  return {CellIndex(std::span(box.origin, dimensions)), shape_from(box.shape, dimensions)};
}

BoxAllocator allocator_from(belay_allocate_function allocate, void* context) {
  if (allocate == nullptr) return {};
  return [=](std::span<const BoxInfo> wanted) {
    std::vector<belay_box> boxes(wanted.size());
    for (std::size_t at = 0; at < wanted.size(); ++at) {
      std::ranges::copy(wanted[at].origin.indices(), boxes[at].origin);
      std::ranges::copy(wanted[at].shape.extents(), boxes[at].shape);
    }
    require_success(allocate(boxes.data(), boxes.size(), context));
  };
}

}  // namespace

void add_box(belay_boxes& boxes, const belay_box& box) {
  const std::size_t dimensions = boxes.field->domain.dimensions();
  const std::size_t strides = dimensions + (boxes.field->components.empty() ? 0 : 1);
  const bool has_strides = std::ranges::any_of(std::span(box.strides, strides), std::identity{});
  const auto [origin, shape] = info_from(box, dimensions);
  boxes.boxes->add({origin, shape, box.data, shape_from(box.ghosts, dimensions),
                    shape_from(box.strides, has_strides ? strides : 0), box.version,
                    std::bit_cast<std::uint64_t>(box.weight) == 0 ? 1 : box.weight});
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
    belay_boxes boxes{&any, &field};
    try {
      list(boxes);
    } catch (...) {
      if (!boxes.failure) throw;
    }
    if (boxes.failure) std::rethrow_exception(boxes.failure);
  };
  state.bind_field(name, type_from(type), field, list_any, allocator_from(allocate, context));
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

int belay_want_boxes(belay_service* service, const char* field, int dimensions,
                     const belay_box* boxes, size_t count) {
  return guarded([&] {
    if (dimensions < 1 || static_cast<std::size_t>(dimensions) > belay::limits::field_dimensions)
      refuse(std::to_string(dimensions) + " is no number of dimensions");
    std::vector<belay::BoxInfo> wanted;
    for (std::size_t at = 0; at < count; ++at)
      wanted.push_back(info_from(not_null(boxes, "the array of boxes")[at], dimensions));
    not_null(service, "the service")->restore.boxes[not_null(field, "the field's name")] =
        std::move(wanted);
  });
}
