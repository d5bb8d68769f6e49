#include "io/description.hpp"

#include "belay/limits.hpp"

namespace belay::detail {
namespace {

// The numbers are stored in files, and are the places in Attribute's variant.
enum AttributeKind : std::uint8_t { integer = 0, real = 1, text = 2, reals = 3 };

Attribute decode_attribute(Decoder& in) {
  switch (const int kind = in.u8()) {
    case integer:
      return static_cast<std::int64_t>(in.u64());
    case real:
      return in.f64();
    case text:
      return in.text();
    case reals: {
      std::vector<double> values(in.count(limits::attribute_bytes, "numbers in an attribute"));
      for (double& value : values) value = in.f64();
      return values;
    }
    default:
      fail(ErrorCode::damaged, "no kind of attribute is {}", kind);
  }
}

void encode(Encoder& out, const ElementType& type) {
  out.u8(static_cast<std::uint8_t>(type.scalar())).u32(type.size()).u32(type.fields().size());
  for (const Field& member : type.fields()) {
    out.text(member.name).u8(static_cast<std::uint8_t>(member.scalar));
    out.u32(member.offset).u32(member.count);
  }
}

ElementType decode_type(Decoder& in) {
  const auto scalar = static_cast<Scalar>(in.u8());
  const std::size_t size = in.u32();
  std::vector<Field> fields(in.count(limits::fields, "fields"));
  for (Field& member : fields) {
    member = {in.text(), static_cast<Scalar>(in.u8()), in.u32(), in.u32()};
  }
  if (scalar == Scalar::byte) {
    return fields.empty() ? ElementType::opaque(size)
                          : ElementType::compound(size, std::move(fields));
  }
  if (size != size_of(scalar) || !fields.empty()) {
    fail(ErrorCode::damaged, "it claims a {} of {} bytes", to_string(scalar), size);
  }
  return scalar;
}

// Among the stored flags, it says that the description goes on with that of a field.
constexpr std::uint32_t field_flag = 1U << 12U;

void encode(Encoder& out, const Checks& checks) {
  out.u8(checks.enabled).f64(checks.min).f64(checks.max);
}
Checks decode_checks(Decoder& in) { return {in.flag(), in.f64(), in.f64()}; }

template <class List>
void encode_list(Encoder& out, const List& values) {
  out.u32(values.size());
  for (const auto value : values) {
    if constexpr (std::is_floating_point_v<decltype(value)>) {
      out.f64(value);
    } else {
      out.u64(value);
    }
  }
}

template <class T>
std::vector<T> decode_list(Decoder& in, std::size_t most) {
  std::vector<T> values;
  for (std::size_t left = in.count(most, "dimensions"); left > 0; --left) {
    if constexpr (std::is_floating_point_v<T>) {
      values.push_back(in.f64());
    } else {
      values.push_back(static_cast<T>(in.u64()));
    }
  }
  return values;
}

void encode(Encoder& out, const FieldOptions& field) {
  out.u8(field.column_major).u8(field.interleaved).u8(field.has_gaps).u32(field.level);
  encode_list(out, field.domain.extents());
  encode_list(out, field.first_cell.indices());
  encode_list(out, field.nodal);
  encode_list(out, field.cell_size);
  encode_list(out, field.lower_corner);
  encode(out, field.checks);
  out.u32(field.components.size());
  for (const auto& [name, checks] : field.components) encode(out.text(name), checks);
}

FieldPtr decode_field(Decoder& in) {
  constexpr std::size_t most = limits::field_dimensions;
  FieldOptions field;
  field.column_major = in.flag();
  field.interleaved = in.flag();
  field.has_gaps = in.flag();
  field.level = static_cast<int>(in.u32());
  field.domain = Shape(decode_list<std::uint64_t>(in, most));
  field.first_cell = CellIndex(decode_list<std::int64_t>(in, most));
  field.nodal = decode_list<bool>(in, most);
  field.cell_size = decode_list<double>(in, most);
  field.lower_corner = decode_list<double>(in, most);
  field.checks = decode_checks(in);
  field.components.resize(in.count(limits::field_components, "components"));
  for (FieldComponent& component : field.components) component = {in.text(), decode_checks(in)};
  return std::make_shared<const FieldSpec>(std::move(field));
}

}  // namespace

void encode(Encoder& out, const SnapshotInfo& info) {
  out.u64(info.run).u64(info.id).u64(info.parent).u64(info.step);
  out.u8(info.time.has_value()).f64(info.time.value_or(0));
}

SnapshotInfo decode_info(Decoder& in) {
  SnapshotInfo info{in.u64(), in.u64(), in.u64(), static_cast<std::int64_t>(in.u64())};
  const bool has_time = in.flag();
  const double time = in.f64();
  if (has_time) info.time = time;
  if (info.step < -limits::step || info.step > limits::step) {
    fail(ErrorCode::damaged, "it claims step {}", info.step);
  }
  return info;
}

void encode(Encoder& out, const Attributes& attributes) {
  out.u32(attributes.size());
  for (const auto& [name, value] : attributes) {
    out.text(name).u8(value.index());
    if (value.index() == integer) out.u64(std::get<integer>(value));
    if (value.index() == real) out.f64(std::get<real>(value));
    if (value.index() == text) out.text(std::get<text>(value));
    if (value.index() == reals) {
      out.u32(std::get<reals>(value).size());
      for (const double number : std::get<reals>(value)) out.f64(number);
    }
  }
}

Attributes decode_attributes(Decoder& in) {
  Attributes attributes;
  for (std::size_t left = in.count(limits::attribute_bytes, "attributes"); left > 0; --left) {
    std::string name = in.text();
    attributes[std::move(name)] = decode_attribute(in);
  }
  validate_attributes(attributes);
  return attributes;
}

void encode(Encoder& out, const ConservedValues& conserved) {
  out.u32(conserved.size());
  for (const auto& [name, value] : conserved) out.text(name).f64(value);
}

ConservedValues decode_conserved(Decoder& in) {
  ConservedValues conserved;
  for (std::size_t left = in.count(limits::arrays, "conserved sums"); left > 0; --left) {
    std::string name = in.text();
    validate_label(name, "conserved sum's");
    conserved[std::move(name)] = in.f64();
  }
  return conserved;
}

void encode(Encoder& out, const ArraySpec& spec) {
  const ArrayOptions& options = spec.options;
  out.text(spec.name)
      .u8(spec.is_stream)
      .u32((options.flags.bits & ~own_flags.bits) | (spec.field ? field_flag : 0));
  encode(out, spec.type);
  encode_list(out, options.row_shape);
  out.text(options.layout).u64(options.granule).text(options.indexes);
  encode(out, options.checks);
  encode(out, options.attributes);
  if (spec.field) encode(out, spec.field->options());
}

SpecPtr decode_spec(Decoder& in) {
  std::string name = in.text();
  const bool is_stream = in.flag();
  const std::uint32_t flags = in.u32();
  ArrayOptions options{.flags = {flags & ~field_flag}};
  ElementType type = decode_type(in);
  options.row_shape = decode_list<std::uint64_t>(in, limits::dimensions);
  options.layout = in.text();
  options.granule = in.u64();
  options.indexes = in.text();
  options.checks = decode_checks(in);
  options.attributes = decode_attributes(in);
  SpecPtr spec = make_spec(std::move(name), std::move(type), std::move(options), is_stream,
                           (flags & field_flag) != 0 ? decode_field(in) : nullptr);
  if (is_stream && spec->row_bytes != 1) {
    fail(ErrorCode::damaged, at_array(spec->name), "it claims a stream that is not of bytes");
  }
  return spec;
}

void encode_process_grid(Encoder& out, const std::vector<int>& grid) {
  if (!grid.empty()) encode_list(out, grid);
}

std::vector<int> decode_process_grid(Decoder& in) {
  return in.done() ? std::vector<int>() : decode_list<int>(in, limits::arrays);
}

StoredArray stored_array(const ArraySpec& spec, std::uint64_t rows, std::string md5) {
  StoredArray array{spec.name, spec.type, spec.options, spec.is_stream, rows, std::move(md5)};
  if (spec.field) array.field = spec.field->options();
  return array;
}

SpecPtr spec_of(const StoredArray& array) {
  return make_spec(array.name, array.type, array.options, array.is_stream,
                   array.field ? std::make_shared<const FieldSpec>(*array.field) : nullptr);
}

}  // namespace belay::detail
