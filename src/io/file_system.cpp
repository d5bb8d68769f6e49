#include "io/file_system.hpp"

#include <dirent.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdio>

#include "base/fail.hpp"
#include "io/claim.hpp"
#include "io/mpi_file.hpp"
#include "io/posix_file.hpp"

namespace belay::detail {
namespace {

using Path = std::filesystem::path;

// Not a directory_iterator, with which libstdc++ ends the process when memory runs out.
template <class Visit>
void for_each_entry(const Path& folder, Visit&& visit) {
  const std::unique_ptr<DIR, decltype([](DIR* open) { ::closedir(open); })> stream(
      ::opendir(folder.c_str()));
  while (stream) {
    errno = 0;
    const dirent* entry = ::readdir(stream.get());  // NOLINT(concurrency-mt-unsafe): own stream.
    if (entry == nullptr) break;
    const std::string name = static_cast<const char*>(entry->d_name);
    if (name != "." && name != "..") visit(name, entry->d_type);
  }
  if (errno != 0) fail_with_errno(errno, "list it", folder);
}

class PosixFileSystem final : public FileSystem {
 public:
  std::unique_ptr<File> open(const Path& path, OpenMode mode) override {
    return std::make_unique<PosixFile>(path, mode);
  }

  std::unique_ptr<File> open_through_mpi(const Path& path, OpenMode mode, MPI_Comm self,
                                         const Hints& hints) override {
    return open_mpi_file(path, mode, self, hints);
  }

  FileStatus status(const Path& path) override {
    using Kind = FileStatus::Kind;
    auto facts = look_up(path);
    const bool is_link = facts && S_ISLNK(facts->st_mode);
    if (is_link) facts = look_up(path, true);
    if (!facts) return {.is_link = is_link};
    if (S_ISREG(facts->st_mode)) {
      return {Kind::file, static_cast<std::uint64_t>(facts->st_size), is_link, facts->st_nlink};
    }
    return {S_ISDIR(facts->st_mode) ? Kind::folder : Kind::other, 0, is_link};
  }

  std::vector<std::string> list(const Path& folder) override {
    std::vector<std::string> names;
    for_each_entry(folder, [&](const std::string& name, int /*type*/) { names.push_back(name); });
    std::ranges::sort(names);
    return names;
  }

  void make_folder(const Path& folder) override {
    if (::mkdir(folder.c_str(), 0777) == 0) return;
    const int number = errno;
    if (number == EEXIST && status(folder).kind == FileStatus::Kind::folder) return;
    fail_with_errno(number, "make this folder", folder);
  }

  void rename(const Path& from, const Path& to) override {
    if (std::rename(from.c_str(), to.c_str()) == 0) return;
    const int number = errno;
    fail_with_errno(number, "rename it to " + to.string(), from);
  }

  bool link(const Path& from, const Path& to) override {
    return ::link(from.c_str(), to.c_str()) == 0;
  }

  std::map<std::string, Path> links_in(const Path& folder) override {
    std::map<std::string, Path> links;
    for_each_entry(folder, [&](const std::string& name, int type) {
      if (type != DT_LNK && type != DT_UNKNOWN) return;
      std::error_code no_link;
      Path target = read_symlink(folder / name, no_link);
      if (!no_link) links[name] = std::move(target);
    });
    return links;
  }

  void make_link(const Path& target, const Path& link) override {
    if (::symlink(target.c_str(), link.c_str()) != 0)
      fail_with_errno(errno, "make this link", link);
  }

  void remove(const Path& path) override {
    if (std::remove(path.c_str()) != 0 && errno != ENOENT) {
      fail_with_errno(errno, "remove it", path);
    }
  }

  void sync_folder(const Path& folder) override {
    const Descriptor descriptor(folder, O_RDONLY | O_DIRECTORY);
    // EINVAL: this file system does not sync folders.
    if (uninterrupted([&] { return ::fsync(descriptor.get()); }) != 0 && errno != EINVAL) {
      fail_with_errno(errno, "sync it", folder);
    }
  }

  std::unique_ptr<Claim> claim(const Path& file, const ClaimOptions& options) override {
    return std::make_unique<Claim>(file, options);
  }
};

}  // namespace

std::unique_ptr<FileSystem> make_posix_file_system() { return std::make_unique<PosixFileSystem>(); }

}  // namespace belay::detail
