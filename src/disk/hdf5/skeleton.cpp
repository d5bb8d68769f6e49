#include "disk/hdf5/skeleton.hpp"

#include <algorithm>
#include <map>

#include "base/patch_format.hpp"
#include "disk/hdf5/chunks.hpp"
#include "disk/hdf5/support.hpp"

namespace belay::detail {
namespace {

using h5::check;
using h5::Handle;

constexpr const char* md5_attribute = "belay_md5";

Handle with_utf8_names(hid_t kind) {
  Handle list(H5Pcreate(kind), "set up names");
  check(H5Pset_char_encoding(list, H5T_CSET_UTF8), "set up names");
  return list;
}

void put(hid_t owner, const std::string& name, hid_t type, hid_t space, const void* value) {
  const std::string action = fmt::format("write the attribute '{}'", name);
  const Handle attribute(H5Acreate2(owner, name.c_str(), type, space,
                                    with_utf8_names(H5P_ATTRIBUTE_CREATE), H5P_DEFAULT),
                         action);
  if (value != nullptr) check(H5Awrite(attribute, type, value), action);
}

void put_one(hid_t owner, const std::string& name, hid_t type, const void* value) {
  put(owner, name, type, Handle(H5Screate(H5S_SCALAR), "describe a shape"), value);
}

// Of fixed length: HDF5 has no checksum on the heap where other strings go.
Handle text_type(const std::string& text) {
  Handle type(H5Tcopy(H5T_C_S1), "describe text");
  check(H5Tset_size(type, text.size() + 1), "describe text");
  check(H5Tset_cset(type, H5T_CSET_UTF8), "describe text");
  return type;
}

void put_attributes(hid_t owner, const Attributes& attributes) {
  for (const auto& [name, value] : attributes) {
    if (const auto* integer = std::get_if<std::int64_t>(&value)) {
      put_one(owner, name, H5T_NATIVE_INT64, integer);
    } else if (const auto* real = std::get_if<double>(&value)) {
      put_one(owner, name, H5T_NATIVE_DOUBLE, real);
    } else if (const auto* text = std::get_if<std::string>(&value)) {
      put_one(owner, name, text_type(*text), text->c_str());
    } else {
      const auto& reals = std::get<std::vector<double>>(value);
      const hsize_t count = reals.size();
      put(owner, name, H5T_NATIVE_DOUBLE, h5::simple_space({&count, 1}),
          reals.empty() ? nullptr : reals.data());
    }
  }
}

std::size_t longest_component(const FieldSpec& field) {
  std::size_t longest = 0;
  for (const FieldComponent& component : field.options().components)
    longest = std::max(longest, component.name.size());
  return longest;
}

// With the slowest dimension first, as the dataset has them.
void put_field_attributes(hid_t dataset, const FieldSpec& field) {
  const FieldOptions& options = field.options();
  const hsize_t dimensions = field.dimensions();
  const auto put_each = [&](const char* name, hid_t type, const auto& value_at) {
    std::vector<decltype(value_at(0))> values;
    values.reserve(dimensions);
    for (std::size_t axis = 0; axis < dimensions; ++axis) values.push_back(value_at(axis));
    put(dataset, name, type, h5::simple_space({&dimensions, 1}), values.data());
  };
  put_each("belay_domain", H5T_NATIVE_UINT64,
           [&](std::size_t axis) { return field.domain().extent(axis); });
  put_each("belay_first_cell", H5T_NATIVE_INT64,
           [&](std::size_t axis) { return field.first_index(axis); });
  put_each("belay_nodal", H5T_NATIVE_INT,
           [&](std::size_t axis) { return field.is_nodal(axis) ? 1 : 0; });
  for (const auto& [name, reals] : {std::pair{"belay_cell_size", &options.cell_size},
                                    {"belay_lower_corner", &options.lower_corner}}) {
    if (!reals->empty())
      put_each(name, H5T_NATIVE_DOUBLE,
               [&, list = reals](std::size_t axis) { return (*list)[field.as_given(axis)]; });
  }
  put_attributes(dataset, {{"belay_level", std::int64_t{options.level}},
                           {"belay_interleaved", std::int64_t{options.interleaved ? 1 : 0}},
                           {"belay_column_major", std::int64_t{options.column_major ? 1 : 0}}});
  const hsize_t components = options.components.size();
  if (components == 0) return;
  const std::string blank(longest_component(field), '\0');
  std::string names;
  for (const FieldComponent& component : options.components)
    names += component.name + blank.substr(component.name.size()) + '\0';
  put(dataset, "belay_components", text_type(blank), h5::simple_space({&components, 1}),
      names.data());
}

void put_root_attributes(hid_t file, const Contents& contents) {
  put_attributes(file, contents.attributes);
  put_one(file, "belay_run", H5T_NATIVE_UINT64, &contents.info.run);
  put_one(file, "belay_id", H5T_NATIVE_UINT64, &contents.info.id);
  put_one(file, "belay_parent", H5T_NATIVE_UINT64, &contents.info.parent);
  Attributes own{{"belay_step", contents.info.step},
                 {"belay_ranks", std::int64_t{contents.ranks}},
                 {"belay_schema_version", std::int64_t{contents.schema_version}},
                 {"belay_failed", std::int64_t{contents.failed ? 1 : 0}}};
  if (contents.info.time) own["belay_time"] = *contents.info.time;
  put_attributes(file, own);
}

Handle create_dataset(hid_t file, const std::string& path, hid_t type,
                      const std::vector<std::uint64_t>& shape,
                      const std::vector<std::uint64_t>& chunk_shape = {}, int deflate_level = 0) {
  const std::string action = "create " + path;
  const Handle links = with_utf8_names(H5P_LINK_CREATE);
  check(H5Pset_create_intermediate_group(links, 1), action);
  const Handle creation(H5Pcreate(H5P_DATASET_CREATE), action);
  check(H5Pset_alloc_time(creation, H5D_ALLOC_TIME_EARLY), action);
  check(H5Pset_obj_track_times(creation, false), action);
  if (chunk_shape.empty()) {
    check(H5Pset_fill_time(creation, H5D_FILL_TIME_NEVER), action);
  } else {
    const std::vector<hsize_t> chunk(chunk_shape.begin(), chunk_shape.end());
    check(H5Pset_chunk(creation, static_cast<int>(chunk.size()), chunk.data()), action);
    check(H5Pset_shuffle(creation), action);
    check(H5Pset_deflate(creation, deflate_level), action);
  }
  const Handle space = h5::simple_space(std::vector<hsize_t>(shape.begin(), shape.end()));
  return {H5Dcreate2(file, path.c_str(), type, space, links, creation, H5P_DEFAULT), action};
}

Handle create_array(hid_t file, const Draft& draft, std::size_t array) {
  const StoredArray& stored = draft.catalog.contents.arrays[array];
  Handle dataset = create_dataset(
      file, h5::dataset_path(draft.catalog, array),
      h5::type_of(stored.type, draft.header.byte_order), hdf5_shape(draft.catalog, array),
      hdf5_cuts(draft, array).chunk_shape, draft.catalog.compression == Compression::lz4 ? 1 : 6);
  Attributes attributes = stored.options.attributes;
  attributes["belay_distribution"] = std::string(distribution_name(stored.options.flags));
  if (!stored.options.layout.empty()) attributes["belay_layout"] = stored.options.layout;
  if (!stored.md5.empty()) attributes[md5_attribute] = stored.md5;
  put_attributes(dataset, attributes);
  if (const FieldPtr& field = draft.catalog.specs[array]->field)
    put_field_attributes(dataset, *field);
  return dataset;
}

// Generous, since HDF5 gives back what it has not used when it closes the file.
std::uint64_t worst_case_bytes(const Draft& draft) {
  const Catalog& catalog = draft.catalog;
  const std::uint64_t writers = catalog.contents.ranks;
  std::uint64_t total = (32U << 10U) + (32 * draft.header.catalog_bytes) +
                        draft.header.end(catalog.contents.ranks) + (8 * writers * draft.arrays());
  for (std::size_t array = 0; array < draft.arrays(); ++array) {
    const ArraySpec& spec = *catalog.specs[array];
    const std::uint64_t bytes = catalog.array_bytes(array);
    total += bytes + (2048 * (1 + std::ranges::count(spec.name, '/')));
    if (spec.field) total += 8192 + (2 * spec.field->components() * longest_component(*spec.field));
    const Hdf5Cuts cuts = hdf5_cuts(draft, array);
    if (cuts.chunk_shape.empty()) continue;
    // Deflate may grow the data, and a chunk that two writes share is stored anew by the second.
    const std::uint64_t chunk = cuts.chunk_elements * spec.type.size();
    const bool cut_along_rows =
        cuts.chunk_elements % spec.row_elements == 0 && !is_field_grid(spec);
    const std::uint64_t rewritten =
        std::min(chunk * writers, 2 * bytes * draft.order.views.size()) +
        (cut_along_rows ? 0 : bytes);
    total += rewritten + ((bytes + rewritten) / 32) + 4096;
  }
  return total;
}

// H5Fcreate would empty the file, and so give up the reserved room.
std::vector<std::byte> empty_file_image(const std::string& unused_name) {
  using Image = std::vector<std::byte>;
  Image image;
  image.reserve(4096);  // HDF5 never gets over a failure in H5Fclose, so that must not allocate.
  H5FD_file_image_callbacks_t callbacks{};
  callbacks.image_realloc = [](void*, std::size_t size, H5FD_file_image_op_t, void* data) -> void* {
    auto& bytes = *static_cast<Image*>(data);
    return attempt([&] { bytes.resize(size); }) ? nullptr : bytes.data();
  };
  callbacks.image_free = [](void*, H5FD_file_image_op_t, void*) { return herr_t{0}; };
  callbacks.udata_copy = [](void* data) { return data; };
  callbacks.udata_free = [](void*) { return herr_t{0}; };
  callbacks.udata = &image;
  constexpr std::string_view action = "make an empty file";
  const Handle access = h5::file_access();
  check(H5Pset_fapl_core(access, 64, false), action);
  check(H5Pset_file_image_callbacks(access, &callbacks), action);
  Handle file(H5Fcreate(unused_name.c_str(), H5F_ACC_TRUNC, H5P_DEFAULT, access), action);
  check(H5Fclose(file.release()), action);
  return image;
}

Handle open_alone(const Draft& draft) {
  return {H5Fopen(draft.partial.c_str(), H5F_ACC_RDWR, h5::file_access()), "open it"};
}

// HDF5's own structures lie between the datasets, in pages that others will write to.
void expect_metadata(File& file, std::map<std::uint64_t, std::uint64_t> data_ends,
                     SharedWrite& shared) {
  data_ends.emplace(file.size(), 0);
  std::vector<std::byte> buffer(SharedWrite::page_bytes);
  for (std::uint64_t at = 0; const auto& [begin, end] : data_ends) {
    for (; at < begin; at += buffer.size()) {
      const auto bytes = std::span(buffer).first(std::min(buffer.size(), begin - at));
      shared.expect(0, at, bytes.first(file.read(at, bytes)));
    }
    at = end;
  }
}

}  // namespace

Hdf5Addresses create_hdf5_skeleton(Draft& draft) {
  const std::uint64_t room = worst_case_bytes(draft);
  draft.create(0)->close();
  const auto bytes = draft.order.files.open(draft.partial, OpenMode::write);
  bytes->reserve(0, room);
  bytes->write(0, empty_file_image(draft.partial.string() + ".image"));

  const Contents& contents = draft.catalog.contents;
  Handle file = open_alone(draft);
  put_root_attributes(file, contents);
  std::map<std::uint64_t, std::uint64_t> data_ends;  // By where they begin.
  const auto address_of = [&](const Handle& dataset) -> std::int64_t {
    const haddr_t address = H5Dget_offset(dataset);
    if (address == HADDR_UNDEF) return 0;
    data_ends[address] = address + H5Dget_storage_size(dataset);
    return static_cast<std::int64_t>(address);
  };
  Hdf5Addresses addresses(draft.arrays() + 2);
  addresses[draft.arrays()] = address_of(
      create_dataset(file, h5::index_path, H5T_STD_U8LE, {draft.header.end(contents.ranks)}));
  addresses.back() = address_of(create_dataset(file, "/.belay/rows", H5T_STD_U64LE,
                                               {draft.directory.size(), draft.arrays()}));
  for (std::size_t array = 0; array < draft.arrays(); ++array) {
    addresses[array] = address_of(
        blaming(contents.arrays[array].name, [&] { return create_array(file, draft, array); }));
  }
  check(H5Fclose(file.release()), "close it");
  if (draft.catalog.compression == Compression::none) {
    expect_metadata(*bytes, std::move(data_ends), draft.shared);
  } else {
    // Closing has cut the file to what is allocated, which compressed chunks are not yet.
    bytes->reserve(0, room);
  }
  // Other nodes are about to write to the same pages.
  if (draft.ranks > 1) {
    bytes->sync();
    bytes->drop_cache();
  }
  bytes->close();
  return addresses;
}

void store_hdf5_digests(const Draft& draft) {
  h5::writing(draft.partial, [&] {
    constexpr std::string_view action = "write an MD5";
    Handle file = open_alone(draft);
    for (std::size_t array = 0; array < draft.arrays(); ++array) {
      const std::string& md5 = draft.catalog.contents.arrays[array].md5;
      const Handle dataset(
          H5Dopen2(file, h5::dataset_path(draft.catalog, array).c_str(), H5P_DEFAULT), action);
      const Handle attribute(H5Aopen(dataset, md5_attribute, H5P_DEFAULT), action);
      check(H5Awrite(attribute, text_type(md5), md5.c_str()), action);
    }
    check(H5Fclose(file.release()), "close it");
  });
}

}  // namespace belay::detail
