#pragma once

#include <optional>

#include "belay/low_level.hpp"
#include "belay/service.hpp"
#include "config.hpp"
#include "packer.hpp"

namespace belay::fti {

inline constexpr int disk_level = 4;

/// From 1 to 4, for any FTIT_level.
inline int plain_level(int level) {
  return level == FTI_L4_H5_SINGLE ? disk_level : ((level - 1) % disk_level) + 1;
}

/// FTI's four levels on one Service: a node store for each of the first three, and the disk. Its
/// steps count the checkpoints of all four.
///
/// The newest checkpoint also stays in the service's ring, so that recovering is local.
/// Calls are collective unless they say otherwise.
class Levels {
 public:
  struct Saved {
    int level = 0;
    int id = 0;  ///< The application's.
    bool wants_single_file = false;
    std::uint64_t snapshot = 0;
    Index index{};
  };

  /// `config` must outlive it.
  Levels(MPI_Comm comm, const Config& config);

  /// Takes up the newest checkpoint that survives on the levels asked for, if there is one.
  void resume(bool only_from_disk);

  /// Only an incremental checkpoint takes each variable at the moment at which it is added.
  void begin(int id, int level, bool is_incremental, const Catalog& catalog);
  /// Local.
  void add(int id, const Variable& variable);
  /// Saves nothing unless every variable was added on every rank. `check` is local.
  void commit(const Catalog& catalog, const std::function<void()>& check);
  /// Local.
  [[nodiscard]] bool is_open() const { return open_.has_value(); }

  /// Local.
  [[nodiscard]] const std::optional<Saved>& saved() const { return saved_; }
  /// Local.
  void read(int id, std::span<std::byte> destination);
  /// Local.
  bool report_progress() { return belay::report_progress(service_); }
  /// Local.
  void hold_stop(bool holds) { belay::hold_stop(service_, holds); }

  /// Puts the last checkpoint on the disk level, unless it is there.
  void move_to_disk();
  void close(bool keeps_node_copies);

  /// Local.
  static std::filesystem::path disk_folder(const Config& config);

 private:
  struct Open {
    int level;
    int id;
    bool is_incremental;
    bool wants_single_file;
  };

  SnapshotRequest next_request(int id, int level);
  void discard();
  void go_back_to_saved();

  MPI_Comm comm_;
  const Config& config_;
  Registry state_;
  Packer packer_{state_};
  Service service_;
  std::optional<Open> open_;
  std::optional<Saved> saved_;
  bool has_ever_failed_ = false;
};

}  // namespace belay::fti
