#include "disk/genericio/mapping.hpp"

#include <cctype>
#include <charconv>
#include <cmath>
#include <numeric>
#include <set>

#include "base/fail.hpp"

namespace belay::detail::gio {
namespace {

constexpr const char* layout_name = "rows";
constexpr const char* column_key = "genericio_column";
constexpr const char* name_key = "genericio_name";
constexpr const char* coordinate_key = "genericio_coordinate";
constexpr const char* ghost_key = "genericio_ghost";
constexpr const char* flags_key = "genericio_flags";
constexpr const char* dims_key = "genericio_dims";
constexpr const char* coords_key = "genericio_coords";
constexpr const char* origin_key = "genericio_origin";
constexpr const char* scale_key = "genericio_scale";
constexpr std::string_view axes = "xyz";
/// Leaves room for the other attributes.
constexpr std::size_t most_listed_ranks = 1024;

using Reals = std::vector<double>;

template <class T>
const T* attribute_of(const Attributes& attributes, std::string_view key) {
  const auto found = attributes.find(key);
  return found == attributes.end() ? nullptr : std::get_if<T>(&found->second);
}

std::uint64_t flags_for(Scalar scalar) {
  if (scalar == Scalar::float32 || scalar == Scalar::float64) {
    return flag::is_float | flag::is_signed;
  }
  const bool is_signed = scalar == Scalar::int8 || scalar == Scalar::int16 ||
                         scalar == Scalar::int32 || scalar == Scalar::int64;
  return is_signed ? flag::is_signed : 0;
}

ElementType type_in(const Column& column) {
  const bool is_float = (column.flags & flag::is_float) != 0;
  const std::uint64_t kind = is_float ? flags_for(Scalar::float32) : column.flags & flag::is_signed;
  for (int at = static_cast<int>(Scalar::int8); at <= static_cast<int>(Scalar::float64); ++at) {
    const auto scalar = static_cast<Scalar>(at);
    if (flags_for(scalar) == kind && size_of(scalar) == column.element_bytes) return scalar;
  }
  return ElementType::opaque(column.element_bytes);
}

// A struct that is nothing but numbers of one kind counts as a row of them.
Scalar scalar_in(const ElementType& type) {
  if (type.fields().empty()) return type.scalar();
  const Scalar scalar = type.fields().front().scalar;
  std::size_t bytes = 0;
  for (const Field& member : type.fields()) {
    if (member.scalar == scalar) bytes += member.count * size_of(scalar);
  }
  return bytes == type.size() ? scalar : Scalar::byte;
}

// All but letters, digits and '_' as %XX.
std::string escaped(std::string_view name) {
  std::string text;
  for (const unsigned char letter : name) {
    const bool is_plain = letter < 0x80 && (std::isalnum(letter) != 0 || letter == '_');
    text += is_plain ? std::string(1, static_cast<char>(letter)) : fmt::format("%{:02X}", letter);
  }
  return text;
}

std::string unescaped(std::string_view text) {
  std::string name;
  for (std::size_t at = 0; at < text.size(); ++at) {
    auto letter = static_cast<unsigned char>(text[at]);
    if (letter == '%' && at + 2 < text.size()) {
      std::from_chars(&text[at + 1], &text[at + 1] + 2, letter, 16);
      at += 2;
    }
    name += static_cast<char>(letter);
  }
  return name;
}

// A column keeps its name if that is valid, the first of its kind, and not below another.
std::vector<std::string> array_names(std::span<const Column> columns) {
  std::set<std::string, std::less<>> given;
  for (const Column& column : columns) given.insert(column.name);
  const auto is_usable = [&](std::string_view name) {
    for (std::size_t at = 0; at < name.size(); ++at) {
      if (name[at] == '/' && given.contains(name.substr(0, at))) return false;
    }
    return !attempt([&] { make_spec(std::string(name), Scalar::byte, {}); });
  };
  const auto is_taken = [&](const std::string& name) {
    const auto below = given.lower_bound(name + '/');
    return given.contains(name) || (below != given.end() && below->starts_with(name + '/'));
  };
  std::set<std::string_view> seen;
  std::vector<std::string> names;
  for (const Column& column : columns) {
    std::string name = column.name;
    if (!seen.insert(column.name).second || !is_usable(name)) {
      name = fmt::format("{}~{}", escaped(name), names.size());
      while (is_taken(name)) name += '~';
    }
    names.push_back(std::move(name));
  }
  return names;
}

SpecPtr spec_for(const Column& column, std::size_t place, const std::string& name) {
  const ElementType type = blaming(name, [&] { return type_in(column); });
  ArrayOptions options{.layout = layout_name};
  if (column.row_bytes != type.size()) options.row_shape = {column.row_bytes / type.size()};
  options.attributes[column_key] = static_cast<std::int64_t>(place);
  if (name != column.name) options.attributes[name_key] = escaped(column.name);
  std::string coordinate;
  for (std::size_t axis = 0; axis < axes.size(); ++axis) {
    if ((column.flags & (flag::x << axis)) != 0) coordinate += axes[axis];
  }
  if (!coordinate.empty()) options.attributes[coordinate_key] = coordinate;
  if ((column.flags & flag::ghost) != 0) options.attributes[ghost_key] = std::int64_t{1};
  const std::uint64_t others = column.flags & ~(7 * flag::x | flag::ghost);
  if (others != flags_for(type.scalar())) {
    options.attributes[flags_key] = static_cast<std::int64_t>(others);
  }
  return make_spec(name, type, std::move(options));
}

Column column_for(const ArraySpec& spec) {
  const Attributes& attributes = spec.options.attributes;
  const Scalar scalar = scalar_in(spec.type);
  Column column{spec.name, flags_for(scalar), spec.row_bytes,
                scalar == Scalar::byte ? spec.type.size() : size_of(scalar)};
  if (const auto* name = attribute_of<std::string>(attributes, name_key)) {
    column.name = unescaped(*name);
  }
  if (const auto* flags = attribute_of<std::int64_t>(attributes, flags_key)) {
    Column flagged = column;
    flagged.flags = *flags;
    if (type_in(flagged) == spec.type) column = flagged;
  }
  const auto* coordinate = attribute_of<std::string>(attributes, coordinate_key);
  for (std::size_t axis = 0; coordinate != nullptr && axis < axes.size(); ++axis) {
    if (coordinate->find(axes[axis]) != std::string::npos) column.flags |= flag::x << axis;
  }
  const auto* ghost = attribute_of<std::int64_t>(attributes, ghost_key);
  if (ghost != nullptr && *ghost != 0) column.flags |= flag::ghost;
  return column;
}

bool fills(const Triple& dims, std::uint64_t ranks) {
  return dims[0] != 0 && dims[1] != 0 && ranks % dims[0] == 0 && ranks / dims[0] % dims[1] == 0 &&
         ranks / dims[0] / dims[1] == dims[2];
}

// As in a Cartesian communicator.
Triple usual_coords(const Triple& dims, std::uint64_t rank) {
  return {rank / dims[2] / dims[1], rank / dims[2] % dims[1], rank % dims[2]};
}

Attributes attributes_for(const Tables& tables) {
  Attributes attributes{{dims_key, Reals(tables.dims.begin(), tables.dims.end())},
                        {origin_key, Reals(tables.origin.begin(), tables.origin.end())},
                        {scale_key, Reals(tables.scale.begin(), tables.scale.end())}};
  bool is_usual = fills(tables.dims, tables.ranks.size());
  for (std::size_t rank = 0; is_usual && rank < tables.ranks.size(); ++rank) {
    is_usual = tables.ranks[rank].coords == usual_coords(tables.dims, rank);
  }
  if (is_usual) return attributes;
  if (tables.ranks.size() > most_listed_ranks) {
    attributes[coords_key] = std::string("too many to keep");
    return attributes;
  }
  Reals coords;
  for (const Rank& rank : tables.ranks) {
    coords.insert(coords.end(), rank.coords.begin(), rank.coords.end());
  }
  attributes[coords_key] = std::move(coords);
  return attributes;
}

// Empty unless the attribute is that many triples of whole numbers.
std::vector<Triple> triples_of(const Attributes& attributes, const char* key, std::size_t count) {
  const auto* reals = attribute_of<Reals>(attributes, key);
  if (reals == nullptr || reals->size() != 3 * count) return {};
  std::vector<Triple> triples(count);
  for (std::size_t at = 0; at < reals->size(); ++at) {
    const double real = (*reals)[at];
    if (!(real >= 0 && real < 0x1p63) || real != std::floor(real)) return {};
    triples[at / 3][at % 3] = static_cast<std::uint64_t>(real);
  }
  return triples;
}

std::array<double, 3> corner_of(const Attributes& attributes, const char* key) {
  const auto* reals = attribute_of<Reals>(attributes, key);
  if (reals == nullptr || reals->size() != 3) return {};
  return {(*reals)[0], (*reals)[1], (*reals)[2]};
}

}  // namespace

Catalog catalog_of(const Tables& tables) {
  const std::vector<std::string> names = array_names(tables.columns);
  std::vector<std::size_t> order(names.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](std::size_t at) -> const std::string& { return names[at]; });
  std::uint64_t rows = 0;
  for (const Rank& rank : tables.ranks) rows += rank.rows;
  Catalog catalog;
  catalog.contents.ranks = static_cast<int>(tables.ranks.size());
  catalog.contents.attributes = attributes_for(tables);
  for (const std::size_t at : order)
    catalog.add(spec_for(tables.columns[at], at, names[at]), rows, {});
  return catalog;
}

std::vector<std::size_t> column_arrays(const Catalog& catalog) {
  std::vector<std::size_t> arrays;
  for (std::size_t array = 0; array < catalog.specs.size(); ++array) {
    if (!catalog.specs[array]->has(replicated)) arrays.push_back(array);
  }
  std::ranges::stable_sort(arrays, {}, [&](std::size_t array) {
    const auto* place =
        attribute_of<std::int64_t>(catalog.specs[array]->options.attributes, column_key);
    return place != nullptr ? *place : INT64_MAX;
  });
  return arrays;
}

Tables tables_of(const Catalog& catalog, std::span<const std::uint64_t> rows) {
  const Attributes& attributes = catalog.contents.attributes;
  Tables tables{{rows.size(), 1, 1},
                corner_of(attributes, origin_key),
                corner_of(attributes, scale_key),
                {},
                {}};
  for (const std::size_t array : column_arrays(catalog)) {
    tables.columns.push_back(column_for(*catalog.specs[array]));
  }
  // A restart on another rank count leaves attributes that no longer fit.
  const auto dims = triples_of(attributes, dims_key, 1);
  const auto coords = triples_of(attributes, coords_key, dims.empty() ? 0 : rows.size());
  if (!dims.empty() && (!coords.empty() || fills(dims[0], rows.size()))) tables.dims = dims[0];
  for (std::size_t rank = 0; rank < rows.size(); ++rank) {
    tables.ranks.push_back(
        {coords.empty() ? usual_coords(tables.dims, rank) : coords[rank], rows[rank], 0, rank});
  }
  return tables;
}

}  // namespace belay::detail::gio
