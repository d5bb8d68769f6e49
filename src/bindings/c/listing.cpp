#include "bindings/c/listing.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <limits>

#include "bindings/c/handles.hpp"

namespace belay::c {
namespace {

std::string_view name_of(const Listing::Name& name) { return name.stored.name; }

int type_number(const ElementType& type) {
  for (const int complex : {BELAY_COMPLEX64, BELAY_COMPLEX128}) {
    if (type == type_from(complex)) return complex;
  }
  return static_cast<int>(type.scalar());
}

}  // namespace

Listing::Listing(const Contents& contents, std::string path) {
  std::map<std::string_view, int> patch_dimensions;
  for (std::size_t at = 0; at < contents.arrays.size(); ++at) {
    const StoredArray& array = contents.arrays[at];
    const std::string_view name = array.name;
    if (!array.options.flags.has(keyed) || name.ends_with("/data")) {
      names_.push_back({describe(array), at});
    } else if (name.ends_with("/table") && array.type.fields().size() > 2) {
      patch_dimensions[name.substr(0, name.rfind('/'))] =
          static_cast<int>(array.type.fields()[2].count);
    }
  }
  for (Name& name : names_) {
    if (name.stored.kind == BELAY_KIND_PATCHES)
      name.stored.dimensions = patch_dimensions[name_of(name)];
  }
  std::ranges::sort(names_, {}, name_of);
  contents_ = {texts_.emplace_back(std::move(path)).c_str(),
               contents.info.step,
               contents.info.time.value_or(std::numeric_limits<double>::quiet_NaN()),
               contents.ranks,
               contents.failed ? 1 : 0,
               contents.schema_version,
               names_.size(),
               contents.attributes.size(),
               list(contents.attributes)};
}

const Listing::Name& Listing::at(std::size_t number) const {
  if (number >= names_.size()) refuse(fmt::format("it has only {} names", names_.size()));
  return names_[number];
}

const Listing::Name& Listing::find(const char* name) const {
  const std::string_view wanted = not_null(name, "the name");
  const auto found = std::ranges::lower_bound(names_, wanted, {}, name_of);
  if (found != names_.end() && name_of(*found) == wanted) return *found;
  throw Error(ErrorCode::unknown_name, "the checkpoint does not hold it",
              {.array = name, .path = contents_.path});
}

const belay_attribute* Listing::list(const Attributes& attributes) {
  std::vector<belay_attribute>& all = attributes_.emplace_back();
  for (const auto& [name, value] : attributes) {
    if (const auto* text = std::get_if<std::string>(&value)) {
      all.push_back({name.c_str(), BELAY_BYTE, 0, text->size(), text->c_str()});
    } else if (const auto* numbers = std::get_if<std::vector<double>>(&value)) {
      all.push_back({name.c_str(), BELAY_FLOAT64, 1, numbers->size(), numbers->data()});
    } else if (const auto* number = std::get_if<double>(&value)) {
      all.push_back({name.c_str(), BELAY_FLOAT64, 0, 1, number});
    } else {
      all.push_back({name.c_str(), BELAY_INT64, 0, 1, &std::get<std::int64_t>(value)});
    }
  }
  return all.data();
}

belay_stored Listing::describe(const StoredArray& array) {
  belay_stored stored{};
  stored.name = array.name.c_str();
  stored.kind = array.is_stream ? BELAY_KIND_STREAM : BELAY_KIND_ARRAY;
  stored.flags =
      static_cast<int>(array.options.flags.bits & ~(restart_data | partitioned | keyed).bits);
  stored.type = type_number(array.type);
  stored.element_bytes = array.type.size();
  std::vector<belay_member>& members = members_.emplace_back();
  for (const Field& member : array.type.fields())
    members.push_back(
        {member.name.c_str(), static_cast<int>(member.scalar), member.offset, member.count});
  stored.member_count = members.size();
  stored.members = members.data();
  stored.attribute_count = array.options.attributes.size();
  stored.attributes = list(array.options.attributes);
  if (array.options.flags.has(keyed)) {
    stored.name = texts_.emplace_back(array.name.substr(0, array.name.rfind('/'))).c_str();
    stored.kind = BELAY_KIND_PATCHES;
    if (array.field) describe_field(*array.field, stored);
  } else {
    stored.dimensions = 1 + static_cast<int>(array.options.row_shape.size());
    stored.shape[0] = static_cast<std::int64_t>(array.rows);
    std::ranges::copy(array.options.row_shape, &stored.shape[1]);
  }
  return stored;
}

void Listing::describe_field(const FieldOptions& field, belay_stored& stored) {
  stored.kind = BELAY_KIND_FIELD;
  stored.dimensions = static_cast<int>(field.domain.dimensions());
  std::ranges::copy(field.domain.extents(), stored.shape);
  std::vector<const char*>& components = components_.emplace_back();
  for (const FieldComponent& component : field.components)
    components.push_back(component.name.c_str());
  stored.component_count = components.size();
  stored.components = components.data();
  std::ranges::copy(field.first_cell.indices(), stored.first_cell);
  std::ranges::copy(field.nodal, stored.nodal);
  std::ranges::copy(field.cell_size, stored.cell_size);
  std::ranges::copy(field.lower_corner, stored.lower_corner);
  stored.interleaved = field.interleaved ? 1 : 0;
  stored.column_major = field.column_major ? 1 : 0;
  stored.has_gaps = field.has_gaps ? 1 : 0;
  stored.level = field.level;
}

}  // namespace belay::c
