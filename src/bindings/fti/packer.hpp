#pragma once

#include <mpi.h>

#include <array>
#include <map>
#include <string>
#include <vector>

#include "belay/registry.hpp"
#include "catalog.hpp"

namespace belay::fti {

/// Where one rank's variables are in a checkpoint.
struct Index {
  struct Stored {
    int id = 0;
    std::string array;
    std::uint64_t bytes = 0;
  };
  std::vector<Stored> variables;  ///< In the order of their ids.
  std::map<std::string, int> ids_by_name;

  /// Null if it is not stored.
  [[nodiscard]] const Stored* find(int id) const;
};

/// Shows variables to a registry, without copying them. belay wants the same arrays on all ranks,
/// and FTI does not. Where the ranks agree, each variable is an array of its own name and type.
/// Otherwise a rank puts its variables in numbered arrays of bytes, and leaves the rest empty.
class Packer {
 public:
  explicit Packer(Registry& state) : state_(&state) {}

  /// Local. Whether the names and types are still those of the last arrange().
  [[nodiscard]] bool is_current(const Catalog& catalog) const;
  /// Collective.
  void arrange(MPI_Comm comm, const Catalog& catalog);

  /// Local. Returns the name of the array that now shows the variable.
  const std::string& add(int id, const Variable& variable);
  /// Collective. Completes the registry, or fails if a variable was not added. `check` is local,
  /// and its error is thrown on all ranks.
  Index seal(MPI_Comm comm, const Catalog& catalog, const std::function<void()>& check);
  /// Local. Leaves every array empty.
  void release();

  /// Local. Of the checkpoint that has been restored into the registry.
  [[nodiscard]] Index restored_index() const;
  /// Local. Empties the registry.
  void clear();

 private:
  struct Window {
    std::string array;
    std::span<std::byte> bytes{};
  };
  void open(Window& window, const ElementType& type, ArrayOptions options);
  void name_variable(int id, const Catalog& catalog);
  Window& numbered(bool is_on_device, std::size_t number);

  Registry* state_;
  std::uint64_t revision_ = 0;
  std::vector<Window> named_;   // By ordinal. Those with no array are not in use.
  std::vector<bool> is_added_;  // By ordinal.
  std::array<std::map<std::size_t, Window>, 2> numbered_;  // On the host, and on the device.
  std::array<std::size_t, 2> used_{};
  Index index_;
  std::string index_text_;
};

}  // namespace belay::fti
