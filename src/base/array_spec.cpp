#include "base/array_spec.hpp"

#include <algorithm>
#include <bit>
#include <cmath>

#include "base/fail.hpp"
#include "base/float_env.hpp"
#include "base/text.hpp"
#include "belay/limits.hpp"

namespace belay::detail {
namespace {

constexpr Flags distributions = partitioned | replicated | rank_local | keyed;
constexpr Flags all_flags = restart_data | scratch | distributions | kept | zeroed | by_reference |
                            local_index | global_index | on_device | group_only | own_flags;

constexpr std::size_t shown_of_name = 200;

int count_of(Flags flags, Flags among) { return std::popcount(flags.bits & among.bits); }

void require(bool holds, std::string_view otherwise) {
  if (!holds) fail(ErrorCode::invalid_argument, "{}", otherwise);
}

// A name is also a path in an HDF5 file.
void validate_name(std::string_view name) {
  validate_label(name, "array");
  const std::string path = fmt::format("/{}/", name);
  for (const std::string_view bad : {"//", "/./", "/../"}) {
    require(path.find(bad) == std::string::npos,
            "the parts of a name between slashes cannot be empty, '.' or '..'");
  }
  require(!path.starts_with("/.belay/"), "the name '.belay' is reserved");
}

Flags with_defaults(Flags flags, bool is_stream) {
  require(all_flags.has(flags), "unknown flags are set");
  const bool is_group_only = flags.has(group_only);
  if (is_group_only) flags = flags | scratch;
  require(count_of(flags, restart_data | scratch) < 2, "it cannot be restart data and scratch");
  require(count_of(flags, distributions) < 2,
          "it can be only one of partitioned, replicated and rank_local");
  require(count_of(flags, kept | zeroed | scratch) < 2,
          "it can be only one of kept, zeroed and scratch");
  require(count_of(flags, local_index | global_index) < 2, "an index cannot be local and global");
  require(!is_stream || (replicated | rank_local | kept |
                         (is_group_only ? group_only | scratch : restart_data))
                            .has(flags),
          "a stream can only be replicated or rank_local, and kept or group_only");
  if (!flags.has(scratch)) flags = flags | restart_data;
  if (count_of(flags, distributions) == 0) flags = flags | (is_stream ? rank_local : partitioned);
  return flags;
}

bool has_numbers(const ElementType& type) {
  bool found = type.scalar() != Scalar::byte;
  for (const Field& member : type.fields()) found = found || member.scalar != Scalar::byte;
  return found;
}

void validate_checks(const Checks& checks, Flags flags, const ElementType& type) {
  const DefaultFloatEnv float_env;
  if (!checks.enabled) return;
  require(checks.min <= checks.max, "the range of its checks is empty");
  require(!flags.has(scratch) || flags.has(group_only), "scratch arrays are not checked");
  require(has_numbers(type), "opaque bytes cannot be checked: declare the struct's fields");
}

void validate_options(const ArrayOptions& options, const ElementType& type) {
  if (!options.layout.empty()) validate_label(options.layout, "layout");
  require(options.granule != 0, "its granule cannot be 0");
  if (count_of(options.flags, local_index | global_index) != 0) {
    require(type.scalar() >= Scalar::int8 && type.scalar() <= Scalar::uint64,
            "an index array must hold integers");
    if (!options.indexes.empty()) validate_label(options.indexes, "layout");
  } else {
    require(options.indexes.empty(), "'indexes' needs the flag local_index or global_index");
  }
  validate_checks(options.checks, options.flags, type);
  validate_attributes(options.attributes);
}

std::uint64_t row_elements_of(const ArrayOptions& options, const ElementType& type) {
  if (options.row_shape.size() >= limits::dimensions) {
    fail(ErrorCode::limit_exceeded, "{} dimensions are past the limit of {}",
         options.row_shape.size() + 1, limits::dimensions);
  }
  std::uint64_t elements = 1;
  for (const std::uint64_t extent : options.row_shape) {
    require(extent != 0, "only its first dimension can be 0");
    if (extent > limits::array_bytes / type.size() / elements) {
      fail(ErrorCode::limit_exceeded, "one row is past the limit of {}",
           format_bytes(limits::array_bytes));
    }
    elements *= extent;
  }
  return elements;
}

std::size_t bytes_in(const Attribute& value) {
  if (const auto* text = std::get_if<std::string>(&value)) return text->size();
  if (const auto* list = std::get_if<std::vector<double>>(&value)) {
    return list->size() * sizeof(double);
  }
  return sizeof(double);
}

}  // namespace

bool ArraySpec::is_checked() const {
  return field ? std::ranges::any_of(field->checks(), &Checks::enabled) : options.checks.enabled;
}

bool ArraySpec::stores_like(const ArraySpec& other) const {
  const bool has_same_field =
      field && other.field ? field->stores_like(*other.field) : field == other.field;
  return has_same_field && is_stream == other.is_stream &&
         patches.dimensions == other.patches.dimensions && type == other.type &&
         options.row_shape == other.options.row_shape &&
         (options.flags.bits & distributions.bits) ==
             (other.options.flags.bits & distributions.bits);
}

std::uint64_t ArraySpec::bytes_of(std::uint64_t rows) const {
  std::uint64_t bytes = 0;
  if (__builtin_mul_overflow(rows, row_bytes, &bytes) || bytes > limits::array_bytes) {
    fail(ErrorCode::limit_exceeded, at_array(name),
         "{} rows of {} bytes are past the limit of {} for one array on one rank", rows, row_bytes,
         format_bytes(limits::array_bytes));
  }
  return bytes;
}

std::string ArraySpec::describe() const {
  if (field) return fmt::format("a field of {} on {}", to_string(type), field->describe());
  std::string text = fmt::format("{} {}", distribution_name(options.flags),
                                 is_stream ? "stream" : to_string(type));
  for (const std::uint64_t extent : options.row_shape) text += fmt::format("[{}]", extent);
  if (patches.dimensions != 0)
    text += fmt::format(" in {}-dimensional patches", patches.dimensions);
  return text;
}

std::string ArraySpec::patch_name(std::uint64_t key) const {
  return field ? "the box at " + to_string(field->index_of(field->domain().cell_at(key)))
               : fmt::format("patch {}", key);
}

std::string ArraySpec::signature() const {
  std::string text = fmt::format("'{}' as {}", name, describe());
  if (!type.fields().empty()) text += fmt::format(" of {} bytes", type.size());
  if (!options.layout.empty()) text += fmt::format(" in layout '{}'", options.layout);
  if (options.granule != 1) text += fmt::format(", granule {}", options.granule);
  if (field && field->options().has_gaps) text += ", with gaps";
  if (has(kept)) text += ", kept";
  if (has(zeroed)) text += ", zeroed";
  if (has(local_index)) text += ", a local index";
  if (has(global_index)) text += ", a global index";
  return text;
}

SpecPtr make_spec(std::string name, ElementType type, ArrayOptions options, bool is_stream,
                  FieldPtr field) {
  const std::uint64_t row_elements = blaming(std::string_view(name).substr(0, shown_of_name), [&] {
    validate_name(name);
    options.flags = with_defaults(options.flags, is_stream);
    validate_options(options, type);
    return row_elements_of(options, type);
  });
  const std::uint64_t row_bytes = row_elements * type.size();
  ArraySpec spec{std::move(name), std::move(type), std::move(options),
                 is_stream,       row_elements,    row_bytes};
  spec.field = std::move(field);
  spec.fingerprint = std::hash<std::string>{}(spec.signature());
  return std::make_shared<const ArraySpec>(std::move(spec));
}

SpecPtr make_patch_spec(std::string name, ElementType type, ArrayOptions options,
                        const PatchGeometry& geometry, FieldPtr field) {
  blaming(std::string_view(name).substr(0, shown_of_name), [&] {
    require((restart_data | scratch | kept | zeroed | by_reference | on_device | keyed | group_only)
                .has(options.flags),
            "patches cannot have a distribution or be an index");
    require(options.row_shape.empty() && options.granule == 1,
            "patches have no row shape or granule: give them one more dimension");
    require(geometry.dimensions != 0, "patches need at least one dimension");
    require(
        geometry.ghosts.dimensions() == 0 || geometry.ghosts.dimensions() == geometry.dimensions,
        "give its ghost cells for each dimension");
    if (geometry.dimensions > limits::patch_dimensions ||
        type.size() > limits::patch_element_bytes) {
      fail(ErrorCode::limit_exceeded, "patches have at most {} dimensions and elements of {} bytes",
           limits::patch_dimensions, limits::patch_element_bytes);
    }
    validate_name(name);
    validate_label(name + "/table", "array");
    if (!field) return;
    for (const Checks& checks : field->checks()) validate_checks(checks, options.flags, type);
    if (type.size() * field->components() > limits::patch_element_bytes) {
      fail(ErrorCode::limit_exceeded, "the components of a cell have at most {} bytes",
           limits::patch_element_bytes);
    }
  });
  options.flags = options.flags | keyed;
  ArraySpec spec =
      *make_spec(std::move(name), std::move(type), std::move(options), false, std::move(field));
  spec.patches = geometry;
  spec.fingerprint = std::hash<std::string>{}(spec.signature());
  return std::make_shared<const ArraySpec>(std::move(spec));
}

SpecPtr with_options(const ArraySpec& spec, ArrayOptions options) {
  return spec.patches.dimensions != 0
             ? make_patch_spec(spec.name, spec.type, std::move(options), spec.patches, spec.field)
             : make_spec(spec.name, spec.type, std::move(options), spec.is_stream);
}

void validate_label(std::string_view label, std::string_view what) {
  if (label.empty()) fail(ErrorCode::invalid_argument, "the {} name is empty", what);
  if (label.size() > limits::name_bytes) {
    fail(ErrorCode::limit_exceeded, "the {} name has {} bytes, past the limit of {}", what,
         label.size(), limits::name_bytes);
  }
  if (printable(label) != label) {
    fail(ErrorCode::invalid_argument, "the {} name '{}' is not UTF-8 without control characters",
         what, printable(label));
  }
}

void validate_attributes(const Attributes& attributes) {
  std::size_t bytes = 0;
  for (const auto& [name, value] : attributes) {
    validate_label(name, "attribute");
    require(!name.starts_with("belay"), "attribute names that begin with 'belay' are reserved");
    const auto* text = std::get_if<std::string>(&value);
    if (text != nullptr && (!is_utf8(*text) || text->find('\0') != std::string::npos)) {
      fail(ErrorCode::invalid_argument, "attribute '{}' is not UTF-8 text", name);
    }
    bytes += name.size() + bytes_in(value);
  }
  if (bytes > limits::attribute_bytes) {
    fail(ErrorCode::limit_exceeded, "attributes of {} bytes are past the limit of {}", bytes,
         limits::attribute_bytes);
  }
}

std::string_view distribution_name(Flags flags) {
  if (flags.has(replicated)) return "replicated";
  if (flags.has(keyed)) return "keyed";
  return flags.has(rank_local) ? "rank-local" : "partitioned";
}

}  // namespace belay::detail
