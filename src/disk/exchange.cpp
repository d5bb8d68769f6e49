#include "disk/exchange.hpp"

#include <algorithm>
#include <chrono>
#include <memory>
#include <thread>

namespace belay::detail {
namespace {

using std::chrono::microseconds;

constexpr microseconds longest_pause(500);
/// When all ranks stop at about the same time, this lets their last collective end in good order.
constexpr microseconds grace(1'000'000);

}  // namespace

bool Exchange::wait(MPI_Request& request) const {
  if (stop_ == nullptr) {
    // NOLINTNEXTLINE(clang-analyzer-optin.mpi.MPI-Checker): run() has started it.
    check_mpi(MPI_Wait(&request, MPI_STATUS_IGNORE), "MPI_Wait");
    return true;
  }
  microseconds since_stop(0);
  for (microseconds pause(0); since_stop < grace;
       pause = std::min(pause + microseconds(10), longest_pause)) {
    int done = 0;
    check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), "MPI_Test");
    if (done != 0) return true;
    std::this_thread::sleep_for(pause);
    if (*stop_) since_stop += pause;
  }
  return false;
}

Exchange::Values Exchange::run(const char* call, const Values& in, std::size_t out_count,
                               const Start& start) const {
  auto buffer = std::make_unique<Values>(in);
  buffer->resize(in.size() + out_count);
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(start(buffer->data(), buffer->data() + in.size(), &request), call);
  if (!wait(request)) {
    // A collective cannot be cancelled, so MPI may still write there.
    [[maybe_unused]] const Values* left_to_mpi = buffer.release();
    fail(ErrorCode::invalid_call, "the write was stopped");
  }
  return {buffer->begin() + static_cast<std::ptrdiff_t>(in.size()), buffer->end()};
}

bool Exchange::any(bool mine) const { return sum({mine ? 1 : 0})[0] != 0; }

Exchange::Values Exchange::sum(const Values& mine) const {
  return run("MPI_Iallreduce", mine, mine.size(), [&](auto* in, auto* out, auto* request) {
    return MPI_Iallreduce(in, out, static_cast<int>(mine.size()), MPI_INT64_T, MPI_SUM,
                          comm_.handle(), request);
  });
}

Exchange::Values Exchange::sum_below(const Values& mine) const {
  Values below = run("MPI_Iexscan", mine, mine.size(), [&](auto* in, auto* out, auto* request) {
    return MPI_Iexscan(in, out, static_cast<int>(mine.size()), MPI_INT64_T, MPI_SUM, comm_.handle(),
                       request);
  });
  if (comm_.rank() == 0) std::ranges::fill(below, 0);
  return below;
}

Exchange::Values Exchange::gather(const Values& mine) const {
  const auto each = static_cast<int>(mine.size());
  const std::size_t all = comm_.rank() == 0 ? mine.size() * comm_.size() : 0;
  return run("MPI_Igather", mine, all, [&](auto* in, auto* out, auto* request) {
    return MPI_Igather(in, each, MPI_INT64_T, out, each, MPI_INT64_T, 0, comm_.handle(), request);
  });
}

Exchange::Values Exchange::scatter(const Values& all, std::size_t each) const {
  const auto count = static_cast<int>(each);
  return run("MPI_Iscatter", all, each, [&](auto* in, auto* out, auto* request) {
    return MPI_Iscatter(in, count, MPI_INT64_T, out, count, MPI_INT64_T, 0, comm_.handle(),
                        request);
  });
}

}  // namespace belay::detail
