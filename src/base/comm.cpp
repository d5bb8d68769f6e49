#include "base/comm.hpp"

#include <algorithm>
#include <array>
#include <thread>

#include "base/message.hpp"
#include "belay/agree.hpp"
#include "belay/limits.hpp"

namespace belay {
namespace detail {

void check_mpi(int result, const char* call) {
  if (result == MPI_SUCCESS) return;
  std::array<char, MPI_MAX_ERROR_STRING> text{};
  int length = 0;
  MPI_Error_string(result, text.data(), &length);
  fail(ErrorCode::mpi_failed, "{} failed: {}", call, std::string_view(text.data(), length));
}

constexpr std::uint64_t largest_message = 1U << 30U;
constexpr int announcement_tag = 100;
constexpr int parcel_tag = 101;

// Not the blocking call: MPICH would spin there, and with more ranks than cores each collective
// would cost whole time slices.
static void wait_yielding(const char* call, MPI_Request& request) {
  constexpr int polls_before_yielding = 64;
  int done = 0;
  for (std::int64_t polls = 0; done == 0; ++polls) {
    if (polls > polls_before_yielding) std::this_thread::yield();
    check_mpi(MPI_Test(&request, &done, MPI_STATUS_IGNORE), call);
  }
}

template <class Start>
static void run_collective(const char* call, Start&& start) {
  MPI_Request request = MPI_REQUEST_NULL;
  check_mpi(start(&request), call);
  wait_yielding(call, request);
}

Comm::Comm(MPI_Comm handle) : handle_(handle) {
  int initialized = 0;
  int finalized = 0;
  MPI_Initialized(&initialized);
  MPI_Finalized(&finalized);
  if (initialized == 0 || finalized != 0) {
    fail(ErrorCode::invalid_call, "belay needs MPI: call it between MPI_Init and MPI_Finalize");
  }
  if (handle == MPI_COMM_NULL) fail(ErrorCode::invalid_argument, "the communicator is null");
  int is_inter = 0;
  check_mpi(MPI_Comm_test_inter(handle, &is_inter), "MPI_Comm_test_inter");
  if (is_inter != 0) fail(ErrorCode::invalid_argument, "belay cannot use an intercommunicator");
  check_mpi(MPI_Comm_rank(handle, &rank_), "MPI_Comm_rank");
  check_mpi(MPI_Comm_size(handle, &size_), "MPI_Comm_size");
  if (size_ > limits::ranks) {
    fail(ErrorCode::limit_exceeded, "{} ranks are past the limit of {}", size_, limits::ranks);
  }
}

Comm Comm::duplicate() const {
  MPI_Comm copy = MPI_COMM_NULL;
  check_mpi(MPI_Comm_dup(handle_, &copy), "MPI_Comm_dup");
  check_mpi(MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  return Comm(copy);
}

Comm Comm::split_by_host() const {
  MPI_Comm host = MPI_COMM_NULL;
  check_mpi(MPI_Comm_split_type(handle_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &host),
            "MPI_Comm_split_type");
  return Comm(host);
}

void Comm::free() {
  if (handle_ != MPI_COMM_NULL) check_mpi(MPI_Comm_free(&handle_), "MPI_Comm_free");
}

void Comm::reduce(std::span<std::int64_t> values, MPI_Op operation) const {
  run_collective("MPI_Iallreduce", [&](MPI_Request* request) {
    return MPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_INT64_T,
                          operation, handle_, request);
  });
}

void Comm::reduce_reals(std::span<double> values, MPI_Op operation) const {
  run_collective("MPI_Iallreduce", [&](MPI_Request* request) {
    return MPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_DOUBLE,
                          operation, handle_, request);
  });
}

void Comm::max(std::span<std::int64_t> values) const { reduce(values, MPI_MAX); }
void Comm::sum(std::span<std::int64_t> values) const { reduce(values, MPI_SUM); }

void Comm::sum_below(std::span<std::int64_t> values) const {
  run_collective("MPI_Iexscan", [&](MPI_Request* request) {
    return MPI_Iexscan(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()), MPI_INT64_T,
                       MPI_SUM, handle_, request);
  });
  if (rank_ == 0) std::ranges::fill(values, 0);
}

bool Comm::any(bool mine) const { return first_rank(mine).has_value(); }

std::optional<int> Comm::first_rank(bool mine) const {
  std::int64_t from_end = mine ? size_ - rank_ : 0;
  max({&from_end, 1});
  if (from_end == 0) return std::nullopt;
  return size_ - static_cast<int>(from_end);
}

std::string Comm::broadcast(std::string bytes, int root) const {
  std::uint64_t length = bytes.size();
  run_collective("MPI_Ibcast", [&](MPI_Request* request) {
    return MPI_Ibcast(&length, 1, MPI_UINT64_T, root, handle_, request);
  });
  constexpr std::uint64_t surely_fits = 1U << 20U;
  if (length <= surely_fits) {
    bytes.resize(length);
  } else if (const auto rank = first_rank(attempt([&] { bytes.resize(length); }).has_value())) {
    fail(ErrorCode::out_of_memory, {.rank = rank}, "no room for a message of {} bytes", length);
  }

  for (std::uint64_t at = 0; at < length; at += largest_message) {
    const auto count = static_cast<int>(std::min(largest_message, length - at));
    run_collective("MPI_Ibcast", [&](MPI_Request* request) {
      return MPI_Ibcast(bytes.data() + at, count, MPI_BYTE, root, handle_, request);
    });
  }
  return bytes;
}

// A synchronous send ends only once it has been received. So when all ranks' sends have ended,
// which the barrier tells, nothing is left to receive.
std::map<int, std::uint64_t> Comm::announce(const std::map<int, std::uint64_t>& numbers) const {
  std::vector<MPI_Request> sends(numbers.size());
  for (auto send = sends.begin(); const auto& [peer, number] : numbers) {
    check_mpi(MPI_Issend(&number, 1, MPI_UINT64_T, peer, announcement_tag, handle_, &*send++),
              "MPI_Issend");
  }
  std::map<int, std::uint64_t> heard;
  std::optional<MPI_Request> barrier;
  for (int done = 0; done == 0;) {
    int found = 0;
    MPI_Status status;
    check_mpi(MPI_Iprobe(MPI_ANY_SOURCE, announcement_tag, handle_, &found, &status), "MPI_Iprobe");
    if (found != 0) {
      check_mpi(MPI_Recv(&heard[status.MPI_SOURCE], 1, MPI_UINT64_T, status.MPI_SOURCE,
                         announcement_tag, handle_, MPI_STATUS_IGNORE),
                "MPI_Recv");
      continue;
    }
    if (sends.empty() && !barrier)
      check_mpi(MPI_Ibarrier(handle_, &barrier.emplace()), "MPI_Ibarrier");
    int has_ended = 0;
    check_mpi(MPI_Test(barrier ? &*barrier : &sends.back(), &has_ended, MPI_STATUS_IGNORE),
              "MPI_Test");
    if (has_ended == 0) {
      std::this_thread::yield();
    } else if (barrier) {
      done = 1;
    } else {
      sends.pop_back();
    }
  }
  return heard;
}

void Comm::exchange_bytes(
    const std::map<int, std::span<const std::byte>>& outgoing,
    const std::function<std::span<std::byte>(int, std::uint64_t)>& room_for) const {
  std::map<int, std::uint64_t> lengths;
  for (const auto& [peer, bytes] : outgoing) lengths[peer] = bytes.size();
  lengths = announce(lengths);
  std::map<int, std::span<std::byte>> rooms;
  // This also keeps the announcements of the next exchange apart from these.
  agree([&] {
    for (const auto& [peer, length] : lengths) rooms[peer] = room_for(peer, length);
  });
  std::vector<MPI_Request> requests;
  const auto post = [&](const char* call, auto start, const auto& parcels) {
    for (const auto& [peer, bytes] : parcels) {
      for (std::uint64_t at = 0; at < bytes.size(); at += largest_message) {
        const auto count = static_cast<int>(std::min(largest_message, bytes.size() - at));
        check_mpi(
            start(&bytes[at], count, MPI_BYTE, peer, parcel_tag, handle_, &requests.emplace_back()),
            call);
      }
    }
  };
  post("MPI_Irecv", MPI_Irecv, rooms);
  post("MPI_Isend", MPI_Isend, outgoing);
  for (MPI_Request& request : requests) wait_yielding("MPI_Test", request);
}

void Comm::agree_on(const std::optional<Error>& mine) const {
  if (const auto root = first_rank(mine.has_value())) throw_from(*root, mine);
}

void Comm::throw_from(int root, const std::optional<Error>& mine) const {
  MessageWriter writer;
  if (rank_ == root && mine) {
    writer.put(mine->code()).put(mine->rank().value_or(root));
    writer.put_text(mine->array()).put_text(mine->path()).put_text(mine->cause());
  }
  MessageReader reader(broadcast(writer.bytes(), root));
  const auto code = reader.get<ErrorCode>();
  ErrorSite site{.rank = reader.get<int>(), .array = reader.get_text(), .path = reader.get_text()};
  throw Error(code, reader.get_text(), std::move(site));
}

}  // namespace detail

void agree(MPI_Comm comm, const std::function<void()>& work) { detail::Comm(comm).agree(work); }

}  // namespace belay
