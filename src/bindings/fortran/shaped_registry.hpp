#pragma once

#include <map>
#include <optional>
#include <vector>

#include "bindings/c/handles.hpp"
#include "bindings/fortran/section.hpp"

namespace belay::fortran {

using Shape = std::vector<std::uint64_t>;  ///< In Fortran's order. Empty for a scalar.

std::uint64_t elements_of(const Shape& shape);

/// The application's storage.
struct Storage {
  void* address = nullptr;
  Shape shape;
  std::shared_ptr<Section> section{};  ///< Then the address is that of its copy.
};

struct BoundBox;

/// Arrays that have a shape, and whose storage belay cannot reallocate. The last dimension counts
/// the rows. A rank-local array may have any shape on any rank, so it is stored flat, with its
/// shape in an array beside it.
class ShapedRegistry : public belay_registry {
 public:
  void allocate(const std::string& name, const ElementType& type, const Shape& shape,
                ArrayOptions options);
  /// Without options, an array that is bound again keeps those that it has.
  void bind(const std::string& name, const ElementType& type, const Storage& storage,
            std::optional<ArrayOptions> options);
  /// Copies the array to `storage`, and binds that.
  void fetch(const std::string& name, const Storage& storage);
  /// Makes the registry the owner of a bound array.
  void take_over(const std::string& name);
  void resize(const std::string& name, const Shape& shape);
  void remove(const std::string& name);
  void swap(const std::string& first, const std::string& second);
  [[nodiscard]] Shape shape_of(const std::string& name) const;
  void require_rank(const std::string& name, std::size_t rank) const;
  /// Whether the application's storage no longer holds the array.
  [[nodiscard]] bool is_displaced(const std::string& name) const;
  void require_all_fetched() const;
  [[nodiscard]] bool is_section_in_place(const std::string& name) const;
  /// Those that are in place, among the names with this prefix.
  void for_sections(std::string_view prefix, void (Section::*copy)());

  /// Collective. Lets the checkpoint bring other leading dimensions than those that were
  /// registered. If it fails, the arrays have their former shapes and values.
  void restore(Checkpoint& checkpoint, RestoreOptions how);

  /// The fields that were bound with one box. Binding one again with the same options only moves
  /// it.
  std::map<std::string, std::weak_ptr<BoundBox>> boxes;
  /// For those who must notice that it has gone.
  std::shared_ptr<ShapedRegistry*> self = std::make_shared<ShapedRegistry*>(this);

 private:
  static std::string shape_name(const std::string& name) { return name + ".shape"; }
  [[nodiscard]] bool is_flat(const std::string& name) const;
  void note_shape(const std::string& name, const ArrayOptions& options, const Shape& shape);
  void attach(const std::string& name, const ElementType& type, const Storage& storage,
              ArrayOptions options, bool is_restored);
  void require_place_for_shape(const std::string& name, const ArrayOptions& options,
                               const Shape& shape) const;
  /// Binds the storage that the name last had, in place of what it has now.
  void reattach(const std::string& name, const ElementType& type, const ArrayOptions& options);
  std::string spare_name();
  /// A scratch array of zeros in the same kind of memory, for put_in_place().
  AnyArray spare_for(const std::string& name, const ArrayOptions& options, std::uint64_t rows);
  AnyArray spare_copy_of(const std::string& name);
  /// Makes `name` an owned array with the storage of `spare`, which goes.
  void put_in_place(const std::string& name, const ArrayOptions& options, const AnyArray& spare);
  void require_fetched(const std::string& name) const;

  std::map<std::string, Storage, std::less<>> bound_;
  std::uint64_t spares_made_ = 0;
};

inline ShapedRegistry& shaped_registry(belay_registry* registry) {
  if (registry == nullptr) c::refuse("the registry has not been created");
  return *static_cast<ShapedRegistry*>(registry);
}

template <class Work>
int on_array(belay_registry* registry, const char* name, Work&& work) {
  return c::guarded([&] {
    ShapedRegistry& shaped = shaped_registry(registry);
    c::naming(name, [&] { std::forward<Work>(work)(shaped); });
  });
}

}  // namespace belay::fortran
