#include "service/observing/trace.hpp"

#include <algorithm>
#include <cmath>

#include "base/text.hpp"

namespace belay::detail {
namespace {

constexpr std::size_t flush_bytes = 256 << 10;
constexpr double flush_seconds = 60;  // The most that a killed job loses.
constexpr std::size_t longest_note = 2048;

// Viewers take thread ids to be unique across processes, and 0 to be the idle task.
int track_of(int process, std::optional<Level> background) {
  return (process * 4) + (background ? static_cast<int>(*background) : 0);
}

std::string name_event(std::string_view kind, int process, int track, const std::string& name) {
  return fmt::format(
      ",\n"
      R"({{"ph":"M","name":"{}_name","pid":{},"tid":{},"args":{{"name":"{}"}}}})",
      kind, process, track, name);
}

// Whole numbers, so that rounding cannot make two spans overlap.
std::int64_t nanoseconds_of(double seconds) { return std::llround(1e9 * std::max(seconds, 0.0)); }

std::string as_microseconds(std::int64_t nanoseconds) {
  return fmt::format("{}.{:03}", nanoseconds / 1000, nanoseconds % 1000);
}

}  // namespace

void Trace::open(const Comm& comm, const TraceOptions& options, FileSystem& files, const Log& log) {
  if (options.file.empty()) return;
  log_ = &log;
  detail_bytes_ = options.detail_bytes;
  process_ = comm.rank() + 1;
  const int caller = track_of(process_, std::nullopt);
  events_ = name_event("process", process_, caller, fmt::format("rank {}", comm.rank())) +
            name_event("thread", process_, caller, "solver");
  for (const Level level : {Level::memory, Level::node, Level::disk}) {
    events_ += name_event("thread", process_, track_of(process_, level),
                          fmt::format("{}, in the background", to_string(level)));
  }
  // Writing now shows at once whether all ranks can reach the file.
  TraceFile file(comm, options.file, files);
  file.append(events_);
  events_.clear();
  file_ = std::move(file);
}

void Trace::record(std::string_view name, double since, std::optional<double> until,
                   const TraceDetails& details) {
  if (events_.empty()) first_unflushed_ = until.value_or(since);
  std::ignore = attempt([&] {
    const std::int64_t begin = nanoseconds_of(since - origin_);
    const std::string phase =
        until ? R"("X","dur":)" + as_microseconds(nanoseconds_of(*until - origin_) - begin)
              : R"("i","s":"t")";
    std::string arguments = fmt::format(R"("step":{})", details.step);
    if (details.bytes) arguments += fmt::format(R"(,"bytes":{})", *details.bytes);
    if (!details.note.empty()) {
      arguments += R"(,"note":)" + json_string(details.note.substr(0, longest_note));
    }
    events_ += fmt::format(
        ",\n"
        R"({{"name":"{}{}{}","ph":{},"ts":{},"pid":{},"tid":{},"args":{{{}}}}})",
        name, details.level ? " " : "", details.level ? to_string(*details.level) : "", phase,
        as_microseconds(begin), process_,
        track_of(process_, details.in_background ? details.level : std::nullopt), arguments);
  });
}

bool Trace::is_due(double now) const {
  return events_.size() >= flush_bytes ||
         (!events_.empty() && now - first_unflushed_ >= flush_seconds);
}

void Trace::flush() {
  if (!file_) return;
  const bool had_detail = wants_detail();
  const auto error = file_->comm().attempt([&] { file_->append(events_); });
  events_.clear();
  if (error) {
    file_.reset();
    log_->warning("the trace ends here, and the run goes on: {}", error->what());
  } else if (had_detail && !wants_detail()) {
    log_->warning("the trace has passed trace.detail_bytes, and now leaves out saves to the rings");
  }
}

}  // namespace belay::detail
