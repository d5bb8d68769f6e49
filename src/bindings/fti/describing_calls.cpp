// The calls of fti.h that describe the application's data.

#include <algorithm>
#include <climits>

#include "boundary.hpp"

fti_id_t FTI_CHAR = 0, FTI_SHRT = 1, FTI_INTG = 2, FTI_LONG = 3;
fti_id_t FTI_UCHR = 4, FTI_USHT = 5, FTI_UINT = 6, FTI_ULNG = 7;
fti_id_t FTI_SFLT = 8, FTI_DBLE = 9, FTI_LDBE = 10;

using namespace belay::fti;

namespace {

constexpr int most_dimensions = 32;

void require_dimensions(int dimensions, int fewest) {
  if (dimensions >= fewest && dimensions <= most_dimensions) return;
  reject("there must be {} to {} dimensions, not {}", fewest, most_dimensions, dimensions);
}

template <class Extent>
std::vector<std::int64_t> extents_from(int dimensions, const void* extents, int fewest) {
  require_dimensions(dimensions, fewest);
  std::vector<Extent> copy(dimensions);
  if (dimensions != 0)
    std::memcpy(copy.data(), given(extents, "the list of dimensions"), dimensions * sizeof(Extent));
  return {copy.begin(), copy.end()};
}

template <class Extent>
int add_vector_field(fti_id_t composite, const char* name, fti_id_t type, size_t offset,
                     int dimensions, const void* extents) {
  return perform("FTI_AddVectorField", [&](Session& session) {
    session.catalog().add_field(composite, name, type, offset,
                                extents_from<Extent>(dimensions, extents, 1));
  });
}

template <class Extent>
int define_dataset(int id, int dimensions, const void* extents, const char* name,
                   const FTIT_H5Group* group) {
  return perform("FTI_DefineDataset", [&](Session& session) {
    session.catalog().define_dataset(id, extents_from<Extent>(dimensions, extents, 0), name,
                                     group != nullptr ? &group->id : nullptr);
  });
}

std::string name_in(std::span<const char> buffer) {
  return {buffer.begin(), std::ranges::find(buffer, '\0')};
}

void show_group(const Catalog& catalog, FTIT_H5Group& group, const char* name) {
  std::string path = "/" + catalog.group_path(group.id);
  path.pop_back();
  copy_name(group.name, std::string(name));
  copy_name(group.fullName, path);
}

// A field that is refused stays marked, so that FTI_InitComplexType fails: these return nothing.
void define_field(const char* call, FTIT_complexType* definition, const FTIT_type* type,
                  size_t offset, int dimensions, const int* extents, int number, const char* name) {
  perform(call, [&](Session& /*session*/) {
    if (number < 0 || number >= FTI_BUFS) reject("a field cannot have number {}", number);
    FTIT_typeField& field = given(definition, "the definition")->field[number];
    field.typeID = FTI_NSCS;
    field.rank = 0;
    require_dimensions(dimensions, 1);
    std::copy_n(given(extents, "the list of dimensions"), dimensions, field.dimLength);
    field.rank = dimensions;
    field.offset = static_cast<int>(std::min<size_t>(offset, INT_MAX));
    copy_name(field.name, name != nullptr ? name : "");
    field.typeID = *given(type, "the field's type");
  });
}

}  // namespace

int FTI_Protect(int id, void* data, int64_t count, fti_id_t type) {
  return perform(__func__,
                 [&](Session& session) { session.catalog().protect(id, data, count, type); });
}

int FTI_setIDFromString(const char* name) {
  return answer(__func__, Scope::local, FTI_NSCS, [&](Session& session) {
    auto& ids = session.catalog().ids_by_name;
    if (!ids.contains(given(name, "the name"))) ids.emplace(name, session.id_for_new_name());
    return ids.at(name);
  });
}

int FTI_getIDFromString(const char* name) {
  return answer(__func__, Scope::local, FTI_NSCS, [&](Session& session) {
    const auto& ids = session.catalog().ids_by_name;
    if (!ids.contains(given(name, "the name"))) reject("no variable is named '{}'", name);
    return ids.at(name);
  });
}

int FTI_InitType(fti_id_t* type, int size) {
  return perform(__func__, [&](Session& session) {
    *given(type, "the place for the type") = FTI_NSCS;
    *type = session.catalog().add_type(size, false);
  });
}

// A file describes each array's fields by itself, so a type needs no name or group.
fti_id_t FTI_InitCompositeType(const char* /*name*/, size_t size, FTIT_H5Group* /*group*/) {
  return answer(__func__, Scope::local, FTI_NSCS, [&](Session& session) {
    return session.catalog().add_type(static_cast<std::int64_t>(size), true);
  });
}

int FTI_AddScalarField(fti_id_t composite, const char* name, fti_id_t type, size_t offset) {
  return perform(__func__, [&](Session& session) {
    session.catalog().add_field(composite, name, type, offset, {});
  });
}

int FTI_AddVectorField(fti_id_t composite, const char* name, fti_id_t type, size_t offset,
                       int dimensions, const int* extents) {
  return add_vector_field<int>(composite, name, type, offset, dimensions, extents);
}

int FTI_AddVectorField64(fti_id_t composite, const char* name, fti_id_t type, size_t offset,
                         int dimensions, const void* extents) {
  return add_vector_field<std::int64_t>(composite, name, type, offset, dimensions, extents);
}

void FTI_AddSimpleField(FTIT_complexType* definition, const FTIT_type* type, size_t offset,
                        int field, const char* name) {
  const int one = 1;
  define_field(__func__, definition, type, offset, 1, &one, field, name);
}

void FTI_AddComplexField(FTIT_complexType* definition, const FTIT_type* type, size_t offset,
                         int dimensions, const int* extents, int field, const char* name) {
  define_field(__func__, definition, type, offset, dimensions, extents, field, name);
}

int FTI_InitComplexType(FTIT_type* type, FTIT_complexType* definition, int fields, size_t size,
                        const char* name, FTIT_H5Group* /*group*/) {
  return perform(__func__, [&](Session& session) {
    *given(type, "the place for the type") = FTI_NSCS;
    if (fields < 1 || fields > FTI_BUFS) reject("a type cannot have {} fields", fields);
    given(definition, "the definition")->length = fields;
    copy_name(definition->name, name != nullptr ? name : "");
    const int made = session.catalog().add_type(static_cast<std::int64_t>(size), true);
    for (const FTIT_typeField& field : std::span(definition->field, fields)) {
      const auto extents = extents_from<int>(field.rank, field.dimLength, 1);
      session.catalog().add_field(made, name_in(field.name).c_str(), field.typeID, field.offset,
                                  extents);
    }
    *type = made;
  });
}

int FTI_InitGroup(FTIT_H5Group* group, const char* name, FTIT_H5Group* parent) {
  return perform(__func__, [&](Session& session) {
    given(group, "the group");
    group->id = session.catalog().add_group(name, parent != nullptr ? parent->id : 0);
    group->childrenNo = 0;
    show_group(session.catalog(), *group, name);
  });
}

int FTI_RenameGroup(FTIT_H5Group* group, const char* name) {
  return perform(__func__, [&](Session& session) {
    session.catalog().rename_group(given(group, "the group")->id, name);
    show_group(session.catalog(), *group, name);
  });
}

int FTI_DefineDataset(int id, int dimensions, const int* extents, const char* name,
                      FTIT_H5Group* group) {
  return define_dataset<int>(id, dimensions, extents, name, group);
}

int FTI_DefineDataset64(int id, int dimensions, const void* extents, const char* name,
                        FTIT_H5Group* group) {
  return define_dataset<std::int64_t>(id, dimensions, extents, name, group);
}

int FTI_SetAttribute(int id, FTIT_attribute attribute, int which) {
  return perform(__func__, [&](Session& session) {
    belay::Attributes attributes;
    if ((which & FTI_ATTRIBUTE_NAME) != 0) attributes["name"] = name_in(attribute.name);
    if ((which & FTI_ATTRIBUTE_DIM) != 0) {
      const auto& [dimensions, counts] = attribute.dim;
      require_dimensions(dimensions, 0);
      attributes["dimensions"] = std::vector<double>(counts, counts + dimensions);
    }
    session.catalog().set_attributes(id, attributes);
  });
}
