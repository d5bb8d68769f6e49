#include "bindings/fortran/shaped_registry.hpp"

#include <fmt/core.h>

#include <algorithm>

namespace belay::fortran {
namespace {

// A restore of another size goes to memory of the binding's own, until belay_get fetches it.
class ShapedBinding final : public Binding {
 public:
  ShapedBinding(const Storage& storage, std::size_t element_bytes)
      : address_(storage.address),
        count_(elements_of(storage.shape)),
        element_bytes_(element_bytes) {}

  void* data() override { return aside_ ? aside_->data() : address_; }
  std::size_t size() override { return aside_ ? aside_->size() / element_bytes_ : count_; }
  [[nodiscard]] bool resizable() const override { return true; }
  void resize(std::size_t count) override {
    aside_.reset();
    if (count != count_) aside_.emplace(count * element_bytes_);
  }

 private:
  void* address_;
  std::size_t count_;
  std::size_t element_bytes_;
  std::optional<std::vector<std::byte>> aside_;
};

ArrayOptions shaped(ArrayOptions options, const Shape& shape) {
  options.row_shape.clear();
  if (options.flags.has(rank_local)) return options;
  if (shape.empty()) {
    options.flags = options.flags | replicated;
  } else {
    options.row_shape.assign(shape.rbegin() + 1, shape.rend());
  }
  return options;
}

std::uint64_t rows_of(const ArrayOptions& options, const Shape& shape) {
  return options.row_shape.empty() ? elements_of(shape) : shape.back();
}

bool needs_shape(const ArrayOptions& options, const Shape& shape) {
  return options.flags.has(rank_local) && shape.size() >= 2;
}

}  // namespace

std::uint64_t elements_of(const Shape& shape) {
  std::uint64_t count = 1;
  for (const std::uint64_t extent : shape) {
    if (__builtin_mul_overflow(count, extent, &count)) c::refuse("its shape is too large");
  }
  return count;
}

void ShapedRegistry::allocate(const std::string& name, const ElementType& type, const Shape& shape,
                              ArrayOptions options) {
  options = shaped(std::move(options), shape);
  require_place_for_shape(name, options, shape);
  state.allocate(name, type, rows_of(options, shape), options);
  note_shape(name, options, shape);
  bound_.erase(name);  // A rollback may have removed a bound array of this name.
}

void ShapedRegistry::bind(const std::string& name, const ElementType& type, const Storage& storage,
                          std::optional<ArrayOptions> options) {
  if (!bound_.contains(name) || !state.contains(name)) {
    const bool is_restored = state.contains(name);
    attach(name, type, storage, options.value_or(ArrayOptions{}), is_restored);
    if (is_restored && is_section_in_place(name)) storage.section->copy_out();
    return;
  }
  require_fetched(name);
  const ElementType former_type = state.get(name).type();
  const ArrayOptions former = state.get(name).options();
  if (options) options->attributes = former.attributes;
  state.remove(name);
  try {
    attach(name, type, storage, options.value_or(former), false);
  } catch (...) {
    reattach(name, former_type, former);
    throw;
  }
}

void ShapedRegistry::fetch(const std::string& name, const Storage& storage) {
  const AnyArray array = state.get(name);
  ArrayOptions options = array.options();
  if (options.flags.has(on_device)) c::refuse("it is on the device, so take a pointer to it");
  if (storage.address == nullptr && array.size() != 0) throw std::bad_alloc();
  options.flags.bits &= ~by_reference.bits;
  std::ranges::copy(array.read_bytes(), static_cast<std::byte*>(storage.address));
  const ElementType type = array.type();
  state.remove(array);
  attach(name, type, storage, std::move(options), false);
}

void ShapedRegistry::take_over(const std::string& name) {
  const AnyArray array = state.get(name);
  if (!array.owned()) put_in_place(name, array.options(), spare_copy_of(name));
  bound_.erase(name);
}

void ShapedRegistry::resize(const std::string& name, const Shape& shape) {
  const AnyArray array = state.get(name);
  if (!array.owned()) c::refuse("it is bound, so reallocate it yourself and bind it again");
  require_rank(name, shape.size());
  const ArrayOptions options = shaped(array.options(), shape);
  if (std::equal(shape.begin(), shape.end() - 1, shape_of(name).begin())) {
    array.resize(rows_of(options, shape));
  } else {
    put_in_place(name, options, spare_for(name, options, rows_of(options, shape)));
  }
  note_shape(name, options, shape);
}

void ShapedRegistry::remove(const std::string& name) {
  if (is_flat(name)) state.remove(shape_name(name));
  state.remove(name);
  bound_.erase(name);
}

void ShapedRegistry::swap(const std::string& first, const std::string& second) {
  if (is_flat(first) != is_flat(second)) c::refuse("only one of the two is rank-local");
  require_fetched(first);
  require_fetched(second);
  state.swap(state.get(first), state.get(second));
  if (is_flat(first)) state.swap(state.get(shape_name(first)), state.get(shape_name(second)));
  auto one = bound_.extract(first);
  auto other = bound_.extract(second);
  if (one) one.key() = second;
  if (other) other.key() = first;
  bound_.insert(std::move(one));
  bound_.insert(std::move(other));
}

Shape ShapedRegistry::shape_of(const std::string& name) const {
  const AnyArray array = state.get(name);
  if (is_flat(name)) {
    const auto extents = state.get<std::uint64_t>(shape_name(name)).read();
    Shape noted(extents.begin(), extents.end());
    if (elements_of(noted) == array.size()) return noted;
    throw Error(ErrorCode::size_mismatch,
                fmt::format("it has {} elements, but its shape has {}: only one was restored",
                            array.size(), elements_of(noted)),
                {.array = name});
  }
  Shape shape = array.options().row_shape;
  std::ranges::reverse(shape);
  shape.push_back(array.rows());
  return shape;
}

void ShapedRegistry::require_rank(const std::string& name, std::size_t rank) const {
  if (const std::size_t has = shape_of(name).size(); has != rank) {
    throw Error(ErrorCode::type_mismatch, fmt::format("it has rank {}, not {}", has, rank));
  }
}

bool ShapedRegistry::is_displaced(const std::string& name) const {
  const auto found = bound_.find(name);
  if (found == bound_.end() || !state.contains(name)) return false;
  const Storage& storage = found->second;
  const AnyArray array = state.get(name);
  if (array.owned() || array.size() != elements_of(storage.shape)) return true;
  return !storage.shape.empty() && shape_of(name) != storage.shape;
}

bool ShapedRegistry::is_section_in_place(const std::string& name) const {
  const auto found = bound_.find(name);
  return found != bound_.end() && found->second.section && state.contains(name) &&
         !is_displaced(name);
}

void ShapedRegistry::for_sections(std::string_view prefix, void (Section::*copy)()) {
  for (auto at = bound_.lower_bound(prefix); at != bound_.end() && at->first.starts_with(prefix);
       ++at) {
    if (at->second.section && is_section_in_place(at->first)) (*at->second.section.*copy)();
  }
}

void ShapedRegistry::require_all_fetched() const {
  for (const auto& item : bound_) require_fetched(item.first);
}

// The application may have an array of that name too, but Fortran has no unsigned type.
bool ShapedRegistry::is_flat(const std::string& name) const {
  return state.contains(shape_name(name)) && state.get(shape_name(name)).type() == Scalar::uint64;
}

void ShapedRegistry::require_place_for_shape(const std::string& name, const ArrayOptions& options,
                                             const Shape& shape) const {
  if (!needs_shape(options, shape) || is_flat(name) || !state.contains(shape_name(name))) return;
  throw Error(ErrorCode::duplicate_name,
              fmt::format("it is rank-local, and needs '{}' for its shape", shape_name(name)));
}

void ShapedRegistry::note_shape(const std::string& name, const ArrayOptions& options,
                                const Shape& shape) {
  if (is_flat(name)) state.remove(shape_name(name));
  if (!needs_shape(options, shape)) return;
  const Flags flags{options.flags.bits & (rank_local | scratch | kept).bits};
  const auto extents = state.allocate<std::uint64_t>(shape_name(name), shape.size(), flags);
  std::ranges::copy(shape, extents.write().begin());
}

void ShapedRegistry::attach(const std::string& name, const ElementType& type,
                            const Storage& storage, ArrayOptions options, bool is_restored) {
  options = shaped(std::move(options), storage.shape);
  require_place_for_shape(name, options, storage.shape);
  if (storage.shape.empty() || storage.section || options.flags.has(on_device)) {
    state.bind(name, type, storage.address, elements_of(storage.shape), options);
  } else {
    state.bind(name, type, std::make_unique<ShapedBinding>(storage, type.size()), options);
  }
  if (!is_restored) note_shape(name, options, storage.shape);
  bound_[name] = storage;
}

void ShapedRegistry::reattach(const std::string& name, const ElementType& type,
                              const ArrayOptions& options) {
  if (state.contains(name)) state.remove(name);
  attach(name, type, bound_.at(name), options, true);
}

void ShapedRegistry::require_fetched(const std::string& name) const {
  if (!is_displaced(name)) return;
  throw Error(ErrorCode::invalid_call, "a restore has changed its shape, so call belay_get",
              {.array = name});
}

}  // namespace belay::fortran
