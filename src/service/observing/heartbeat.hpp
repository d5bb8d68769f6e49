#pragma once

#include <atomic>
#include <condition_variable>
#include <filesystem>
#include <mutex>
#include <optional>
#include <thread>

#include "base/log.hpp"
#include "comm/comm.hpp"
#include "comm/finalize_hook.hpp"

namespace belay::detail {

/// Where a run stands, as `belay run` is told. docs/formats.md has the files.
struct Standing {
  enum class Verdict { none, completed, stopped, gave_up };

  Verdict verdict = Verdict::none;
  bool is_open = true;
  bool is_in_call = true;
  bool heeds_stops = false;  ///< The application has asked for stop_reason(), or holds the stop.
  std::int64_t calls = 0;
  // Steps, or -1.
  std::int64_t first = -1;
  std::int64_t step = -1;
  std::int64_t stored = -1;
  std::int64_t stopped_at = -1;
  std::optional<Error> error{};  ///< Of the last call.
  std::filesystem::path disk{};
  std::filesystem::path node{};
};

/// A service's line to the `belay run` that has launched it. Without one it does nothing. Calls are
/// local and never throw, except open().
class Heartbeat {
 public:
  Heartbeat() = default;
  Heartbeat(const Heartbeat&) = delete;
  Heartbeat& operator=(const Heartbeat&) = delete;
  ~Heartbeat();

  /// Collective. Returns, on rank 0, for how many seconds the supervisor has run.
  std::optional<double> open(const Comm& comm, const Log& log, bool is_wanted = true);
  /// The same on all ranks.
  [[nodiscard]] bool is_on() const { return !folder_.empty(); }

  /// A change of verdict is written before this returns, since the process may end at once.
  template <class Change>
  void update(Change change) {
    if (!is_on()) return;
    std::unique_lock lock(mutex_);
    const auto urgent = [this] {
      return std::tuple(standing_.verdict, standing_.is_open, standing_.first);
    };
    const auto before = urgent();
    std::ignore = attempt([&] { change(standing_); });
    if (urgent() == before) return;
    lock.unlock();
    write();
  }
  /// The service is gone, closed or not.
  void leave();
  /// Whether the supervisor has asked for a stop since the last call.
  [[nodiscard]] bool take_stop_request() { return asks_to_stop_.exchange(false); }
  [[nodiscard]] bool has_stop_request() const { return asks_to_stop_; }

 private:
  void beat();
  void write();

  std::filesystem::path folder_;
  std::filesystem::path file_;  // On rank 0.
  Seconds period_{};
  std::mutex mutex_;  // Of the next two, and never held during I/O.
  Standing standing_;
  bool is_ending_ = false;
  std::mutex file_mutex_;
  std::string written_;
  std::atomic<bool> asks_to_stop_ = false;
  std::condition_variable wake_;
  std::thread thread_;
  std::optional<FinalizeHook> at_finalize_;
};

/// Whether another launch would meet this error again.
bool is_lasting(const Error& error);

}  // namespace belay::detail
