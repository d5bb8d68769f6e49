#include "comm/comm.hpp"

#include <algorithm>
#include <cstring>

#include "belay/limits.hpp"

namespace belay::detail {

Comm::Comm(MPI_Comm handle) : handle_(handle) {
  int initialized = 0;
  MPI_Initialized(&initialized);
  if (initialized == 0 || mpi_has_ended()) {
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
  agree_on();
  MPI_Comm copy = MPI_COMM_NULL;
  check_mpi(MPI_Comm_dup(handle_, &copy), "MPI_Comm_dup");
  check_mpi(MPI_Comm_set_errhandler(copy, MPI_ERRORS_RETURN), "MPI_Comm_set_errhandler");
  return Comm(copy);
}

Comm Comm::split_into_nodes(int count) const {
  agree_on();
  MPI_Comm node = MPI_COMM_NULL;
  check_mpi(count > 0 ? MPI_Comm_split(handle_, rank_ / count, 0, &node)
                      : MPI_Comm_split_type(handle_, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &node),
            "MPI_Comm_split");
  return Comm(node);
}

std::vector<int> Comm::process_grid() const {
  int topology = MPI_UNDEFINED;
  check_mpi(MPI_Topo_test(handle_, &topology), "MPI_Topo_test");
  if (topology != MPI_CART) return {};
  int dimensions = 0;
  check_mpi(MPI_Cartdim_get(handle_, &dimensions), "MPI_Cartdim_get");
  std::vector<int> ranks(dimensions);
  std::vector<int> periods(dimensions);
  std::vector<int> mine(dimensions);
  check_mpi(MPI_Cart_get(handle_, dimensions, ranks.data(), periods.data(), mine.data()),
            "MPI_Cart_get");
  return ranks;
}

void Comm::free() {
  if (handle_ != MPI_COMM_NULL) check_mpi(MPI_Comm_free(&handle_), "MPI_Comm_free");
}

Comm Comm::in_background(const std::shared_ptr<StopFlag>& stop) const {
  Comm copy = *this;
  copy.background_ = std::make_shared<Background>(Background{stop});
  return copy;
}

template <class T, class Start>
std::vector<T> Comm::run(const char* call, std::span<const T> in, std::size_t count,
                         Start start) const {
  std::shared_ptr<std::array<std::vector<T>, 2>> buffers;
  agree([&] {
    buffers = std::make_shared<std::array<std::vector<T>, 2>>();
    *buffers = {std::vector<T>(in.begin(), in.end()), std::vector<T>(count)};
  });
  auto& [from, to] = *buffers;
  Request request(buffers);
  check_mpi(start(from.data(), to.data(), static_cast<int>(in.size()), request.handle()), call);
  request.wait(stop());
  return std::move(to);
}

void Comm::max(std::span<std::int64_t> values) const {
  if (values.size() <= vote_words) {
    if (const auto error = vote(values, std::nullopt)) throw Error(*error);
    return;
  }
  const auto start = [&](auto* in, auto* out, int count, auto* request) {
    return MPI_Iallreduce(in, out, count, MPI_INT64_T, MPI_MAX, handle_, request);
  };
  std::ranges::copy(run<std::int64_t>("MPI_Iallreduce", values, values.size(), start),
                    values.begin());
}

std::int64_t Comm::max(std::int64_t mine) const {
  max({&mine, 1});
  return mine;
}

void Comm::sum(std::span<std::int64_t> values) const {
  const auto start = [&](auto* in, auto* out, int count, auto* request) {
    return MPI_Iallreduce(in, out, count, MPI_INT64_T, MPI_SUM, handle_, request);
  };
  std::ranges::copy(run<std::int64_t>("MPI_Iallreduce", values, values.size(), start),
                    values.begin());
}

void Comm::sum_after_agreement(std::span<std::int64_t> values) const {
  Request request;
  check_mpi(MPI_Iallreduce(MPI_IN_PLACE, values.data(), static_cast<int>(values.size()),
                           MPI_INT64_T, MPI_SUM, handle_, request.handle()),
            "MPI_Iallreduce");
  request.wait(nullptr);
}

void Comm::reduce_reals(std::span<double> values, MPI_Op operation) const {
  const auto start = [&](auto* in, auto* out, int count, auto* request) {
    return MPI_Iallreduce(in, out, count, MPI_DOUBLE, operation, handle_, request);
  };
  std::ranges::copy(run<double>("MPI_Iallreduce", values, values.size(), start), values.begin());
}

void Comm::sum_below(std::span<std::int64_t> values) const {
  const auto start = [&](auto* in, auto* out, int count, auto* request) {
    return MPI_Iexscan(in, out, count, MPI_INT64_T, MPI_SUM, handle_, request);
  };
  std::ranges::copy(run<std::int64_t>("MPI_Iexscan", values, values.size(), start), values.begin());
  if (rank_ == 0) std::ranges::fill(values, 0);
}

std::optional<int> Comm::first_rank(bool mine) const {
  const std::int64_t from_end = max(mine ? size_ - rank_ : 0);
  return from_end == 0 ? std::nullopt : std::optional(size_ - static_cast<int>(from_end));
}

std::string Comm::broadcast(std::string bytes, int root) const {
  const std::size_t length = max(rank_ == root ? std::ssize(bytes) : 0);
  if (length == 0) return {};
  std::shared_ptr<std::string> buffer;
  agree([&] {
    buffer = std::make_shared<std::string>(std::move(bytes));
    buffer->resize(length);
  });
  constexpr std::size_t most_at_once = std::size_t{1} << 30;
  for (std::size_t at = 0; at < length; at += most_at_once) {
    Request request(buffer);
    check_mpi(MPI_Ibcast(&(*buffer)[at], static_cast<int>(std::min(most_at_once, length - at)),
                         MPI_BYTE, root, handle_, request.handle()),
              "MPI_Ibcast");
    request.wait(stop());
  }
  return std::move(*buffer);
}

Comm::Words Comm::gather_on_first(const Words& mine) const {
  const auto start = [&](auto* in, auto* out, int count, auto* request) {
    return MPI_Igather(in, count, MPI_INT64_T, out, count, MPI_INT64_T, 0, handle_, request);
  };
  return run<std::int64_t>("MPI_Igather", mine, rank_ == 0 ? mine.size() * size_ : 0, start);
}

Comm::Words Comm::gather_on_all(const Words& mine) const {
  const auto start = [&](auto* in, auto* out, int count, auto* request) {
    return MPI_Iallgather(in, count, MPI_INT64_T, out, count, MPI_INT64_T, handle_, request);
  };
  return run<std::int64_t>("MPI_Iallgather", mine, mine.size() * size_, start);
}

Comm::Words Comm::scatter_from_first(const Words& all, std::size_t each) const {
  const auto start = [&](auto* in, auto* out, int /*count*/, auto* request) {
    const auto count = static_cast<int>(each);
    return MPI_Iscatter(in, count, MPI_INT64_T, out, count, MPI_INT64_T, 0, handle_, request);
  };
  return run<std::int64_t>("MPI_Iscatter", all, each, start);
}

}  // namespace belay::detail
