#include "belay/registry.hpp"

#include <tuple>

#include "base/fail.hpp"
#include "mallocplus/entry_table.hpp"

namespace belay {
namespace {

using detail::Access;
using detail::at_array;
using detail::EntryPtr;
using detail::fail;

class FixedBinding final : public Binding {
 public:
  FixedBinding(void* elements, std::size_t count) : elements_(elements), count_(count) {}

  void* data() override { return elements_; }
  std::size_t size() override { return count_; }

 private:
  void* elements_;
  std::size_t count_;
};

// Filled from `contents`, or else with zeros.
detail::Buffer filled_buffer(detail::Spaces& spaces, const detail::ArraySpec& spec,
                             std::uint64_t bytes, const detail::Entry* contents) {
  return detail::blaming(spec.name, [&] {
    detail::Buffer buffer = spaces.pool(space_of(spec)).acquire(bytes);
    if (contents != nullptr) {
      spaces.copy({{contents->data(), bytes}, contents->space()}, buffer.data(), space_of(spec));
    } else {
      spaces.zero({buffer.data(), bytes}, space_of(spec));
    }
    return buffer;
  });
}

AnyArray insert_owned(detail::EntryTable& table, const detail::SpecPtr& spec, std::uint64_t rows,
                      const detail::Entry* contents) {
  const std::uint64_t ghosts = contents != nullptr ? contents->ghost_rows : 0;
  detail::Buffer buffer =
      filled_buffer(table.spaces(), *spec, spec->bytes_of(rows) + spec->bytes_of(ghosts), contents);
  const EntryPtr entry = table.insert(spec);
  entry->owned() = {std::move(buffer), rows};
  entry->ghost_rows = ghosts;
  entry->note_size();
  return Access::handle(entry);
}

}  // namespace

Registry::Registry(const RegistryOptions& options)
    : table_(std::make_shared<detail::EntryTable>(options)) {}

Registry::Registry(Registry& whole, std::string_view group)
    : table_(whole.table_), prefix_(whole.full(group)) {
  detail::make_spec(prefix_, Scalar::byte, {});  // Throws unless it is a name.
  prefix_ += '/';
}

Registry::~Registry() {
  if (prefix_.empty()) table_->close();
}

std::string Registry::full(std::string_view name) const {
  if (table_->is_closed()) fail(ErrorCode::invalid_call, "the registry of this view has gone");
  return prefix_ + std::string(name);
}

AnyArray Registry::allocate(const std::string& name, ElementType type, std::uint64_t rows,
                            ArrayOptions options) {
  const auto spec = detail::make_spec(full(name), std::move(type), std::move(options));
  if (const EntryPtr restored = table_->admit(*spec)) {
    if (restored->rows() != rows) {
      fail(ErrorCode::size_mismatch, at_array(spec->name),
           "it was restored with {} rows, not {}; get() it, or remove it first", restored->rows(),
           rows);
    }
    const auto claimed = claimed_spec(*spec, *restored);
    if (restored->space() != space_of(*spec)) {
      const std::uint64_t bytes = restored->bytes_with_ghosts(rows, restored->ghost_rows);
      restored->owned().buffer = filled_buffer(table_->spaces(), *spec, bytes, restored.get());
    }
    restored->spec = claimed;
    restored->make_writable();
    restored->unclaimed = false;
    return Access::handle(restored);
  }
  return insert_owned(*table_, spec, rows, nullptr);
}

AnyArray Registry::bind(const std::string& name, ElementType type, void* elements,
                        std::uint64_t count, ArrayOptions options) {
  return bind(name, std::move(type), std::make_unique<FixedBinding>(elements, count),
              std::move(options));
}

AnyArray Registry::bind(const std::string& name, ElementType type, std::unique_ptr<Binding> binding,
                        ArrayOptions options) {
  detail::Entry draft;
  draft.spec = detail::make_spec(full(name), std::move(type), std::move(options));
  if (!binding) fail(ErrorCode::invalid_argument, at_array(name), "the binding is null");
  draft.storage = std::move(binding);
  if (draft.spec->has(by_reference)) {
    fail(ErrorCode::invalid_argument, at_array(name),
         "only arrays that the registry allocates can be saved by reference");
  }
  draft.table = table_.get();
  const auto bytes = draft.saved_bytes();  // Throws for a null address or a ragged size.
  if (draft.spec->has(on_device))
    detail::blaming(name, [&] { std::ignore = table_->spaces().gpu(); });
  draft.require_right_space(bytes.empty() ? nullptr : bytes.data());

  EntryPtr entry = table_->admit(*draft.spec);
  if (entry) {
    draft.spec = claimed_spec(*draft.spec, *entry);
    draft.prepare_binding(entry->rows(), entry->ghost_rows);
    draft.resize_binding(entry->rows(), entry->ghost_rows);
    table_->spaces().copy({entry->saved_bytes(), entry->space()}, draft.data(), draft.space());
    entry->clear();
    entry->spec = draft.spec;
  } else {
    entry = table_->insert(draft.spec);
  }
  entry->storage = std::move(draft.storage);
  entry->ghost_rows = draft.ghost_rows;
  entry->peak_bytes = draft.peak_bytes;
  return Access::handle(entry);
}

AnyArray Registry::duplicate(const AnyArray& source, const std::string& name,
                             std::optional<ArrayOptions> options) {
  const EntryPtr& from = Access::entry(source);
  if (!options) options = from->spec->options;
  options->row_shape = from->spec->options.row_shape;
  const auto spec = detail::make_spec(full(name), from->spec->type, std::move(*options));
  if (table_->admit(*spec)) {
    fail(ErrorCode::duplicate_name, at_array(name), "a restore has brought this name back");
  }
  return insert_owned(*table_, spec, from->rows(), from.get());
}

void Registry::swap(const AnyArray& first, const AnyArray& second) {
  detail::Entry& one = *Access::entry(first, *table_);
  detail::Entry& other = *Access::entry(second, *table_);
  for (const auto& [giver, taker] : {std::pair{&one, &other}, {&other, &one}}) {
    if (!taker->lender && (giver->is_owned() || !taker->spec->has(by_reference))) continue;
    fail(ErrorCode::invalid_argument, at_array(taker->spec->name), "{}",
         taker->lender ? "it is lent, so its storage is the application's to exchange"
                       : "it is saved by reference, so it cannot take bound storage");
  }
  if (one.spec->type != other.spec->type ||
      one.spec->options.row_shape != other.spec->options.row_shape) {
    fail(ErrorCode::type_mismatch, at_array(one.spec->name), "it is {}, but '{}' is {}",
         one.spec->describe(), other.spec->name, other.spec->describe());
  }
  if (one.space() != other.space()) {
    fail(ErrorCode::invalid_argument, at_array(one.spec->name),
         "only one of it and '{}' is on the device", other.spec->name);
  }
  std::swap(one.storage, other.storage);
  std::swap(one.ghost_rows, other.ghost_rows);
  for (detail::Entry* entry : {&one, &other}) {
    if (entry->is_owned()) entry->note_size();
  }
}

void Registry::replace(const AnyArray& target, const AnyArray& source) {
  if (target == source) {
    fail(ErrorCode::invalid_argument, at_array(target.name()), "it cannot replace itself");
  }
  swap(target, source);
  remove(source);
}

void Registry::remove(std::string_view name) { table_->erase(table_->get(full(name))); }
void Registry::remove(const AnyArray& array) { table_->erase(Access::entry(array, *table_)); }

void Registry::resize_all(const Selection& selection, std::uint64_t rows) {
  const std::vector<AnyArray> selected = arrays(selection);
  for (const AnyArray& array : selected) Access::entry(array)->prepare_resize(rows);
  for (const AnyArray& array : selected) array.resize(rows);
}

void Registry::reserve_all(const Selection& selection, std::uint64_t rows) {
  for (const AnyArray& array : arrays(selection)) array.reserve(rows);
}

bool Registry::contains(std::string_view name) const { return table_->find(full(name)) != nullptr; }

AnyArray Registry::get(std::string_view name) const {
  EntryPtr entry = table_->get(full(name));
  if (entry->stream() != nullptr || entry->patches() != nullptr) {
    fail(ErrorCode::type_mismatch, at_array(name), "it is {}, not an array",
         entry->stream() != nullptr ? "a stream"
         : entry->spec->field       ? "a field"
                                    : "a name of patches");
  }
  return Access::handle(std::move(entry));
}

AnyArray Registry::find(const void* address) const {
  if (address == nullptr) return {};
  const auto place = reinterpret_cast<std::uintptr_t>(address);
  AnyArray empty;  // One of no rows may lie where another begins.
  for (const auto& [name, entry] : table_->entries(prefix_)) {
    if (!detail::is_selected(*entry, {})) continue;
    const std::uint64_t offset = place - reinterpret_cast<std::uintptr_t>(entry->data());
    if (offset < entry->bytes_with_ghosts(entry->rows(), entry->ghost_rows))
      return Access::handle(entry);
    if (offset == 0 && !empty.exists()) empty = Access::handle(entry);
  }
  return empty;
}

std::vector<AnyArray> Registry::arrays(const Selection& selection) const {
  std::vector<AnyArray> selected;
  for (const auto& [name, entry] : table_->entries(prefix_)) {
    if (detail::is_selected(*entry, selection)) selected.push_back(Access::handle(entry));
  }
  return selected;
}

void Registry::set_stream(DeviceStream stream) { set_streams({&stream, 1}); }

void Registry::set_streams(std::span<const DeviceStream> streams) {
  if (streams.empty()) fail(ErrorCode::invalid_argument, "set_streams needs at least one stream");
  table_->spaces().gpu()->set_streams(streams.front(), streams.subspan(1));
}

void Registry::make_wait(DeviceStream other) { table_->spaces().gpu()->hold_back(other); }

void Registry::trim() { table_->spaces().trim(); }

}  // namespace belay
