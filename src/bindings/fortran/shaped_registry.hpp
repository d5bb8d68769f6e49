#pragma once

#include <map>
#include <optional>
#include <vector>

#include "bindings/c/handles.hpp"

namespace belay::fortran {

using Shape = std::vector<std::uint64_t>;  ///< In Fortran's order. Empty for a scalar.

std::uint64_t elements_of(const Shape& shape);

/// The application's storage.
struct Storage {
  void* address = nullptr;
  Shape shape;
};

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
  /// Lets a checkpoint bring other leading dimensions than those that were registered.
  void take_shapes_of(const Contents& contents);

 private:
  [[nodiscard]] bool is_flat(const std::string& name) const;
  void note_shape(const std::string& name, const ArrayOptions& options, const Shape& shape);
  void attach(const std::string& name, const ElementType& type, const Storage& storage,
              ArrayOptions options, bool is_restored);
  void rebind(const std::string& name, const ElementType& type, const Storage& storage,
              ArrayOptions options);
  void require_fetched(const std::string& name) const;

  std::map<std::string, Storage> bound_;
};

}  // namespace belay::fortran
