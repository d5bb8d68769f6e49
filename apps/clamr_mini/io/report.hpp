#pragma once

#include <belay/service.hpp>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace clamr {

/// The state in which a run ended.
struct Ending {
  std::int64_t step = 0;
  double time = 0;
  std::uint64_t cells = 0;
  double mass = 0;
  std::string digest{};
  double cfl = 0;
};

struct Report {
  std::optional<Ending> ending{};  ///< Empty if the run failed before it had a state.
  std::vector<belay::Fall> rollbacks{};
  std::optional<belay::SnapshotCopy> restarted_from{};
  std::optional<belay::StopReason> stop_reason{};
  std::optional<belay::JobStatistics> statistics{};
  std::optional<std::string> error{};
};

/// Throws if write_report would fail for lack of a folder or of permission. Changes nothing.
void require_writable_report(const std::filesystem::path& path);
/// As JSON. What is unknown or not finite is null.
void write_report(const std::filesystem::path& path, const Report& report);

}  // namespace clamr
