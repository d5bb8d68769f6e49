#include "disk/hdf5/support.hpp"
#include "base/patch_format.hpp"

#include <algorithm>
#include <vector>

namespace belay::detail::h5 {
namespace {

constexpr std::string_view describe_type = "describe a type";

struct Cause {
  std::string text = "it gives no cause";
  bool from_system = false;
};

herr_t note_innermost(unsigned depth, const H5E_error2_t* error, void* data) {
  auto& cause = *static_cast<Cause*>(data);
  if (depth != 0 || error->desc == nullptr) return 0;
  // An exception must not pass through HDF5.
  if (attempt([&] { cause.text = error->desc; })) return -1;
  cause.from_system = cause.text.find("errno") != std::string::npos ||
                      error->min_num == H5E_MPIERRSTR || error->min_num == H5E_MPI;
  return 0;
}

hid_t little_endian_type(Scalar scalar) {
  const std::array types{H5T_STD_U8LE,  H5T_STD_I8LE,   H5T_STD_U8LE,  H5T_STD_I16LE,
                         H5T_STD_U16LE, H5T_STD_I32LE,  H5T_STD_U32LE, H5T_STD_I64LE,
                         H5T_STD_U64LE, H5T_IEEE_F32LE, H5T_IEEE_F64LE};
  return types.at(static_cast<std::size_t>(scalar));
}

Handle scalar_type(Scalar scalar, std::endian byte_order) {
  Handle type(H5Tcopy(little_endian_type(scalar)), describe_type);
  if (byte_order == std::endian::big) check(H5Tset_order(type, H5T_ORDER_BE), describe_type);
  return type;
}

}  // namespace

Quiet::Quiet() {
  // A handler that was set through the 1.6 interface cannot be read back through this one.
  unsigned is_current = 1;
  H5Eauto_is_v2(H5E_DEFAULT, &is_current);
  saved_ = is_current != 0 && H5Eget_auto2(H5E_DEFAULT, &handler_, &argument_) >= 0;
  if (saved_) H5Eset_auto2(H5E_DEFAULT, nullptr, nullptr);
}

Quiet::~Quiet() {
  if (saved_) H5Eset_auto2(H5E_DEFAULT, handler_, argument_);
}

void fail_to(std::string_view action) {
  Cause cause;
  H5Ewalk2(H5E_DEFAULT, H5E_WALK_UPWARD, note_innermost, &cause);
  H5Eclear2(H5E_DEFAULT);
  ErrorCode code = cause.from_system ? ErrorCode::io_failed : ErrorCode::damaged;
  if (cause.text.find("No space left") != std::string::npos) code = ErrorCode::no_space;
  fail(code, "HDF5 cannot {}: {}", action, cause.text);
}

Handle::~Handle() {
  if (id_ < 0) return;
  const Quiet quiet;
  H5Idec_ref(id_);
}

Handle file_access() {
  constexpr std::string_view action = "set up file access";
  Handle access(H5Pcreate(H5P_FILE_ACCESS), action);
  check(H5Pset_libver_bounds(access, H5F_LIBVER_V110, H5F_LIBVER_V110), action);
#if H5_VERSION_GE(1, 12, 1) || (H5_VERS_MINOR == 10 && H5_VERSION_GE(1, 10, 7))
  check(H5Pset_file_locking(access, false, true), action);
#endif
  return access;
}

Handle type_of(const ElementType& type, std::endian byte_order) {
  if (type.fields().empty()) {
    if (type.size() == size_of(type.scalar())) return scalar_type(type.scalar(), byte_order);
    Handle opaque(H5Tcreate(H5T_OPAQUE, type.size()), describe_type);
    return opaque;
  }
  Handle compound(H5Tcreate(H5T_COMPOUND, type.size()), describe_type);
  for (const Field& member : type.fields()) {
    Handle part = scalar_type(member.scalar, byte_order);
    const hsize_t count = member.count;
    if (count > 1) part = Handle(H5Tarray_create2(part, 1, &count), describe_type);
    check(H5Tinsert(compound, member.name.c_str(), member.offset, part), describe_type);
  }
  return compound;
}

Handle simple_space(std::span<const hsize_t> shape) {
  return {H5Screate_simple(static_cast<int>(shape.size()), shape.data(), nullptr),
          "describe a shape"};
}

Handle memory_space(hid_t space, std::uint64_t count) {
  constexpr std::string_view action = "select elements";
  if (count == 0) {
    Handle nothing(H5Scopy(space), action);
    return nothing;
  }
  // With the same shape on both sides, HDF5 maps chunks whole and not element by element.
  std::vector<hsize_t> shape(check(H5Sget_simple_extent_ndims(space), action));
  std::vector<hsize_t> low(shape.size());
  check(H5Sget_select_bounds(space, low.data(), shape.data()), action);
  std::uint64_t in_box = 1;
  for (std::size_t axis = 0; axis < shape.size(); ++axis) {
    shape[axis] -= low[axis] - 1;
    in_box *= shape[axis];
  }
  if (in_box != count) shape = {count};
  return simple_space(shape);
}

std::string dataset_path(const Catalog& catalog, std::size_t array) {
  const auto first_from = [&](const std::string& name) -> std::string_view {
    const auto next = std::ranges::lower_bound(
        catalog.specs, name, {}, [](const SpecPtr& spec) -> const auto& { return spec->name; });
    return next != catalog.specs.end() ? std::string_view((*next)->name) : "";
  };
  const ArraySpec& spec = *catalog.specs[array];
  // A grid takes the name of its field, which its data and its table then cannot have as a group.
  const std::string field = spec.name.substr(0, spec.name.rfind('/'));
  if (is_field_grid(spec)) return "/" + field;
  const bool is_displaced = first_from(spec.name + "/").starts_with(spec.name + "/") ||
                            (spec.field && first_from(field + "/grid") == field + "/grid");
  return is_displaced ? fmt::format("/.belay/array-{}", array) : "/" + spec.name;
}

void select_elements(hid_t space, std::uint64_t first, std::uint64_t count) {
  constexpr std::string_view action = "select elements";
  std::vector<hsize_t> shape(check(H5Sget_simple_extent_ndims(space), action));
  check(H5Sget_simple_extent_dims(space, shape.data(), nullptr), action);
  check(H5Sselect_none(space), action);
  std::vector<hsize_t> start(shape.size());
  std::vector<hsize_t> box(shape.size());
  // Each turn takes the largest box that starts at `first`.
  for (H5S_seloper_t operation = H5S_SELECT_SET; count > 0; operation = H5S_SELECT_OR) {
    std::uint64_t taken = 1;
    std::uint64_t rest = first;
    bool whole = true;
    for (std::size_t axis = shape.size(); axis-- > 0;) {
      start[axis] = rest % shape[axis];
      rest /= shape[axis];
      box[axis] = whole ? std::min<hsize_t>(shape[axis] - start[axis], count / taken) : 1;
      taken *= box[axis];
      whole = whole && box[axis] == shape[axis];
    }
    check(H5Sselect_hyperslab(space, operation, start.data(), nullptr, box.data(), nullptr),
          action);
    first += taken;
    count -= taken;
  }
}

}  // namespace belay::detail::h5
