#pragma once

#include <mpi.h>

#include <array>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/fail.hpp"
#include "comm/request.hpp"

namespace belay::detail {

template <class T>
using ByRank = std::map<int, std::vector<T>>;

/// Names a communicator without owning it, since freeing one is collective. All calls that
/// communicate are collective.
///
/// Each of them allocates what it needs and then begins with an *agreement*: an allreduce of one
/// fixed size, in which a rank can report an error. So inside together() or attempt(), code may
/// throw anywhere and on any rank. That rank reports its error at the end of the section, the
/// others meet it in their next call, and all leave the section with the same error.
class Comm {
 public:
  using Words = std::vector<std::int64_t>;
  /// As many values as one agreement carries.
  static constexpr std::size_t vote_words = 33;

  /// Throws if MPI is not running, or if `handle` is null or an intercommunicator.
  explicit Comm(MPI_Comm handle);

  // Call free() on what these return. It reports errors instead of aborting.
  [[nodiscard]] Comm duplicate() const;
  /// The ranks that share memory with this one, or else `count` ranks in a row.
  [[nodiscard]] Comm split_into_nodes(int count = 0) const;
  void free();

  /// Local. The same communicator for a background thread: see Waiter.
  [[nodiscard]] Comm in_background(const std::shared_ptr<StopFlag>& stop) const;
  /// Null unless it is for a background thread.
  [[nodiscard]] StopFlag* stop() const { return background_ ? background_->stop.get() : nullptr; }

  [[nodiscard]] MPI_Comm handle() const { return handle_; }
  [[nodiscard]] int rank() const { return rank_; }
  [[nodiscard]] int size() const { return size_; }

  /// Local. The ranks in each dimension, if the communicator is Cartesian.
  [[nodiscard]] std::vector<int> process_grid() const;

  /// Throws the error of the lowest rank that has one, on all ranks.
  void agree_on(const std::optional<Error>& mine = std::nullopt) const;
  /// Runs local work, and agrees on what it throws.
  template <class Work>
  void agree(Work&& work) const {
    agree_on(detail::attempt(std::forward<Work>(work)));
  }
  /// An agreement that returns the error, and finds the maxima of `values` in any case.
  [[nodiscard]] std::optional<Error> vote(std::span<std::int64_t> values,
                                          const std::optional<Error>& mine) const;

  /// Runs a section that may communicate. Nothing that can throw may lie between the last
  /// agreement, or the start of the public call, and this.
  template <class Work>
  auto together(Work&& work) const {
    if constexpr (std::is_void_v<decltype(work())>) {
      if (const auto error = end_section(detail::attempt(work))) throw Error(*error);
    } else {
      std::optional<decltype(work())> result;
      together([&] { result.emplace(work()); });
      return std::move(*result);
    }
  }
  /// The same at any point, for an error that the caller handles. What it throws came before.
  template <class Work>
  [[nodiscard]] std::optional<Error> attempt(Work&& work) const {
    agree_on();
    return end_section(detail::attempt(std::forward<Work>(work)));
  }

  // Signed, because some MPIs compare unsigned integers as if they were signed.
  void max(std::span<std::int64_t> values) const;
  [[nodiscard]] std::int64_t max(std::int64_t mine) const;
  void sum(std::span<std::int64_t> values) const;
  /// Without an agreement of its own, so nothing that can throw may come after the last.
  void sum_after_agreement(std::span<std::int64_t> values) const;
  void reduce_reals(std::span<double> values, MPI_Op operation) const;
  /// Each value becomes the sum over the lower ranks.
  void sum_below(std::span<std::int64_t> values) const;

  [[nodiscard]] bool any(bool mine) const { return max(mine ? 1 : 0) != 0; }
  /// The lowest rank on which `mine` is true.
  [[nodiscard]] std::optional<int> first_rank(bool mine) const;

  /// Returns the root's bytes, of any length.
  [[nodiscard]] std::string broadcast(std::string bytes, int root) const;
  // All ranks give, or get, equally many.
  [[nodiscard]] Words gather_on_first(const Words& mine) const;
  [[nodiscard]] Words gather_on_all(const Words& mine) const;
  [[nodiscard]] Words scatter_from_first(const Words& all, std::size_t each) const;

 private:
  struct Agreement;
  using Ballot = std::array<std::int64_t, vote_words + 4>;
  struct Background {
    std::shared_ptr<StopFlag> stop;
    Ballot ballot{};  // Not on the stack, since the thread may give up on it.
  };

  void find_maxima(Ballot& ballot) const;
  Agreement meet(std::span<std::int64_t> values, const std::optional<Error>& mine,
                 bool ends_section) const;
  [[nodiscard]] std::optional<Error> end_section(std::optional<Error> mine) const;
  [[nodiscard]] Error share_error(int root, const std::optional<Error>& mine,
                                  std::optional<int> blamed) const;
  template <class T, class Start>
  std::vector<T> run(const char* call, std::span<const T> in, std::size_t count, Start start) const;

  MPI_Comm handle_;
  int rank_ = 0;
  int size_ = 1;
  std::shared_ptr<Background> background_;
};

}  // namespace belay::detail
