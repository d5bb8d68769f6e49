#pragma once

#include <condition_variable>
#include <cstdint>
#include <mutex>
#include <thread>
#include <vector>

namespace belay::detail {

/// Threads that sleep between passes, so that they take no time from the solver.
class ThreadTeam {
 public:
  /// `size` counts the caller.
  explicit ThreadTeam(int size);
  ThreadTeam(const ThreadTeam&) = delete;
  ThreadTeam& operator=(const ThreadTeam&) = delete;
  ~ThreadTeam() { stop(); }

  [[nodiscard]] bool has_helpers() const { return !helpers_.empty(); }

  /// Runs `work()` on all threads at once and waits for them. It must not throw.
  template <class Work>
  void run(Work& work) {
    run_erased([](void* erased) { (*static_cast<Work*>(erased))(); }, &work);
  }

 private:
  void run_erased(void (*call)(void*), void* work);
  void serve();
  void stop();

  std::mutex mutex_;
  std::condition_variable wake_;
  std::condition_variable done_;
  void (*call_)(void*) = nullptr;
  void* work_ = nullptr;
  std::uint64_t round_ = 0;
  std::size_t working_ = 0;
  bool stopping_ = false;
  std::vector<std::thread> helpers_;
};

}  // namespace belay::detail
