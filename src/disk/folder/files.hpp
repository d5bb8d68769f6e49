#pragma once

#include "belay/inspect.hpp"
#include "io/file_system.hpp"

// Moving and removing a checkpoint's files. People branch runs with links, so none of this changes
// anything through a link, or leaves one that leads nowhere.

namespace belay::detail {

void make_folders(const std::filesystem::path& folder, FileSystem& files);

/// Removes an unfinished file, after its subfiles.
void remove_partial(const std::filesystem::path& partial, FileSystem& files);
void remove_subfiles(const std::filesystem::path& subfile_folder, FileSystem& files);
/// `subfile_folder` is empty if it owns none. A kill half-way leaves an unfinished file.
void remove_checkpoint(const std::filesystem::path& file,
                       const std::filesystem::path& subfile_folder, FileSystem& files);

/// The first half of that. Returns the name of the unfinished file.
std::filesystem::path retire_checkpoint(const std::filesystem::path& file,
                                        const std::filesystem::path& subfile_folder,
                                        FileSystem& files);

/// The links of one folder.
class Links {
 public:
  Links(std::filesystem::path folder, FileSystem& files);

  /// Whether removing this checkpoint would break a link to it.
  [[nodiscard]] bool need(const std::filesystem::path& file,
                          const std::filesystem::path& subfile_folder) const;
  /// Moves a name of the folder to a folder inside it, and mends the links that this would break.
  /// With `keeps_name`, the old name may stay, so that it never stands empty until it is replaced.
  void move_down(const std::filesystem::path& from, const std::filesystem::path& to,
                 bool keeps_name = false);

 private:
  [[nodiscard]] bool leads_to(const std::filesystem::path& target,
                              const std::filesystem::path& file) const;

  std::filesystem::path folder_;
  FileSystem& files_;
  std::map<std::string, std::filesystem::path> targets_;
};

}  // namespace belay::detail
