#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "base/log.hpp"
#include "belay/snapshot_info.hpp"
#include "service/observing/trace_file.hpp"

namespace belay::detail {

struct TraceDetails {
  std::optional<Level> level{};  ///< Ends the event's name.
  std::int64_t step = 0;
  std::optional<std::uint64_t> bytes{};
  std::string_view note{};     ///< Any text.
  bool in_background = false;  ///< On the level's own track.
};

/// This rank's events since the last flush. It does nothing unless it has been opened with a file.
/// After that nothing throws, since a trace is not worth a run.
class Trace {
 public:
  /// Collective.
  void open(const Comm& comm, const TraceOptions& options, FileSystem& files, const Log& log);
  /// All ranks should call this together, right after a collective.
  void set_origin(double now) { origin_ = first_unflushed_ = now; }

  // Local. Spans of one track must nest.
  void span(std::string_view name, double since, double until, const TraceDetails& details) {
    if (file_) record(name, since, until, details);
  }
  void mark(std::string_view name, double at, const TraceDetails& details) {
    if (file_) record(name, at, std::nullopt, details);
  }
  /// Whether events that may come at every step are still wanted.
  [[nodiscard]] bool wants_detail() const { return file_ && file_->bytes() <= detail_bytes_; }
  /// Whether this rank holds many events, or old ones.
  [[nodiscard]] bool is_due(double now) const;

  /// Collective.
  void flush();

 private:
  void record(std::string_view name, double since, std::optional<double> until,
              const TraceDetails& details);

  std::optional<TraceFile> file_;
  const Log* log_ = nullptr;
  std::uint64_t detail_bytes_ = 0;
  int process_ = 0;
  double origin_ = 0;
  double first_unflushed_ = 0;
  std::string events_;
};

}  // namespace belay::detail
