#pragma once

#include <optional>

#include "catalog.hpp"
#include "config.hpp"
#include "levels.hpp"
#include "staging.hpp"
#include "timetable.hpp"

namespace belay::fti {

/// One run on the application's ranks, from FTI_Init to FTI_Finalize.
class Session {
 public:
  /// Collective.
  Session(MPI_Comm comm, Config config);

  [[nodiscard]] Catalog& catalog() { return catalog_; }
  [[nodiscard]] int status() const { return status_; }
  /// A restart has found nothing, and nothing has been saved since.
  [[nodiscard]] bool is_unrecovered() const { return config_.failure != 0 && !levels_.saved(); }

  // Collective.
  void checkpoint(int id, int level);
  /// Returns whether one was due.
  bool checkpoint_if_due();
  void begin_increments(int id, int level, bool activate);
  void commit_increments();
  /// Sends nothing once it has said no.
  bool has_any_rank_to_recover();
  /// On the ranks that have not recovered yet.
  void recover_together();
  void finish();

  // Local.
  void require_increments() const;
  void add_increment(int id);
  void recover();
  void recover(int id);
  [[nodiscard]] std::uint64_t stored_bytes(int id) const;
  void* reallocate(int id, void* data);
  int id_for_new_name();
  bool flip_bit(int id);
  Staging& staging();
  [[nodiscard]] std::filesystem::path stage_folder() const;

 private:
  void tell(int severity, const std::string& message) const;
  void record_failure(int failure);
  void note_commit();
  [[nodiscard]] std::span<std::byte> room_for(int id) const;
  void require_room_for_all() const;
  void clean_folders(bool keeps_checkpoint) const;

  MPI_Comm comm_;
  Config config_;
  Catalog catalog_;
  Levels levels_;
  Timetable timetable_{config_};
  std::optional<Staging> staging_;
  int status_ = 0;
  bool is_restarting_ = false;  // The same on all ranks, unlike the status.
  int next_timed_id_ = 1;
  int next_named_id_ = 0;
  bool skips_increments_ = false;
  int flips_ = 0;
  double last_flip_ = MPI_Wtime();
};

}  // namespace belay::fti
