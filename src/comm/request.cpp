#include "comm/request.hpp"

#include <algorithm>
#include <array>
#include <thread>

#include "base/fail.hpp"

namespace belay::detail {

void check_mpi(int result, const char* call) {
  if (result == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(result, text.data(), &length);
  fail(ErrorCode::mpi_failed, "{} failed: {}", call, std::string_view(text.data(), length));
}

bool mpi_has_ended() {
  int finalized = 0;
  MPI_Finalized(&finalized);
  return finalized != 0;
}

void StopFlag::throw_if_set() const {
  if (is_set) fail(ErrorCode::invalid_call, "the write was stopped");
}

void Waiter::pause() {
  using std::chrono::microseconds;
  constexpr std::int64_t spins = 64;
  constexpr std::int64_t yields = 20;
  constexpr microseconds longest_pause(500);
  // When all ranks stop at about the same time, this lets their last collective end in good order.
  constexpr microseconds grace(1'000'000);

  ++polls_;
  if (stop_ == nullptr && polls_ <= spins) return;
  if (stop_ == nullptr || polls_ <= yields) return std::this_thread::yield();
  const microseconds pause = std::min(microseconds(10 * (polls_ - yields)), longest_pause);
  std::this_thread::sleep_for(pause);
  if (!stop_->is_set || (since_stop_ += pause) <= grace) return;
  stop_->has_given_up = true;
  stop_->throw_if_set();
}

Request::~Request() {
  if (!is_pending()) return;
  if (!memory_) {
    MPI_Wait(&handle_, MPI_STATUS_IGNORE);
    return;
  }
  // A reference that is never dropped, made without allocating.
  using Memory = decltype(memory_);
  alignas(Memory) std::array<std::byte, sizeof(Memory)> left_to_mpi{};
  new (left_to_mpi.data()) Memory(std::move(memory_));
}

bool Request::test(MPI_Status* status) {
  int has_ended = 0;
  check_mpi(MPI_Test(&handle_, &has_ended, status), "MPI_Test");
  return has_ended != 0;
}

void Request::wait(StopFlag* stop) {
  for (Waiter waiter(stop); !test();) waiter.pause();
}

}  // namespace belay::detail
