#pragma once

#include <mpi.h>

#include <belay/agree.hpp>
#include <cstdint>
#include <functional>
#include <string>
#include <vector>

namespace clamr {

/// Waits for a request, and meanwhile lets other processes have the core. MPI's own waits spin,
/// which costs a whole time slice per message when there are more ranks than cores.
MPI_Status wait_for(MPI_Request& request);

/// The ranks that share a run.
class Team {
 public:
  explicit Team(MPI_Comm comm);

  [[nodiscard]] MPI_Comm comm() const { return comm_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }
  [[nodiscard]] bool is_root() const { return rank_ == 0; }

  /// Where the share of `rank` begins if `total` things are dealt out evenly.
  [[nodiscard]] std::uint64_t share_begin(std::uint64_t total, int rank) const {
    return total / size_ * rank + total % size_ * rank / size_;
  }

  // The rest are collective.

  /// Runs local work. What it throws on one rank is thrown on all.
  void agree(const std::function<void()>& work) const { belay::agree(comm_, work); }
  /// The same for work that rank 0 does alone.
  void on_root(const std::function<void()>& work) const;

  /// Every rank's value.
  template <class T>
  [[nodiscard]] std::vector<T> gather(const T& mine) const {
    std::vector<T> all(size_);
    gather_bytes(&mine, sizeof(T), all.data());
    return all;
  }
  struct Place {
    int rank = 0;
    int size = 1;
  };
  /// This rank among those that share its memory.
  [[nodiscard]] Place place_on_node() const;
  /// Rank 0's text.
  [[nodiscard]] std::string text_of_root(std::string text) const;
  /// Given one number for each rank, returns the number that each rank has for this one.
  [[nodiscard]] std::vector<int> transpose(const std::vector<int>& for_each) const;

 private:
  void gather_bytes(const void* mine, int bytes, void* all) const;

  MPI_Comm comm_;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace clamr
