#include "memory/thread_team.hpp"

#include <system_error>

#include "base/fail.hpp"
#include "base/thread.hpp"

namespace belay::detail {

ThreadTeam::ThreadTeam(int size) {
  helpers_.reserve(size - 1);
  try {
    for (int helper = 1; helper < size; ++helper)
      helpers_.push_back(start_thread([this] { serve(); }));
  } catch (const std::exception& error) {
    stop();
    fail(ErrorCode::out_of_memory, "cannot start {} threads: {}", size, error.what());
  }
}

void ThreadTeam::run_erased(void (*call)(void*), void* work) {
  std::unique_lock lock(mutex_);
  call_ = call;
  work_ = work;
  working_ = helpers_.size();
  ++round_;
  lock.unlock();
  wake_.notify_all();
  call(work);
  lock.lock();
  done_.wait(lock, [this] { return working_ == 0; });
}

void ThreadTeam::serve() {
  std::unique_lock lock(mutex_);
  for (std::uint64_t served = 0;; ++served) {
    wake_.wait(lock, [&] { return stopping_ || round_ != served; });
    if (stopping_) return;
    lock.unlock();
    call_(work_);
    lock.lock();
    if (--working_ == 0) done_.notify_one();
  }
}

void ThreadTeam::stop() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  wake_.notify_all();
  for (std::thread& helper : helpers_) helper.join();
  helpers_.clear();
}

}  // namespace belay::detail
