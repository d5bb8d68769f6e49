#pragma once

#include <mpi.h>

#include "belay/options.hpp"
#include "config.hpp"

namespace belay::fti {

/// The scheme of level 1, 2 or 3, which survives every loss of nodes that FTI's does.
Redundancy redundancy_of(int level, int group_size);

/// Which ranks are heads. belay has no work for them, but the application must not get them.
class Topology {
 public:
  /// Collective on `world`.
  Topology(MPI_Comm world, const Config& config);

  [[nodiscard]] bool is_head() const { return is_head_; }
  /// The heads, or all the others, node after node.
  [[nodiscard]] MPI_Comm own() const { return own_; }

  /// Collective on `world`. Whether all ranks pass true. The heads sleep until they know.
  [[nodiscard]] bool all_started(bool has_started) const;
  /// Collective on `world`. A head sleeps until the ranks of its node have come here.
  void finish() const;

 private:
  MPI_Comm world_;
  MPI_Comm own_ = MPI_COMM_NULL;
  int first_of_node_ = 0;
  int final_tag_;
  int workers_;
  bool has_heads_;
  bool is_head_ = false;
};

}  // namespace belay::fti
