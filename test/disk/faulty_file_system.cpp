#include "faulty_file_system.hpp"

#include "base/fail.hpp"
#include "io/claim.hpp"

namespace belay::test {

namespace fs = std::filesystem;
using detail::File;
using detail::OpenMode;

class FaultyFileSystem::WatchedFile final : public File {
 public:
  WatchedFile(FaultyFileSystem& owner, Path path, std::unique_ptr<File> real)
      : owner_(owner), path_(std::move(path)), real_(std::move(real)) {}

  std::uint64_t size() override { return enter("size").size(); }
  std::size_t read(std::uint64_t offset, std::span<std::byte> bytes) override {
    owner_.bytes_read_ += bytes.size();
    return enter("read").read(offset, bytes);
  }
  void write(std::uint64_t offset, std::span<const std::byte> bytes) override {
    enter("write").write(offset, bytes);
    if (owner_.scratch_.empty()) return;
    const std::scoped_lock lock(owner_.mutex_);
    UnsyncedData& data = owner_.data_[path_];
    if (!data.file) data.file = owner_.real_->open(path_, OpenMode::write);
    data.ranges.emplace_back(offset, bytes.size());
  }
  void reserve(std::uint64_t offset, std::uint64_t length) override {
    enter("reserve").reserve(offset, length);
  }
  void resize(std::uint64_t length) override { enter("resize").resize(length); }
  void start_writeback(std::uint64_t, std::uint64_t) override {}
  void drop_cache() override { real_->drop_cache(); }
  // What is durable is decided here, so the device need not be waited for.
  void sync() override {
    enter("sync");
    const std::scoped_lock lock(owner_.mutex_);
    owner_.data_.erase(path_);
  }
  void close() override { enter("close").close(); }

 private:
  File& enter(std::string_view operation) {
    owner_.enter(operation, path_);
    return *real_;
  }

  FaultyFileSystem& owner_;
  Path path_;
  std::unique_ptr<File> real_;
};

FaultyFileSystem::FaultyFileSystem(Path scratch) : scratch_(std::move(scratch)) {}
FaultyFileSystem::~FaultyFileSystem() = default;

void FaultyFileSystem::enter(std::string_view operation, const Path& path) {
  const int number = count_++;
  if (before) before(operation, path);
  if (number == kill_at_) fs::create_directory(scratch_ / "killed");
  if (number == fail_at_ || number == kill_at_) struck_ = true;
  if (number == fail_at_ || (!scratch_.empty() && fs::exists(scratch_ / "killed"))) {
    detail::fail(ErrorCode::io_failed, {.path = path}, "an injected fault in {}", operation);
  }
}

void FaultyFileSystem::note_if_new(const Path& path) {
  if (fs::exists(path)) return;
  const std::scoped_lock lock(mutex_);
  names_.push_back({{path.parent_path()}, [path] { fs::remove_all(path); }});
}

void FaultyFileSystem::lose_unsynced(bool names) {
  const std::scoped_lock lock(mutex_);
  for (const auto& [path, data] : data_) {
    for (const auto& [offset, length] : data.ranges) {
      data.file->write(offset, std::vector<std::byte>(length));
    }
  }
  data_.clear();
  for (; names && !names_.empty(); names_.pop_back()) names_.back().undo();
}

std::unique_ptr<File> FaultyFileSystem::open(const Path& path, OpenMode mode) {
  enter("open", path);
  if (mode == OpenMode::create) note_if_new(path);
  return std::make_unique<WatchedFile>(*this, path, real_->open(path, mode));
}

std::unique_ptr<File> FaultyFileSystem::open_through_mpi(const Path& path, OpenMode mode,
                                                         MPI_Comm self,
                                                         const detail::Hints& hints) {
  enter("open_through_mpi", path);
  if (mode == OpenMode::create) note_if_new(path);
  return std::make_unique<WatchedFile>(*this, path,
                                       real_->open_through_mpi(path, mode, self, hints));
}

detail::FileStatus FaultyFileSystem::status(const Path& path) {
  enter("status", path);
  return real_->status(path);
}

std::vector<std::string> FaultyFileSystem::list(const Path& folder) {
  enter("list", folder);
  return real_->list(folder);
}

void FaultyFileSystem::make_folder(const Path& folder) {
  enter("make_folder", folder);
  note_if_new(folder);
  real_->make_folder(folder);
}

void FaultyFileSystem::rename(const Path& from, const Path& to) {
  enter("rename", from);
  const Path replaced = scratch_ / fmt::format("replaced-{}", count_.load());
  if (!scratch_.empty() && fs::is_regular_file(to)) fs::create_hard_link(to, replaced);
  real_->rename(from, to);
  const std::scoped_lock lock(mutex_);
  names_.push_back({{from.parent_path(), to.parent_path()}, [=] {
                      if (fs::exists(to)) fs::rename(to, from);
                      if (fs::exists(replaced)) fs::rename(replaced, to);
                    }});
}

bool FaultyFileSystem::link(const Path& from, const Path& to) {
  enter("link", from);
  note_if_new(to);
  return real_->link(from, to);
}

void FaultyFileSystem::remove(const Path& path) {
  enter("remove", path);
  real_->remove(path);
}

void FaultyFileSystem::sync_folder(const Path& folder) {
  enter("sync_folder", folder);
  const std::scoped_lock lock(mutex_);
  for (UnsyncedName& name : names_) name.folders.erase(folder);
  std::erase_if(names_, [](const UnsyncedName& name) { return name.folders.empty(); });
}

std::map<std::string, fs::path> FaultyFileSystem::links_in(const Path& folder) {
  enter("links_in", folder);
  return real_->links_in(folder);
}

void FaultyFileSystem::make_link(const Path& target, const Path& link) {
  enter("make_link", link);
  real_->make_link(target, link);
}

std::unique_ptr<detail::Claim> FaultyFileSystem::claim(const Path& file,
                                                       const detail::ClaimOptions& options) {
  enter("claim", file);
  return real_->claim(file, options);
}

}  // namespace belay::test
