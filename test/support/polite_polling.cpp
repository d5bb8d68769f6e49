// MPICH polls without pause, so with more ranks than cores each collective costs whole time slices.
// This wraps UCX's progress call to give up the core now and then while nothing arrives.

#include <dlfcn.h>

#include <ctime>

extern "C" __attribute__((visibility("default"))) unsigned ucp_worker_progress(void* worker) {
  using Progress = unsigned (*)(void*);
  static const auto real = reinterpret_cast<Progress>(dlsym(RTLD_NEXT, "ucp_worker_progress"));
  thread_local unsigned idle_polls = 0;
  const unsigned events = real(worker);
  if (events == 0 && ++idle_polls % 4 == 0) {
    const timespec microsecond{0, 1000};
    nanosleep(&microsecond, nullptr);
  }
  return events;
}
