#include "disk/hdf5_skeleton.hpp"

#include <algorithm>

#include "disk/hdf5_support.hpp"

namespace belay::detail {
namespace {

using h5::check;
using h5::Handle;

constexpr const char* md5_attribute = "belay_md5";

std::vector<std::uint64_t> shape_of(const Catalog& catalog, std::size_t array) {
  std::vector<std::uint64_t> shape = catalog.specs[array]->options.row_shape;
  shape.insert(shape.begin(), catalog.contents.arrays[array].rows);
  return shape;
}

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

void create_array(hid_t file, const Draft& draft, std::size_t array) {
  const StoredArray& stored = draft.catalog.contents.arrays[array];
  const Handle dataset = create_dataset(
      file, h5::dataset_path(draft.catalog, array),
      h5::type_of(stored.type, draft.header.byte_order), shape_of(draft.catalog, array),
      hdf5_cuts(draft, array).chunk_shape, draft.catalog.compression == Compression::lz4 ? 1 : 6);
  Attributes attributes = stored.options.attributes;
  attributes["belay_distribution"] = std::string(distribution_name(stored.options.flags));
  if (!stored.options.layout.empty()) attributes["belay_layout"] = stored.options.layout;
  if (!stored.md5.empty()) attributes[md5_attribute] = stored.md5;
  put_attributes(dataset, attributes);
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
    const Hdf5Cuts cuts = hdf5_cuts(draft, array);
    if (cuts.chunk_shape.empty()) continue;
    // Deflate may grow the data, and a chunk that two writes share is stored anew by the second.
    const std::uint64_t chunk = cuts.chunk_elements * spec.type.size();
    const bool cut_along_rows = cuts.chunk_elements % spec.row_elements == 0;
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

}  // namespace

Hdf5Cuts hdf5_cuts(const Draft& draft, std::size_t array) {
  constexpr std::uint64_t mebibyte = 1U << 20U;
  const DiskOptions& options = draft.order.options;
  const std::uint64_t element_bytes = draft.catalog.specs[array]->type.size();
  const std::uint64_t bytes = draft.catalog.array_bytes(array);
  Hdf5Cuts cuts;
  if (options.compression != Compression::none && bytes > 0) {
    // A chunk that two writers share leaves a hole in the file, so each should have many.
    const std::uint64_t share = bytes / draft.ranks / draft.order.views.size();
    const std::uint64_t chunk_bytes =
        std::max(element_bytes, std::clamp(share / 16, mebibyte / 16, mebibyte));
    cuts.chunk_shape = shape_of(draft.catalog, array);
    for (std::size_t axis = cuts.chunk_shape.size(); axis-- > 0;) {
      std::uint64_t& extent = cuts.chunk_shape[axis];
      extent = std::min(extent, chunk_bytes / element_bytes / cuts.chunk_elements);
      cuts.chunk_elements *= extent;
    }
  }
  // With filters, HDF5 holds a few copies of what one call writes. Without any copy, larger pieces
  // cost nothing, and ranks wait for each other less often.
  const bool copied = !cuts.chunk_shape.empty() ||
                      std::ranges::any_of(draft.order.views, [&](const SnapshotView* view) {
                        return view->needs_staging(array);
                      });
  const std::uint64_t piece_bytes =
      (copied ? 1 : 4) * std::clamp(options.buffer_bytes / 8, mebibyte / 16, 4 * mebibyte);
  cuts.piece_elements =
      cuts.chunk_elements *
      std::max<std::uint64_t>(1, piece_bytes / element_bytes / cuts.chunk_elements);
  return cuts;
}

Hdf5Addresses create_hdf5_skeleton(const Draft& draft) {
  const std::uint64_t room = worst_case_bytes(draft);
  const auto bytes = draft.order.files.open(draft.partial, OpenMode::create);
  bytes->reserve(0, room);
  bytes->write(0, empty_file_image(draft.partial.string() + ".image"));

  const Contents& contents = draft.catalog.contents;
  Handle file = open_alone(draft);
  put_root_attributes(file, contents);
  const auto address_of = [](const Handle& dataset) {
    return static_cast<std::int64_t>(H5Dget_offset(dataset));
  };
  const Hdf5Addresses addresses{
      address_of(
          create_dataset(file, h5::index_path, H5T_STD_U8LE, {draft.header.end(contents.ranks)})),
      address_of(create_dataset(file, "/.belay/rows", H5T_STD_U64LE,
                                {draft.directory.size(), draft.arrays()}))};
  for (std::size_t array = 0; array < draft.arrays(); ++array) {
    blaming(contents.arrays[array].name, [&] { create_array(file, draft, array); });
  }
  check(H5Fclose(file.release()), "close it");
  // Closing has cut the file to what is allocated, which compressed chunks are not yet.
  if (draft.catalog.compression != Compression::none) bytes->reserve(0, room);
  bytes->close();
  return addresses;
}

void store_hdf5_digests(const Draft& draft) {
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
}

}  // namespace belay::detail
