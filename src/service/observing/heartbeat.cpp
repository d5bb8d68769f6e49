#include "service/observing/heartbeat.hpp"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <fstream>

#include "base/thread.hpp"
#include "base/work_count.hpp"
#include "comm/message.hpp"
#include "disk/draft.hpp"
#include "io/claim_record.hpp"
#include "io/posix_file.hpp"

namespace belay::detail {
namespace {

using Clock = std::chrono::steady_clock;

std::string text_of(const Standing& now) {
  constexpr std::array verdicts{"none", "completed", "stopped", "gave_up"};
  std::string text;
  const auto add = [&](std::string_view key, const auto& value) {
    text += fmt::format("{}={}{}", key, value, '\0');
  };
  add("verdict", verdicts.at(static_cast<std::size_t>(now.verdict)));
  add("open", int{now.is_open});
  add("in_call", int{now.is_in_call});
  add("heeds_stops", int{now.heeds_stops});
  add("calls", now.calls);
  add("first", now.first);
  add("step", now.step);
  add("stored", now.stored);
  add("stopped_at", now.stopped_at);
  add("disk", now.disk.native());
  add("node", now.node.native());
  add("error", now.error ? now.error->what() : "");
  add("end", now.calls);
  return text;
}

// In place, which costs a shared file system the least. Closing it shows it to other hosts.
void overwrite(const std::filesystem::path& path, std::string_view text) {
  const Descriptor file(path, O_WRONLY | O_CREAT);
  if (::pwrite(file.get(), text.data(), text.size(), 0) != std::ssize(text))
    fail_with_errno(errno, "write it", path);
}

}  // namespace

bool is_lasting(const Error& error) {
  using enum ErrorCode;
  constexpr std::array passing{mpi_failed, device_failed, io_failed, in_use};
  return std::ranges::find(passing, error.code()) == passing.end();
}

std::optional<double> Heartbeat::open(const Comm& comm, const Log& log, bool is_wanted) {
  std::optional<double> age;
  MessageWriter out;
  comm.agree([&] {
    const char* const folder = std::getenv("BELAY_SUPERVISOR");
    if (comm.rank() != 0 || !is_wanted || folder == nullptr || *folder == '\0') return;
    const auto terms = std::filesystem::path(folder) / "terms";
    std::int64_t started = 0;
    double period = 0;
    refresh_lookups(folder);
    if (!(std::ifstream(terms) >> started >> period) || period <= 0) {
      log.warning(
          "belay run cannot see this job, since rank 0 cannot read {}; give it a "
          "--work-dir that all nodes share",
          terms.native());
      return;
    }
    age = std::max(static_cast<double>(milliseconds_since_1970() - started) / 1000, 0.0);
    file_ = terms.parent_path() / fmt::format("standing-{}-{:x}", milliseconds_since_1970(),
                                              std::uint64_t(draw_file_id()));
    out.put_text(folder).put(period);
  });
  MessageReader in(comm.broadcast(out.bytes(), 0));
  if (in.done()) return std::nullopt;
  comm.agree([&] {
    folder_ = in.get_text();
    period_ = Seconds(in.get<double>());
    write();
    thread_ = start_thread([this] { beat(); });
    at_finalize_.emplace([this] { leave(); });
  });
  return age;
}

Heartbeat::~Heartbeat() { leave(); }

void Heartbeat::leave() {
  update([&](Standing& now) {
    is_ending_ = true;
    if (!std::exchange(now.is_open, false) || now.verdict != Standing::Verdict::none) return;
    if (now.error && is_lasting(*now.error)) now.verdict = Standing::Verdict::gave_up;
  });
  wake_.notify_all();
  if (thread_.joinable()) thread_.join();
}

void Heartbeat::write() {
  if (file_.empty()) return;
  const std::scoped_lock writing(file_mutex_);
  // The next beat tries again.
  std::ignore = attempt([&] {
    std::unique_lock lock(mutex_);
    std::string text = text_of(standing_);
    lock.unlock();
    if (text == written_) return;
    overwrite(file_, text);
    written_ = std::move(text);
  });
}

void Heartbeat::beat() {
  const auto began = Clock::now();
  auto next_look_at_work = began + period_;
  std::int64_t calls = 0;
  std::uint64_t work = work_count;
  for (std::unique_lock lock(mutex_); !is_ending_; lock.lock()) {
    // Rank 0 is quicker at first, so that even a short launch is accounted for.
    const Seconds quick =
        std::clamp<Seconds>((Clock::now() - began) / 20, Seconds(0.01), Seconds(1));
    wake_.wait_for(lock, file_.empty() ? period_ : std::min(quick, period_));
    const std::int64_t calls_now = standing_.calls;
    lock.unlock();
    write();
    std::ignore = attempt([&] {
      if (!file_.empty() && look_up(folder_ / "stop")) asks_to_stop_ = true;
      if (Clock::now() < next_look_at_work) return;
      next_look_at_work = Clock::now() + period_;
      // Other ranks speak only while a save or a restore holds the job up.
      const bool is_held_up = std::exchange(calls, calls_now) == calls_now;
      const std::uint64_t before = std::exchange(work, work_count);
      if (is_held_up && work != before)
        overwrite(folder_ / "work", std::to_string(milliseconds_since_1970()));
    });
  }
}

}  // namespace belay::detail
