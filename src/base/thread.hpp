#pragma once

#include <csignal>
#include <thread>
#include <utility>

namespace belay::detail {

/// While it lives, the application's signals wait or go to another thread.
class BlockedSignals {
 public:
  BlockedSignals() {
    sigset_t blocked;
    sigfillset(&blocked);
    // These come from the thread's own faults, which a crash handler should see.
    for (const int own : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS})
      sigdelset(&blocked, own);
    pthread_sigmask(SIG_BLOCK, &blocked, &former_);
  }
  BlockedSignals(const BlockedSignals&) = delete;
  BlockedSignals& operator=(const BlockedSignals&) = delete;
  ~BlockedSignals() { pthread_sigmask(SIG_SETMASK, &former_, nullptr); }

 private:
  sigset_t former_{};
};

/// A thread that takes none of the application's signals.
template <class Work>
std::thread start_thread(Work&& work) {
  const BlockedSignals inherited;
  return std::thread(std::forward<Work>(work));
}

}  // namespace belay::detail
