#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "disk/faulty_file_system.hpp"
#include "disk/memory_view.hpp"
#include "node/node_store.hpp"
#include "support/support.hpp"

namespace belay::test {

inline constexpr std::size_t block = detail::block_bytes;

/// In RAM, where slots are mapped.
struct RamDir : TempDir {
  RamDir() : TempDir("/dev/shm") {}
};

/// One rank per node, unless `per_node` says otherwise.
Options node_options(const std::filesystem::path& folder, Redundancy redundancy, int per_node = 1);

/// One launch of the node level, without a service. Calls are collective.
class NodeJob {
 public:
  explicit NodeJob(const Options& options, MPI_Comm handle = MPI_COMM_WORLD,
                   const std::filesystem::path& scratch = {});
  ~NodeJob();

  /// The state at a step: a large partitioned array, a small one, and a replicated one.
  [[nodiscard]] std::shared_ptr<MemoryView> state(int step) const;
  void begin() const;
  void save(const std::shared_ptr<MemoryView>& view) const;
  void save(int step) const { save(state(step)); }
  /// Expects the candidate to hold exactly `view`.
  void expect_holds(const detail::Candidate& candidate, const MemoryView& view) const;
  /// As the service does it. Returns the step, whose bytes it has compared; or -1 if there was
  /// nothing, or -2 if nothing could be recovered.
  int resume();
  void close(bool completed);

  /// Only rank 0 hears them.
  [[nodiscard]] bool has_said(std::string_view words) const;

  /// Of the large array, by rank.
  std::function<std::size_t(int)> bytes_of = [](int rank) { return (4 * block) + (1000 * rank); };
  detail::Comm comm;
  FaultyFileSystem files;
  std::string said;
  std::string why;  ///< Resume skipped what it skipped.
  std::unique_ptr<detail::Store> store;
};

inline constexpr int found_nothing = -1;
inline constexpr int unrecoverable = -2;

/// Collective. The first rank does it while the others wait.
void on_first(const std::function<void()>& work, MPI_Comm comm = MPI_COMM_WORLD);
/// The files under `folder` whose names contain `words`, sorted.
std::vector<std::filesystem::path> files_under(const std::filesystem::path& folder,
                                               std::string_view words = "slot-");
/// The one file under `folder` with this name.
std::filesystem::path file_named(const std::filesystem::path& folder, std::string_view name);
/// A negative offset counts from the end.
void flip_byte(const std::filesystem::path& path, std::int64_t offset);
void lose_node(const std::filesystem::path& folder, int node);

}  // namespace belay::test
