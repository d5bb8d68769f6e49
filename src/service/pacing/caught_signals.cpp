#include "service/pacing/caught_signals.hpp"

#include <array>
#include <atomic>
#include <csignal>
#include <mutex>
#include <utility>

namespace belay::detail {
namespace {

struct SignalSlot {
  std::atomic<unsigned> arrivals;
  int catchers;
  struct sigaction former;
};
static_assert(std::atomic<unsigned>::is_always_lock_free);

// Handlers belong to the process, so these are global.
constinit std::array<SignalSlot, NSIG> signal_slots{};
constinit std::mutex signal_slots_mutex;

void count_arrival(int signal) { ++signal_slots[signal].arrivals; }

}  // namespace

CaughtSignals::CaughtSignals(std::vector<int> signals)
    : signals_(std::move(signals)), seen_(arrivals()) {
  struct sigaction action{};
  action.sa_handler = count_arrival;
  action.sa_flags = SA_RESTART;  // The application's reads and writes should not notice.
  sigemptyset(&action.sa_mask);
  const std::scoped_lock lock(signal_slots_mutex);
  for (const int signal : signals_) {
    SignalSlot& slot = signal_slots[signal];
    sigaction(signal, &action, slot.catchers++ == 0 ? &slot.former : nullptr);
  }
}

CaughtSignals::~CaughtSignals() {
  const std::scoped_lock lock(signal_slots_mutex);
  for (const int signal : signals_) {
    SignalSlot& slot = signal_slots[signal];
    if (--slot.catchers != 0) continue;
    // A handler that the application has set since then stays.
    struct sigaction current{};
    sigaction(signal, nullptr, &current);
    if (current.sa_handler == count_arrival) sigaction(signal, &slot.former, nullptr);
  }
}

unsigned CaughtSignals::arrivals() const {
  unsigned count = 0;
  for (const int signal : signals_) count += signal_slots[signal].arrivals;
  return count;
}

bool CaughtSignals::take_arrivals() {
  const unsigned count = arrivals();
  return std::exchange(seen_, count) != count;
}

}  // namespace belay::detail
