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
  /// Local. Has this rank's head send it `result` under general_tag, as FTI's heads do when they
  /// have finished a level that is not inline. Drops the last such reply if the application has
  /// left it.
  void ask_for_reply(int result) const;
  /// Collective on `world`. A head sleeps until the ranks of its node have come here.
  void finish() const;

 private:
  void drop_replies() const;

  MPI_Comm world_;
  MPI_Comm own_ = MPI_COMM_NULL;
  int first_of_node_ = 0;
  int final_tag_;
  int general_tag_;
  int workers_;
  bool has_heads_;
  bool is_head_ = false;
};

}  // namespace belay::fti
