#pragma once

#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <vector>

#include "belay/attributes.hpp"
#include "belay/element_type.hpp"

namespace belay::fti {

using Extents = std::vector<std::uint64_t>;

struct GlobalDataset {
  std::string name;
  int group = 0;
  int type = 0;
  Extents extents{};
};

struct Subset {
  Extents offset;
  Extents count;
};

struct Variable {
  std::byte* data = nullptr;
  std::uint64_t count = 0;
  std::uint64_t bytes = 0;
  int type = 0;
  bool is_on_device = false;
  std::size_t ordinal = 0;  ///< How many were protected before it.

  std::string dataset{};
  int group = 0;
  std::vector<std::uint64_t> extents{};
  Attributes attributes{};
  std::map<int, Subset> subsets{};  ///< By their datasets.
  /// The catalog's, when anything but its address or its size last changed.
  std::uint64_t revision = 0;
};

/// What the application has told this rank about its data. All calls are local.
class Catalog {
 public:
  Catalog();

  int add_type(std::int64_t size, bool is_composite);
  void add_field(int composite, const char* name, int type, std::size_t offset,
                 std::span<const std::int64_t> extents);
  [[nodiscard]] std::size_t bytes_of(int type) const { return type_of(type).size; }
  [[nodiscard]] ElementType element_type(int type) const;

  int add_group(const char* name, int parent);
  void rename_group(int group, const char* name);
  /// Empty for the root, and otherwise with a slash at its end.
  [[nodiscard]] std::string group_path(int group) const;

  void protect(int id, void* data, std::int64_t count, int type);
  void define_dataset(int id, std::span<const std::int64_t> extents, const char* name,
                      const int* group);
  void set_attributes(int id, const Attributes& attributes);
  [[nodiscard]] const Variable& variable(int id) const;
  [[nodiscard]] const std::map<int, Variable>& variables() const { return variables_; }
  /// Rises with every change to how a variable is named or typed.
  [[nodiscard]] std::uint64_t revision() const { return revision_; }

  void define_global(int id, GlobalDataset dataset);
  void resize_global(int id, Extents extents);
  void set_subset(int id, int dataset, Subset subset);
  [[nodiscard]] const GlobalDataset& dataset(int id) const;
  [[nodiscard]] const std::map<int, GlobalDataset>& datasets() const { return datasets_; }
  [[nodiscard]] std::string path_of(const GlobalDataset& dataset) const {
    return group_path(dataset.group) + dataset.name;
  }

  /// The names of FTI_setIDFromString.
  std::map<std::string, int> ids_by_name;

 private:
  struct Type {
    std::size_t size = 0;
    Scalar scalar = Scalar::byte;
    bool is_composite = false;
    std::vector<Field> fields{};
  };
  struct Group {
    std::string name;
    int parent = 0;
  };

  [[nodiscard]] const Type& type_of(int type) const;
  void require_group(int group) const;
  void require_free_name(const char* name, int parent, int except) const;
  Variable& changed(int id);

  std::vector<Type> types_;
  std::vector<Group> groups_{{"", 0}};
  std::map<int, Variable> variables_;
  std::map<int, GlobalDataset> datasets_;
  std::uint64_t revision_ = 1;
};

}  // namespace belay::fti
