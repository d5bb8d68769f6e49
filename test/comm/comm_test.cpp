#include "comm/comm.hpp"

#include "comm/exchange.hpp"
#include "support/leaks.hpp"
#include "support/support.hpp"

namespace {
bool sends_fail = false;
}

// NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): each MPI has its own.
extern "C" int MPI_Isend(const void* bytes, int count, MPI_Datatype type, int to, int tag,
                         MPI_Comm comm, MPI_Request* request) {
  return sends_fail ? MPI_ERR_OTHER : PMPI_Isend(bytes, count, type, to, tag, comm, request);
}

namespace belay::test {
namespace {

using namespace detail;

TEST(Sections, AnErrorBetweenAnyTwoCallsReachesAllRanks) {
  const Comm comm(MPI_COMM_WORLD);
  std::vector<std::int64_t> many(100);
  const std::vector<std::function<void()>> calls{
      [&] { comm.sum(many); },
      [&] { comm.max(many); },
      [&] { std::ignore = comm.broadcast("text", 0); },
      [&] { std::ignore = comm.gather_on_all({1}); },
      [&] { std::ignore = deliver_letters(comm, {{0, "text"}}); },
      [&] { EXPECT_TRUE(comm.attempt([] { fail(ErrorCode::damaged, "handled"); })); },
      [] {}};
  const std::string long_cause(5000, 'x');
  for (std::size_t place = 0; place < calls.size(); ++place) {
    EXPECT_TRUE(all_throw(ErrorCode::no_space, long_cause + " (on rank 1)", [&] {
      comm.together([&] {
        for (std::size_t at = 0; at < calls.size(); ++at) {
          if (at == place && rank() == 1) fail(ErrorCode::no_space, "{}", long_cause);
          calls[at]();
        }
      });
    }));
  }
}

TEST(Sections, ARankThatMakesFewerCallsIsAnErrorAndNoHang) {
  const Comm comm(MPI_COMM_WORLD);
  EXPECT_TRUE(all_throw(ErrorCode::ranks_disagree, "more collective calls", [&] {
    comm.together([&] {
      if (rank() != 2) std::ignore = comm.broadcast("text", 0);
    });
  }));
}

TEST(Sections, AnErrorThatAllRanksHaveBlamesNone) {
  const Comm comm(MPI_COMM_WORLD);
  EXPECT_FALSE(comm.attempt([] { fail(ErrorCode::damaged, "everywhere"); }).value().rank());
}

TEST(Requests, AnMpiErrorFreesNoBufferThatAReceiveStillUses) {
  const LeaksAllowed the_buffer_stays_for_good;
  Comm comm = Comm(MPI_COMM_WORLD).duplicate();
  const int next = (rank() + 1) % ranks();
  auto memory = std::make_shared<std::array<std::byte, 16>>();
  const std::weak_ptr watched = memory;
  const std::span sent = std::span(*memory).first(8);
  const std::span room = std::span(*memory).last(8);
  sends_fail = true;
  EXPECT_TRUE(throws(ErrorCode::mpi_failed, "MPI_Isend", [&] {
    exchange_bytes(comm, {{next, sent}}, [&](int, std::uint64_t) { return room; }, memory);
  }));
  sends_fail = false;
  memory.reset();
  EXPECT_FALSE(watched.expired());
  // The receive ends after all, so that MPI can.
  constexpr int parcel_tag = 101;
  MPI_Ssend(sent.data(), 8, MPI_BYTE, next, parcel_tag, comm.handle());
  MPI_Barrier(comm.handle());
  comm.free();
}

}  // namespace
}  // namespace belay::test
