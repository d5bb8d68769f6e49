#pragma once

#include <mpi.h>

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <utility>

namespace belay::detail {

/// Throws ErrorCode::mpi_failed unless `result` is MPI_SUCCESS.
void check_mpi(int result, const char* call);
bool mpi_has_ended();

/// Lets a background thread be stopped without the help of other ranks.
struct StopFlag {
  std::atomic<bool> is_set = false;
  bool has_given_up = false;  ///< On a rank that did not answer. Its communicator is then useless.

  void throw_if_set() const;
};

/// The pause between two polls. Blocking MPI calls would spin, and with more ranks than cores each
/// would cost whole time slices.
class Waiter {
 public:
  /// With `stop`, it sleeps so as to leave the core to the solver, and throws soon after a stop.
  explicit Waiter(StopFlag* stop) : stop_(stop) {}

  void pause();
  void note_progress() {
    polls_ = 0;
    since_stop_ = {};
  }

 private:
  StopFlag* stop_;
  std::int64_t polls_ = 0;
  std::chrono::microseconds since_stop_{};
};

/// One operation, and the memory that it uses. That is never freed while the operation is pending:
/// the destructor leaves it to MPI or, if it has no owner, waits.
class Request {
 public:
  explicit Request(std::shared_ptr<const void> memory = {}) : memory_(std::move(memory)) {}
  Request(Request&& other) noexcept
      : handle_(std::exchange(other.handle_, MPI_REQUEST_NULL)),
        memory_(std::move(other.memory_)) {}
  ~Request();

  /// For the MPI call that starts it.
  [[nodiscard]] MPI_Request* handle() { return &handle_; }
  [[nodiscard]] bool is_pending() const { return handle_ != MPI_REQUEST_NULL; }
  /// Returns whether it has ended.
  bool test(MPI_Status* status = MPI_STATUS_IGNORE);
  void wait(StopFlag* stop);

 private:
  MPI_Request handle_ = MPI_REQUEST_NULL;
  std::shared_ptr<const void> memory_;
};

}  // namespace belay::detail
