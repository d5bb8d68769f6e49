#pragma once

#include <set>

#include "service/recovery/recovery.hpp"

namespace belay::detail {

/// How the application wants a stored copy restored.
struct RestartRequest {
  const Restorer& restorer;
  bool is_own_restorer;  ///< It may do more than restore.
  /// A file or a folder. If null, the service's own levels.
  const std::filesystem::path* path = nullptr;
};

/// One resume or restart: finds the newest good copy, lets the application restore it, and hands
/// it to Recovery.
class Restart {
 public:
  Restart(Job& job, Levels& levels, Saver& saver, Examiner& examiner, Recovery& recovery,
          Pacer& pacer, const RestartRequest& request)
      : job_(job),
        levels_(levels),
        saver_(saver),
        examiner_(examiner),
        recovery_(recovery),
        pacer_(pacer),
        request_(request) {}

  /// Collective, and part of a section. Nothing if there never was a copy.
  std::optional<SnapshotCopy> run();

 private:
  [[nodiscard]] Search begin_search();
  [[nodiscard]] bool skips_after_crashes(const Candidate& candidate, bool has_older) const;
  /// Returns why an older copy should be tried instead.
  [[nodiscard]] std::optional<Error> try_source(const Source& source, bool is_named);
  [[nodiscard]] std::optional<Error> restore(const Source& source, Checkpoint& checkpoint);
  void note_stale_names(const OpenCheckpoint& checkpoint);
  void require_stale_names_replaced(const OpenCheckpoint& checkpoint) const;
  void repair_other_node_stores(const Source& source, const SnapshotInfo& head);
  void take_up(const Source& source, const OpenCheckpoint& checkpoint, Verdict verdict);
  void warn_of_missing_checkpoints(const Source& source) const;

  Job& job_;
  Levels& levels_;
  Saver& saver_;
  Examiner& examiner_;
  Recovery& recovery_;
  Pacer& pacer_;
  const RestartRequest& request_;
  std::set<std::string> stale_names_;  // They hold values of a newer copy that was turned down.
  SnapshotCopy restored_;
};

}  // namespace belay::detail
