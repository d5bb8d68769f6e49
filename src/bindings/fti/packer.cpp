#include "packer.hpp"

#include <algorithm>
#include <iomanip>
#include <sstream>

#include "common.hpp"

namespace belay::fti {
namespace {

constexpr const char* index_array = ".fti/index";
constexpr int index_version = 1;

class WindowBinding final : public Binding {
 public:
  WindowBinding(const std::span<std::byte>& bytes, std::size_t element_bytes)
      : bytes_(&bytes), element_bytes_(element_bytes) {}

  void* data() override { return bytes_->data(); }
  std::size_t size() override { return bytes_->size() / element_bytes_; }

 private:
  const std::span<std::byte>* bytes_;
  std::size_t element_bytes_;
};

Flags flags_for(bool is_on_device) { return is_on_device ? rank_local | on_device : rank_local; }

std::vector<std::uint64_t> row_shape_of(const Variable& variable) {
  if (variable.extents.empty()) return {};
  return {variable.extents.begin() + 1, variable.extents.end()};
}

std::int64_t fingerprint_of(const Catalog& catalog) {
  std::string text;
  for (const auto& [id, variable] : catalog.variables()) {
    const ElementType type = catalog.element_type(variable.type);
    text += fmt::format("\n{} {}{} {} {} {}", id, catalog.group_path(variable.group),
                        variable.dataset, to_string(type), type.size(), variable.is_on_device);
    for (const Field& field : type.fields()) text += fmt::format(" +{}", field.offset);
    for (const std::uint64_t extent : row_shape_of(variable)) text += fmt::format(" x{}", extent);
  }
  return static_cast<std::int64_t>(std::hash<std::string>{}(text) >> 1);
}

// As std::quoted reads it. A stream would be most of the cost of many small variables.
void add_line(std::string& text, std::string_view kind, int id, std::string_view name) {
  text.append(kind).append(" ").append(std::to_string(id)).append(" \"");
  const auto is_special = [](char letter) { return letter == '"' || letter == '\\'; };
  for (const char* at = name.begin(); (at = std::find_if(at, name.end(), is_special)) != name.end();
       ++at) {
    text.append(name.begin(), at).append("\\");
    name = {at, name.end()};
  }
  text += name;
  text += "\"\n";
}

std::string text_of(const Index& index) {
  std::string text = std::to_string(index_version) + "\n";
  for (const Index::Stored& stored : index.variables)
    add_line(text, "variable", stored.id, stored.array);
  for (const auto& [name, id] : index.ids_by_name) add_line(text, "name", id, name);
  return text;
}

}  // namespace

const Index::Stored* Index::find(int id) const {
  const auto found = std::ranges::lower_bound(variables, id, {}, &Stored::id);
  return found != variables.end() && found->id == id ? &*found : nullptr;
}

bool Packer::is_current(const Catalog& catalog) const { return revision_ == catalog.revision(); }

void Packer::arrange(MPI_Comm comm, const Catalog& catalog) {
  clear();
  const std::int64_t mine = fingerprint_of(catalog);
  std::array extremes{mine, -mine};
  take_highest(comm, extremes);
  agree(comm, [&] {
    state_->bind(index_array, index_text_, rank_local);
    if (extremes[0] != -extremes[1]) return;
    named_.resize(catalog.variables().size());
    for (const auto& item : catalog.variables()) name_variable(item.first, catalog);
  });
  revision_ = catalog.revision();
}

void Packer::name_variable(int id, const Catalog& catalog) {
  const Variable& variable = catalog.variable(id);
  const std::string path = catalog.group_path(variable.group) + variable.dataset;
  if (path.starts_with(".fti")) return;
  ArrayOptions options{.flags = flags_for(variable.is_on_device),
                       .row_shape = row_shape_of(variable),
                       .attributes = variable.attributes};

  try {
    open(named_[variable.ordinal] = {path}, catalog.element_type(variable.type),
         std::move(options));
  } catch (const Error& error) {
    // Two datasets of one name, say. That is so on all ranks, and a numbered array will do.
    named_[variable.ordinal] = {};
    if (error.code() == ErrorCode::device_failed || error.code() == ErrorCode::out_of_memory) throw;
  }
}

void Packer::open(Window& window, const ElementType& type, ArrayOptions options) {
  state_->bind(window.array, type, std::make_unique<WindowBinding>(window.bytes, type.size()),
               std::move(options));
}

Packer::Window& Packer::numbered(bool is_on_device, std::size_t number) {
  Window& window = numbered_[is_on_device][number];
  if (!window.array.empty() && state_->contains(window.array)) return window;
  window.array = fmt::format(".fti/{}-{}", is_on_device ? "device" : "host", number);
  open(window, Scalar::byte, flags_for(is_on_device));
  return window;
}

const std::string& Packer::add(int id, const Variable& variable) {
  if (variable.ordinal >= is_added_.size()) is_added_.resize(2 * (variable.ordinal + 1));
  if (is_added_[variable.ordinal]) reject("variable {} is already in this checkpoint", id);
  if (variable.data == nullptr && variable.bytes != 0) reject("variable {} has a null address", id);
  if (variable.is_on_device) {
    // Refuses the memory of another GPU, which an empty window could not show.
    state_->remove(state_->bind(".fti/probe", Scalar::byte, variable.data, variable.bytes,
                                scratch | on_device));
  }
  const bool is_named = variable.revision <= revision_ && variable.ordinal < named_.size() &&
                        !named_[variable.ordinal].array.empty();
  Window& window = is_named ? named_[variable.ordinal]
                            : numbered(variable.is_on_device, used_[variable.is_on_device]++);
  index_.variables.push_back({id, window.array, variable.bytes});
  window.bytes = {variable.data, variable.bytes};
  is_added_[variable.ordinal] = true;
  return window.array;
}

Index Packer::seal(MPI_Comm comm, const Catalog& catalog, const std::function<void()>& check) {
  std::array most{std::ssize(numbered_[0]), std::ssize(numbered_[1])};
  take_highest(comm, most);
  agree(comm, [&] {
    check();
    if (!std::ranges::is_sorted(index_.variables, {}, &Index::Stored::id)) {
      std::ranges::sort(index_.variables, {}, &Index::Stored::id);
    }
    if (index_.variables.size() != catalog.variables().size()) {
      for (const auto& item : catalog.variables()) {
        if (index_.find(item.first) == nullptr) reject("variable {} was not added", item.first);
      }
    }
    for (const bool is_on_device : {false, true}) {
      for (auto number = std::ssize(numbered_[is_on_device]); number < most[is_on_device];) {
        numbered(is_on_device, number++);
      }
    }
    index_.ids_by_name = catalog.ids_by_name;
    index_text_ = text_of(index_);
  });
  return std::move(index_);
}

void Packer::release() {
  for (Window& window : named_) window.bytes = {};
  for (auto& windows : numbered_) {
    for (auto& item : windows) item.second.bytes = {};
  }
  used_ = {};
  is_added_.clear();
  index_ = {};
  index_.variables.reserve(named_.size());
  index_text_.clear();
}

Index Packer::restored_index() const {
  const std::span<const char> text = state_->get<char>(index_array).read();
  std::istringstream in(std::string(text.begin(), text.end()));
  in.imbue(std::locale::classic());
  if (int version = 0; !(in >> version) || version != index_version) {
    throw Error(ErrorCode::too_new, "a later release of belay has written this checkpoint");
  }
  Index index;
  int id = 0;
  for (std::string kind, name; in >> kind >> id >> std::quoted(name);) {
    if (kind == "name") index.ids_by_name[name] = id;
    if (kind == "variable") {
      index.variables.push_back({id, name, state_->get(name).read_bytes().size()});
    }
  }
  return index;
}

void Packer::clear() {
  for (const AnyArray& array : state_->arrays()) state_->remove(array);
  named_.clear();
  numbered_ = {};
  revision_ = 0;
  release();
}

}  // namespace belay::fti
