#pragma once

#include <map>
#include <random>

#include "belay/belay.hpp"

namespace belay::test {

/// A simulation with every kind of state, all of whose values follow from `salt` and `mesh`. So
/// any restored state can be checked bit for bit, on any decomposition.
class StormState {
 public:
  /// `cut` picks how the field is divided, and its ghost cells.
  StormState(MPI_Comm comm, unsigned cut);

  /// One step of length dt, which may regrid.
  void advance();
  /// Collective. Empty if every value is what `salt` and `mesh` call for.
  [[nodiscard]] std::string first_mistake();
  /// Puts a NaN into one of the checked names of this rank. False if it holds nothing of that one.
  bool spoil(unsigned which);
  /// Changes and regrids the group "fine".
  void scribble_on_group();

  Registry registry;
  std::uint64_t salt = 1;  ///< Depends on every step so far, and on its length.
  std::uint64_t mesh = 1;
  double time = 0;
  double dt = 1;
  /// If above 0, the time at which a state that looks healthy blows up.
  double doom = 0;

 private:
  using Values = std::vector<double>;
  void fill();
  void bind_field(unsigned cut);
  template <class Visit>
  void for_each_cell(Visit visit);
  [[nodiscard]] std::uint64_t total_rows() const { return 3 + (mesh % 30'000); }
  [[nodiscard]] std::uint64_t patch_count() const { return mesh % 11; }
  [[nodiscard]] double patch_value(std::uint64_t key, std::size_t at) const;

  MPI_Comm comm_;
  int rank_ = 0;
  int ranks_ = 1;
  Array<double> shared_;
  Values bound_;
  std::shared_ptr<Values> now_ = std::make_shared<Values>();
  std::shared_ptr<Values> other_ = std::make_shared<Values>();
  std::map<std::uint64_t, Values> patches_;
  bool has_scribbled_ = false;
  Values field_;
  FieldBox<double> box_;
  std::string note_;
};

}  // namespace belay::test
