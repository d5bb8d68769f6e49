#include "catalog.hpp"

#include "belay/limits.hpp"
#include "belay/low_level.hpp"
#include "belay/registry.hpp"
#include "common.hpp"

namespace belay::fti {
namespace {

std::uint64_t product_of(std::span<const std::int64_t> extents, int lowest) {
  std::uint64_t product = 1;
  for (const std::int64_t extent : extents) {
    if (extent < lowest) reject("a dimension cannot have {} elements", extent);
    if (__builtin_mul_overflow(product, extent, &product)) reject("the dimensions are too large");
  }
  return product;
}

// Now, on the rank that is at fault, and not in the middle of a checkpoint.
void require_storable(const std::string& name, const Attributes& attributes = {}) {
  Registry().bind(name, Scalar::byte, nullptr, 0, {.attributes = attributes});
}

}  // namespace

// In the order of FTI_CHAR to FTI_LDBE.
Catalog::Catalog() {
  const auto add = [&]<class... T>(T... /*samples*/) {
    (types_.push_back({sizeof(T), belay::element_type<T>().scalar()}), ...);
  };
  add(char{}, short{}, 0, 0L, std::uint8_t{}, std::uint16_t{}, 0U, 0UL, 0.0F, 0.0, 0.0L);
}

const Catalog::Type& Catalog::type_of(int type) const {
  if (type < 0 || type >= std::ssize(types_)) reject("there is no type with id {}", type);
  return types_[type];
}

int Catalog::add_type(std::int64_t size, bool is_composite) {
  if (size <= 0) reject("a type cannot have {} bytes", size);
  types_.push_back({static_cast<std::size_t>(size), Scalar::byte, is_composite});
  return static_cast<int>(types_.size()) - 1;
}

void Catalog::add_field(int composite, const char* name, int type, std::size_t offset,
                        std::span<const std::int64_t> extents) {
  if (!type_of(composite).is_composite) reject("type {} is not composite", composite);
  const Type member = type_of(type);
  Type& whole = types_[composite];
  const std::string label =
      name != nullptr && *name != '\0' ? name : fmt::format("T{}", whole.fields.size());
  const std::uint64_t count = product_of(extents, 1);
  if (offset > whole.size || count > (whole.size - offset) / member.size) {
    reject("field '{}' does not lie within the type's {} bytes", label, whole.size);
  }
  if (count == 1 && !member.fields.empty() && whole.fields.size() <= limits::fields) {
    for (const Field& inner : member.fields) {
      whole.fields.push_back(
          {label + "." + inner.name, inner.scalar, offset + inner.offset, inner.count});
    }
  } else {
    whole.fields.push_back(
        {label, member.scalar, offset, count * member.size / belay::size_of(member.scalar)});
  }
  ++revision_;
}

ElementType Catalog::element_type(int type) const {
  const Type& known = type_of(type);
  if (known.scalar != Scalar::byte) return known.scalar;
  if (known.size > limits::element_bytes) return Scalar::byte;
  if (known.fields.empty()) return ElementType::opaque(known.size);
  try {
    return ElementType::compound(known.size, known.fields);
  } catch (const Error&) {
    return ElementType::opaque(known.size);  // Such as a union, which FTI allows.
  }
}

void Catalog::require_group(int group) const {
  if (group < 0 || group >= std::ssize(groups_)) reject("FTI_InitGroup has not made that group");
}

void Catalog::require_free_name(const char* name, int parent, int except) const {
  if (name == nullptr) reject("the group's name is null");
  require_storable(name);
  for (int group = 1; group < std::ssize(groups_); ++group) {
    if (group == except || groups_[group].parent != parent || groups_[group].name != name) continue;
    reject("there already is a group /{}{}", group_path(parent), name);
  }
}

int Catalog::add_group(const char* name, int parent) {
  require_group(parent);
  require_free_name(name, parent, 0);
  groups_.push_back({name, parent});
  return static_cast<int>(groups_.size()) - 1;
}

void Catalog::rename_group(int group, const char* name) {
  require_group(group == 0 ? -1 : group);
  require_free_name(name, groups_[group].parent, group);
  groups_[group].name = name;
  ++revision_;
}

std::string Catalog::group_path(int group) const {
  std::string path;
  for (; group != 0; group = groups_[group].parent) path.insert(0, groups_[group].name + "/");
  return path;
}

void Catalog::protect(int id, void* data, std::int64_t count, int type) {
  if (id < 0) reject("a variable cannot have id {}", id);
  const auto elements = static_cast<std::uint64_t>(count);
  if (count < 0 || elements > limits::array_bytes / bytes_of(type)) {
    reject("variable {} cannot have {} elements", id, count);
  }
  const auto [place, is_new] = variables_.try_emplace(id);
  Variable& variable = place->second;
  const bool on_gpu = data != nullptr ? is_on_device(data) : variable.is_on_device;
  const bool loses_extents = !variable.extents.empty() && elements != variable.count;
  if (is_new || loses_extents || type != variable.type || on_gpu != variable.is_on_device) {
    variable.revision = ++revision_;
  }
  if (is_new) {
    variable.dataset = fmt::format("Dataset_{}", id);
    variable.ordinal = variables_.size() - 1;
  }
  if (loses_extents) variable.extents.clear();
  variable.data = static_cast<std::byte*>(data);
  variable.count = elements;
  variable.bytes = elements * bytes_of(type);
  variable.type = type;
  variable.is_on_device = on_gpu;
}

void Catalog::define_dataset(int id, std::span<const std::int64_t> extents, const char* name,
                             const int* group) {
  const std::uint64_t count = variable(id).count;
  if (const std::uint64_t product = product_of(extents, 0); !extents.empty() && product != count) {
    reject("the dimensions make {} elements, but variable {} has {}", product, id, count);
  }
  if (name != nullptr) require_storable(name);
  if (group != nullptr) require_group(*group);
  Variable& defined = changed(id);
  if (!extents.empty()) defined.extents.assign(extents.begin(), extents.end());
  if (name != nullptr) defined.dataset = name;
  if (group != nullptr) defined.group = *group;
}

void Catalog::set_attributes(int id, const Attributes& attributes) {
  require_storable(variable(id).dataset, attributes);
  for (const auto& [name, value] : attributes) changed(id).attributes[name] = value;
}

void Catalog::define_global(int id, GlobalDataset dataset) {
  if (datasets_.contains(id))
    reject("there already is a global dataset {}: call FTI_UpdateGlobalDataset", id);
  require_group(dataset.group);
  require_storable(path_of(dataset));
  if (bytes_of(dataset.type) > limits::patch_element_bytes)
    reject("the elements of a global dataset have at most {} bytes", limits::patch_element_bytes);
  datasets_.emplace(id, std::move(dataset));
}

void Catalog::resize_global(int id, Extents extents) {
  std::ignore = dataset(id);
  datasets_.at(id).extents = std::move(extents);
}

// Whether it fits is seen when it is used, since programs update both in either order.
void Catalog::set_subset(int id, int dataset, Subset subset) {
  const std::size_t bytes = bytes_of(this->dataset(dataset).type);
  if (bytes_of(variable(id).type) != bytes) {
    reject("variable {} has elements of {} bytes, and global dataset {} of {}", id,
           bytes_of(variable(id).type), dataset, bytes);
  }
  variables_.at(id).subsets[dataset] = std::move(subset);
}

const GlobalDataset& Catalog::dataset(int id) const {
  const auto found = datasets_.find(id);
  if (found == datasets_.end()) reject("no global dataset with id {} is defined", id);
  return found->second;
}

const Variable& Catalog::variable(int id) const {
  const auto found = variables_.find(id);
  if (found == variables_.end()) reject("no variable with id {} is protected", id);
  return found->second;
}

Variable& Catalog::changed(int id) {
  Variable& variable = variables_.at(id);
  variable.revision = ++revision_;
  return variable;
}

}  // namespace belay::fti
