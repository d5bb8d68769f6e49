#pragma once

#include <mpi.h>

#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/fail.hpp"

namespace belay::detail {

/// Throws ErrorCode::mpi_failed unless `result` is MPI_SUCCESS.
void check_mpi(int result, const char* call);

template <class T>
using ByRank = std::map<int, std::vector<T>>;

/// Names a communicator without owning it, since freeing one is collective. All calls that
/// communicate are collective.
class Comm {
 public:
  /// Throws if MPI is not running, or if `handle` is null or an intercommunicator.
  explicit Comm(MPI_Comm handle);

  /// A duplicate that returns errors instead of aborting. Call free() on it.
  [[nodiscard]] Comm duplicate() const;
  /// The ranks that share memory with this one. Call free() on it.
  [[nodiscard]] Comm split_by_host() const;
  void free();

  [[nodiscard]] MPI_Comm handle() const { return handle_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  // Signed, because some MPIs compare unsigned integers as if they were signed.
  void max(std::span<std::int64_t> values) const;
  void sum(std::span<std::int64_t> values) const;
  void reduce_reals(std::span<double> values, MPI_Op operation) const;
  /// Each value becomes the sum over the lower ranks.
  void sum_below(std::span<std::int64_t> values) const;
  [[nodiscard]] bool any(bool mine) const;
  /// The lowest rank on which `mine` is true.
  [[nodiscard]] std::optional<int> first_rank(bool mine) const;

  /// Returns the root's bytes, of any length.
  [[nodiscard]] std::string broadcast(std::string bytes, int root) const;

  /// For ranks that do not know who sends to them. Its cost grows with what is sent, and with the
  /// logarithm of the number of ranks.
  template <class T>
  [[nodiscard]] ByRank<T> exchange(const ByRank<T>& outgoing) const {
    std::map<int, std::span<const std::byte>> parcels;
    for (const auto& [peer, items] : outgoing) parcels[peer] = std::as_bytes(std::span(items));
    ByRank<T> incoming;
    exchange_bytes(parcels, [&](int peer, std::uint64_t bytes) {
      incoming[peer].resize(bytes / sizeof(T));
      return std::as_writable_bytes(std::span(incoming[peer]));
    });
    return incoming;
  }

  /// Throws the error of the lowest rank that has one, on all ranks. Costs one allreduce.
  void agree_on(const std::optional<Error>& mine) const;
  /// Runs local work, and agrees on what it throws.
  template <class Work>
  void agree(Work&& work) const {
    agree_on(attempt(std::forward<Work>(work)));
  }
  /// For when all ranks already know which of them failed.
  [[noreturn]] void throw_from(int root, const std::optional<Error>& mine) const;

 private:
  void reduce(std::span<std::int64_t> values, MPI_Op operation) const;

  /// Tells each peer its number, and returns the numbers that others have for this rank.
  [[nodiscard]] std::map<int, std::uint64_t> announce(
      const std::map<int, std::uint64_t>& numbers) const;
  void exchange_bytes(
      const std::map<int, std::span<const std::byte>>& outgoing,
      const std::function<std::span<std::byte>(int peer, std::uint64_t bytes)>& room_for) const;

  MPI_Comm handle_;
  int rank_ = 0;
  int size_ = 1;
};

}  // namespace belay::detail
