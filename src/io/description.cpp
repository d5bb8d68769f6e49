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
  out.text(spec.name).u8(spec.is_stream).u32(options.flags.bits);
  encode(out, spec.type);
  out.u32(options.row_shape.size());
  for (const std::uint64_t extent : options.row_shape) out.u64(extent);
  out.text(options.layout).u64(options.granule).text(options.indexes);
  out.u8(options.checks.enabled).f64(options.checks.min).f64(options.checks.max);
  encode(out, options.attributes);
}

SpecPtr decode_spec(Decoder& in) {
  std::string name = in.text();
  const bool is_stream = in.flag();
  ArrayOptions options{.flags = {in.u32()}};
  ElementType type = decode_type(in);
  options.row_shape.resize(in.count(limits::dimensions, "dimensions"));
  for (std::uint64_t& extent : options.row_shape) extent = in.u64();
  options.layout = in.text();
  options.granule = in.u64();
  options.indexes = in.text();
  options.checks = {in.flag(), in.f64(), in.f64()};
  options.attributes = decode_attributes(in);
  SpecPtr spec = make_spec(std::move(name), std::move(type), std::move(options), is_stream);
  if (is_stream && spec->row_bytes != 1) {
    fail(ErrorCode::damaged, at_array(spec->name), "it claims a stream that is not of bytes");
  }
  return spec;
}

}  // namespace belay::detail
