#pragma once

#include <atomic>
#include <cstdint>
#include <functional>
#include <vector>

#include "base/comm.hpp"

namespace belay::detail {

/// The small collectives of a write. A background thread sleeps while it waits for them, and
/// gives up soon after it is told to stop, so that stopping never depends on another rank.
class Exchange {
 public:
  using Values = std::vector<std::int64_t>;

  /// Without `stop`, it simply blocks.
  explicit Exchange(const Comm& comm, const std::atomic<bool>* stop = nullptr)
      : comm_(comm), stop_(stop) {}

  [[nodiscard]] bool any(bool mine) const;
  [[nodiscard]] Values sum(const Values& mine) const;
  [[nodiscard]] Values sum_below(const Values& mine) const;
  /// To rank 0. All ranks give as many.
  [[nodiscard]] Values gather(const Values& mine) const;
  /// From rank 0.
  [[nodiscard]] Values scatter(const Values& all, std::size_t each) const;

 private:
  using Start = std::function<int(const std::int64_t* in, std::int64_t* out, MPI_Request*)>;
  Values run(const char* call, const Values& in, std::size_t out_count, const Start& start) const;
  bool wait(MPI_Request& request) const;

  Comm comm_;
  const std::atomic<bool>* stop_;
};

}  // namespace belay::detail
