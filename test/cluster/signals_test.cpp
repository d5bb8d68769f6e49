// belay beside the application's signals and a profiler's timer.

#include <fcntl.h>
#include <mpi.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/time.h>
#include <unistd.h>

#include <atomic>
#include <csignal>

#include "belay/belay.hpp"
#include "support/support.hpp"

namespace {

thread_local volatile std::sig_atomic_t signals_taken_here = 0;
std::atomic<int> signals_taken = 0;
std::atomic<int> undone_in_a_row = 0;
constexpr int most_undone = 50;

void count_signal(int /*number*/) {
  signals_taken_here = signals_taken_here + 1;
  ++signals_taken;
}

}  // namespace

// On the tmpfs of Linux 6.1, a signal undoes a whole fallocate. This makes any kernel do so, but
// relents in the end so that the test does not hang.
extern "C" int fallocate(int fd, int mode, off_t offset, off_t len) {
  struct stat before{};
  fstat(fd, &before);
  const int signals_before = signals_taken_here;
  const auto result = static_cast<int>(syscall(SYS_fallocate, fd, mode, offset, len));
  if (signals_taken_here == signals_before) {
    if (undone_in_a_row < most_undone) undone_in_a_row = 0;
    return result;
  }
  if (++undone_in_a_row >= most_undone) {
    const itimerval off{};
    for (const auto timer : {ITIMER_REAL, ITIMER_PROF}) setitimer(timer, &off, nullptr);
  }
  if (ftruncate(fd, before.st_size) == 0) errno = EINTR;
  return -1;
}

namespace belay::test {
namespace {

void mask(int how, std::initializer_list<int> signals) {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : signals) sigaddset(&set, signal);
  pthread_sigmask(how, &set, nullptr);
}

class Signals : public testing::Test {
 protected:
  // MPI's own threads inherit the mask, so only belay's could take these signals.
  static void SetUpTestSuite() {
    const auto signals = {SIGUSR2, SIGALRM, SIGPROF};
    mask(SIG_BLOCK, signals);
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_MULTIPLE, &provided);
    for (const int signal : signals) std::signal(signal, count_signal);
    mask(SIG_UNBLOCK, signals);
  }
  static void TearDownTestSuite() { MPI_Finalize(); }

  Signals() {
    signals_taken = 0;
    undone_in_a_row = 0;
  }

  void reserve_under(decltype(ITIMER_REAL) timer) {
    state_.bind("field", field_);
    field_.resize(std::size_t{128} << 20, 1);
    Service service(MPI_COMM_WORLD, state_,
                    {.node = {.every = 1, .directory = ram_ / "nodes", .background = false}});
    const itimerval each_millisecond{{0, 1000}, {0, 1000}};
    const itimerval off{};
    setitimer(timer, &each_millisecond, nullptr);
    EXPECT_NO_THROW(service.start());
    setitimer(timer, &off, nullptr);
    EXPECT_TRUE(service.last_saved(Level::node));
    EXPECT_GT(signals_taken, 0);
    EXPECT_LT(undone_in_a_row, most_undone);
    service.close();
  }

  const TempDir ram_{"/dev/shm"};
  std::vector<std::uint8_t> field_;
  Registry state_;
};

TEST_F(Signals, NoThreadOfBelayTakesOne) {
  field_.resize(std::size_t{16} << 20, 1);
  state_.bind("field", field_);
  Service service(MPI_COMM_WORLD, state_,
                  {.memory = {.threads = 3},
                   .node = {.every = 1, .directory = ram_ / "nodes"},
                   .disk = {.every = 1, .directory = ram_ / "run"}});
  // Threads that begin later would inherit the mask, so this comes while saves are under way.
  service.start();
  std::ignore = service.finish_step();
  mask(SIG_BLOCK, {SIGUSR2});
  kill(getpid(), SIGUSR2);
  service.close();
  sigset_t pending;
  sigpending(&pending);
  EXPECT_TRUE(sigismember(&pending, SIGUSR2));
  EXPECT_EQ(signals_taken, 0);
  mask(SIG_UNBLOCK, {SIGUSR2});
}

TEST_F(Signals, ReservingRoomEndsUnderAWallClockTimer) { reserve_under(ITIMER_REAL); }
TEST_F(Signals, ReservingRoomEndsUnderAProfilingTimer) { reserve_under(ITIMER_PROF); }

}  // namespace
}  // namespace belay::test
