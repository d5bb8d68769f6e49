#pragma once

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "belay/export.hpp"

namespace belay {

using Seconds = std::chrono::duration<double>;

/// How often a level saves: at every multiple of a number of steps, after a wall-clock time, or
/// when it pays (belay::automatic).
class Interval {
 public:
  struct Automatic {};

  /// 0 means never.
  constexpr Interval(std::int64_t steps = 0) : steps_(steps) {}
  template <class Rep, class Period>
  constexpr Interval(std::chrono::duration<Rep, Period> time)
      : seconds_(std::chrono::duration<double>(time).count()) {}
  constexpr explicit Interval(Automatic /*tag*/) : is_automatic_(true) {}

  [[nodiscard]] constexpr std::int64_t steps() const { return steps_; }
  [[nodiscard]] constexpr double seconds() const { return seconds_; }
  bool operator==(const Interval&) const = default;

 private:
  std::int64_t steps_ = 0;
  double seconds_ = 0;
  bool is_automatic_ = false;
};

inline constexpr Interval never{};
/// Balances the measured cost of saves against the work that failures lose. See TuningOptions.
inline constexpr Interval automatic{Interval::Automatic{}};

/// Applies only while some restart data is on_device.
struct DeviceOptions {
  Interval every = 1;
  /// Snapshots kept. With 0 the GPU holds none, and they go straight to the host.
  int depth = 2;
  /// The most bytes of arrays that one rank's snapshots may hold on the GPU, the one being taken
  /// included. The ring gets shallower to fit, and then snapshots go to the host. 0 sets no limit.
  std::uint64_t budget = 0;
};

/// HDF5 files use shuffle and deflate for both lz4 (level 1) and zstd (level 6).
enum class Compression { none, lz4, zstd };

struct MemoryOptions {
  /// With `never`, the ring holds only what Service::snapshot puts there. If the node and disk
  /// levels then work without `background`, they need no copy of the state either.
  Interval every = 1;
  /// Snapshots kept. One more exists while its successor is being taken.
  int depth = 2;
  /// Without checksums, a rollback cannot notice that a snapshot in memory was damaged.
  bool checksums = true;
  /// Threads that copy, hash and check, the caller's included. They make no MPI call.
  int threads = 1;
  /// The most bytes that one rank's snapshots may take on the host, with the one being taken and
  /// those that a save still holds. The oldest go to make room. 0 sets no limit.
  std::uint64_t budget = 0;
  /// The same as a share of the node's memory, which its ranks split evenly. The smaller holds.
  double budget_share = 0;
  /// Of all snapshots but the newest, in the background, if the budget cannot hold `depth` raw.
  Compression compression = Compression::lz4;
  /// Keep the snapshots of about 1, 2, 4, 8 ... intervals ago, in place of the latest ones.
  bool thinning = false;
};

/// Of each group of `data + parity` nodes, any `parity` may be lost.
struct Redundancy {
  int data = 1;
  int parity = 0;

  bool operator==(const Redundancy&) const = default;
};

inline constexpr Redundancy no_redundancy{1, 0};
inline constexpr Redundancy partner{1, 1};

struct NodeOptions {
  /// The level is on if this or the directory is set.
  Interval every = never;
  /// On storage that is local to each node. If empty, a private folder in /dev/shm.
  std::filesystem::path directory{};
  Redundancy redundancy{};
  /// Committed snapshots kept. One more slot is being written, and retries may need another.
  int keep = 1;
  /// Treats this many ranks in a row as one node. 0 asks MPI.
  int ranks_per_node = 0;
  /// Every this-many-th save to a slot also writes the blocks that have not changed.
  int full_write_every = 16;
  /// Save behind the solver, as far as MPI's thread level allows.
  bool background = true;
  /// The most that a save may use per rank beyond the snapshot and its slots.
  std::uint64_t buffer_bytes = std::uint64_t{32} << 20;
  /// Identifies the run across launches. If empty, disk.directory does, or else the working
  /// directory.
  std::string run_name{};
};

enum class FileFormat {
  mpiio,
  hdf5,
  genericio,  ///< Read wherever a file is named, and written only by convert_checkpoint.
};

/// For DiskOptions::subfiles.
inline constexpr int one_per_node = -1;

struct DiskOptions {
  Interval every = never;
  /// The level is on if this is set. One live job uses a folder at a time.
  std::filesystem::path directory{};
  FileFormat format = FileFormat::mpiio;
  Compression compression = Compression::none;
  /// How many of the newest checkpoints stay. In superseded/, as many of those that this launch
  /// wrote stay. 0 keeps all.
  int keep = 3;
  /// Every this-many-th checkpoint of a run stays for good. 0 keeps none that way.
  int keep_every = 0;
  /// Also store an MD5 of each global array. It is computed in series, at about 0.5 GB/s.
  bool md5 = false;
  /// Split the data of a .belay file over this many files, or one_per_node. 0 writes one file.
  int subfiles = 0;
  /// Write .belay files behind the solver. HDF5 files are always written on the caller's thread.
  bool background = true;
  /// The most that a write may use per rank beyond the snapshot itself.
  std::uint64_t buffer_bytes = std::uint64_t{32} << 20;
  /// How often a read that fails is tried again.
  int read_retries = 3;
  /// If the job died twice while restoring a checkpoint, resume from the one before.
  bool skip_after_crashes = false;
  /// Passed on to MPI-IO, which creates the files. See docs/file_systems.md.
  std::map<std::string, std::string> hints{};
  /// The longest that a launch waits to learn whether the job on another host that has claimed its
  /// folder is dead. It applies to node folders too.
  Seconds claim_timeout{180};
  /// Write each checkpoint over the one that has just been retired, and there only what differs.
  /// For .belay files without compression, and a `keep` above 0.
  bool differential = false;
  /// Every this-many-th write to such a file also writes what has not changed.
  int full_write_every = 16;
};

struct RecoveryOptions {
  /// Attempts from one snapshot before going to an older one. The oldest gets all that are left.
  int attempts_per_snapshot = 3;
  /// Attempts in all to get past one point, before ErrorCode::gave_up.
  int attempts = 12;
};

/// For the levels whose interval is automatic.
struct TuningOptions {
  /// The most that their saves may cost together, as a share of the time spent on steps.
  double max_overhead = 0.1;
  /// The mean time between falls, which the rings guard against. 0 observes it.
  Seconds time_between_falls{0};
  /// The same for killed jobs and lost nodes, which the node and disk levels guard against.
  Seconds time_between_interruptions{0};
};

/// When to save to disk and stop: see Service::stop_reason. Each needs DiskOptions::directory.
struct StopOptions {
  /// Such as SIGTERM and SIGUSR1. Their former handlers come back when the service closes.
  std::vector<int> signals{};
  /// Stop once this file exists. belay never removes it.
  std::filesystem::path file{};
  /// Have stopped this long after the process began. 0 sets no limit.
  Seconds wall_time{0};
  /// Have stopped by the end of the Slurm job, if this is one.
  bool slurm = false;
  /// What the application needs after a stop, which comes that much earlier.
  Seconds margin{0};
};

/// All ranks' saves, falls and recoveries in one file, which opens in Perfetto.
struct TraceOptions {
  /// Tracing is on if this is set. The file is replaced, and so is a link in its place.
  std::filesystem::path file{};
  /// Past this size, saves to the rings are left out.
  std::uint64_t detail_bytes = std::uint64_t{256} << 20;
};

enum class Severity { info, warning };

/// Called on rank 0 only, on the thread that called belay. What it throws is ignored.
using Logger = std::function<void(Severity, std::string_view message)>;

/// The same on all ranks.
struct Options {
  DeviceOptions device{};
  MemoryOptions memory{};
  NodeOptions node{};
  DiskOptions disk{};
  RecoveryOptions recovery{};
  TuningOptions tuning{};
  StopOptions stop{};
  TraceOptions trace{};
  /// The application's own version of its state, stored in checkpoints for it to read.
  std::uint32_t schema_version = 0;
  /// If empty, warnings go to standard error and the rest is dropped.
  Logger logger{};
  /// Let the file that BELAY_CONFIG names, and BELAY_* variables, override the groups above.
  bool read_environment = true;
  /// Report to `belay run`. Turn it off for a service that does a side job, such as an export.
  bool is_the_run = true;
};

}  // namespace belay
