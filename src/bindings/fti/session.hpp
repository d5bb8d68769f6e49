#pragma once

#include <optional>

#include "catalog.hpp"
#include "config.hpp"
#include "levels.hpp"
#include "single_file.hpp"
#include "staging.hpp"
#include "timetable.hpp"
#include "topology.hpp"

namespace belay::fti {

/// One run on the application's ranks, from FTI_Init to FTI_Finalize.
class Session {
 public:
  /// Collective. `topology` must outlive it.
  Session(const Topology& topology, Config config);

  [[nodiscard]] Catalog& catalog() { return catalog_; }
  [[nodiscard]] int status() const { return status_; }
  /// A restart has found nothing, and nothing has been saved since.
  [[nodiscard]] bool is_unrecovered() const {
    return config_.failure != 0 && !levels_.saved() && !single_file_;
  }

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
  /// On rank 0.
  void tell(int severity, const std::string& message) const;
  void require_increments() const;
  void add_increment(int id);
  void recover();
  void recover(int id);
  void recover_extents(int dataset);
  [[nodiscard]] std::uint64_t stored_bytes(int id) const;
  void* reallocate(int id, void* data);
  int id_for_new_name();
  bool flip_bit(int id);
  Staging& staging();
  [[nodiscard]] std::filesystem::path stage_folder() const;

 private:
  void record_failure(int failure);
  void take_up_single_file();
  /// Commits the open checkpoint, which was asked for as `level`.
  void commit(int level, bool is_incremental, const std::function<void()>& check);
  void add_single_file(bool is_incremental);
  [[nodiscard]] std::vector<int> ids_to_recover() const;
  [[nodiscard]] std::span<std::byte> room_for(int id) const;

  void clean_folders(bool keeps_checkpoint) const;

  const Topology& topology_;
  MPI_Comm comm_;
  Config config_;
  Catalog catalog_;
  Levels levels_;
  Timetable timetable_{config_};
  std::optional<Staging> staging_;
  std::optional<SingleFile> single_file_;  // What failure = 3 has found, until the next checkpoint.
  std::filesystem::path last_single_file_;  // That this launch has written.
  int incremental_level_ = 0;
  int status_ = 0;
  bool is_restarting_ = false;  // The same on all ranks, unlike the status.
  int next_timed_id_ = 1;
  int next_named_id_ = 0;
  bool skips_increments_ = false;
  int flips_ = 0;
  double last_flip_ = MPI_Wtime();
};

}  // namespace belay::fti
