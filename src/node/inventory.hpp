#pragma once

#include <functional>
#include <span>
#include <vector>

#include "node/node_folders.hpp"
#include "node/part_reader.hpp"

namespace belay::detail {

/// What lies in a run's folders. A rank knows only the files that it looks after, and all know the
/// committed copies. Calls are collective unless they say otherwise.
class Inventory {
 public:
  Inventory(const Comm& comm, const NodeFolders& folders, FileSystem& files)
      : comm_(comm), folders_(folders), files_(files) {}

  /// Reads the headers. Returns the copies of which any part is committed, newest first.
  std::vector<SlotCopy> scan();
  /// Local. As of the last scan.
  [[nodiscard]] const std::vector<FoundPart>& parts() const { return parts_; }
  /// Why a file cannot be read, if it is in none of the slots of `known` or is too new.
  [[nodiscard]] std::optional<Error> stray_problem(std::span<const SlotCopy> known) const;

  /// Local. Forgets the parts that are not of `staying`, and returns their paths.
  std::vector<std::filesystem::path> take_all_but(std::span<const SlotCopy> staying);
  /// After a scan, which found `all`. Durably gets rid of all but `staying`, such that a kill never
  /// leaves a copy that looks committed and has lost parts. Files for which `is_reused` holds
  /// are blanked instead of removed.
  void discard(std::span<const SlotCopy> all, std::span<const SlotCopy> staying,
               const std::function<bool(const std::filesystem::path&)>& is_reused);

  /// The launches that died while restoring this snapshot.
  [[nodiscard]] int crashed_restores(const SlotCopy& copy) const;
  void mark_restoring(const SlotCopy& copy, int crashes);
  /// Without a copy, all marks.
  void unmark_restoring(const SlotCopy* copy);

 private:
  void read_headers();
  [[nodiscard]] std::vector<std::string> names_in(const std::filesystem::path& folder) const;
  void set_state(const FoundPart& part, PartState state);

  Comm comm_;
  const NodeFolders& folders_;
  FileSystem& files_;
  std::vector<FoundPart> parts_;
};

/// Collective. Those of which any process has found a committed part, newest first.
std::vector<SlotCopy> committed_copies(const Comm& comm, std::span<const FoundPart> parts);
bool is_among(std::span<const SlotCopy> copies, const SlotCopy& copy);

}  // namespace belay::detail
