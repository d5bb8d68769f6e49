#include "belay/array.hpp"

#include "base/fail.hpp"
#include "mallocplus/entry_table.hpp"

namespace belay {
namespace {

detail::Entry& entry_of(const AnyArray& array) { return *detail::Access::entry(array); }

std::span<std::byte> with_ghosts(detail::Entry& entry) {
  return entry.bytes(0, entry.rows() + entry.ghost_rows);
}

}  // namespace

bool AnyArray::exists() const { return entry_ && entry_->table != nullptr; }
std::string AnyArray::name() const { return entry_of(*this).spec->name; }
ElementType AnyArray::type() const { return entry_of(*this).spec->type; }
ArrayOptions AnyArray::options() const { return entry_of(*this).spec->options; }
bool AnyArray::owned() const { return entry_of(*this).is_owned(); }

std::uint64_t AnyArray::rows() const { return entry_of(*this).rows(); }
std::uint64_t AnyArray::size() const {
  detail::Entry& entry = entry_of(*this);
  return entry.rows() * entry.spec->row_elements;
}
std::uint64_t AnyArray::ghost_rows() const { return entry_of(*this).ghost_rows; }
std::uint64_t AnyArray::capacity() const { return entry_of(*this).capacity_rows(); }

void AnyArray::resize(std::uint64_t rows) const { entry_of(*this).resize(rows); }
void AnyArray::reserve(std::uint64_t rows) const { entry_of(*this).reserve(rows); }
void AnyArray::set_ghost_rows(std::uint64_t rows) const { entry_of(*this).set_ghost_rows(rows); }

void AnyArray::set_attribute(const std::string& name, Attribute value) const {
  detail::SpecPtr& spec = entry_of(*this).spec;
  ArrayOptions changed = spec->options;
  changed.attributes.insert_or_assign(name, std::move(value));
  spec = detail::make_spec(spec->name, spec->type, std::move(changed));
}

void AnyArray::change_flags(Flags set, Flags clear) const {
  detail::Entry& entry = entry_of(*this);
  const detail::ArraySpec& spec = *entry.spec;
  const auto require = [&](bool holds, std::string_view otherwise) {
    if (!holds)
      detail::fail(ErrorCode::invalid_argument, detail::at_array(spec.name), "{}", otherwise);
  };
  const Flags changeable =
      restart_data | scratch | kept | zeroed | local_index | global_index | detail::own_flags;
  require(
      changeable.has(set | clear),
      "only restart_data, scratch, kept, zeroed, those of indices and your own flags can change");
  require((set.bits & clear.bits) == 0, "a flag cannot be both set and cleared");
  require(!entry.lender || !(set.has(kept) || set.has(zeroed)),
          "what is lent cannot be kept or zeroed");

  if (clear.has(restart_data)) set = set | scratch;
  if (set.has(scratch)) clear = clear | restart_data | kept | zeroed;
  if (set.has(restart_data)) clear = clear | scratch;
  ArrayOptions options = spec.options;
  options.flags.bits = (options.flags.bits & ~clear.bits) | set.bits;
  if (options.flags.has(scratch) != spec.has(scratch)) {
    require(!spec.has(group_only), "it is group_only, and so stays scratch");
    options.checks = entry.former_spec ? entry.former_spec->options.checks : Checks{};
    if (spec.has(scratch)) entry.table->require_no_group_clash(spec.name);
  }
  if (!options.flags.has(local_index) && !options.flags.has(global_index)) options.indexes.clear();
  const auto with_own_flags = [own = options.flags.bits &
                                     detail::own_flags.bits](const detail::ArraySpec& other) {
    ArrayOptions its = other.options;
    its.flags.bits = (its.flags.bits & ~detail::own_flags.bits) | own;
    return detail::with_options(other, std::move(its));
  };
  // They belong to the name, so a rollback leaves them as they are.
  const bool changes_kind = options.flags.has(scratch) != spec.has(scratch);
  const detail::SpecPtr former = changes_kind        ? with_own_flags(spec)
                                 : entry.former_spec ? with_own_flags(*entry.former_spec)
                                                     : nullptr;
  entry.table->respecify(entry, detail::with_options(spec, std::move(options)));
  entry.former_spec = former;
}

std::span<const std::byte> AnyArray::read_bytes() const { return entry_of(*this).saved_bytes(); }

std::span<const std::byte> AnyArray::read_bytes_with_ghosts() const {
  return with_ghosts(entry_of(*this));
}

std::span<std::byte> AnyArray::write_bytes() const {
  entry_of(*this).make_writable();
  return entry_->saved_bytes();
}

std::span<std::byte> AnyArray::write_bytes_with_ghosts() const {
  entry_of(*this).make_writable();
  return with_ghosts(*entry_);
}

std::span<std::byte> AnyArray::overwrite_bytes(std::uint64_t rows) const {
  entry_of(*this).overwrite(rows);
  return entry_->saved_bytes();
}

std::span<std::byte> AnyArray::ghost_bytes() const {
  detail::Entry& entry = entry_of(*this);
  return entry.bytes(entry.rows(), entry.ghost_rows);
}

void AnyArray::require_type(const ElementType& type) const {
  const detail::ArraySpec& spec = *entry_of(*this).spec;
  if (spec.type == type) return;
  detail::fail(ErrorCode::type_mismatch, detail::at_array(spec.name), "it holds {}, not {}",
               to_string(spec.type), to_string(type));
}

}  // namespace belay
