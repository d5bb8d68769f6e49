#pragma once

#include <belay/registry.hpp>
#include <memory>

#include "gpu/tasks.hpp"

namespace clamr {

/// One stream of a GPU: all that the solver needs of it. Work is queued, and happens in order at
/// some later time. A failure throws ErrorCode::device_failed.
class Backend {
 public:
  virtual ~Backend() = default;

  [[nodiscard]] virtual int ordinal() const = 0;
  /// Has a registry, which must not outlive the backend, queue its work on the same stream.
  virtual void attach(belay::Registry& registry) = 0;

  /// Runs the task on the items from 0 to `items`, of which there is at least one.
  virtual void launch(const Task& task, Index items) = 0;
  /// In any direction.
  virtual void copy(void* to, const void* from, std::size_t bytes) = 0;
  virtual void wait() = 0;
};

/// The ranks of a node take its GPUs in turn. Says why, if there is none.
std::shared_ptr<Backend> open_cuda(int rank_on_node);

}  // namespace clamr
