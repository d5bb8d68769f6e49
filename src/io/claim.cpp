#include "io/claim.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include "base/fail.hpp"
#include "base/thread.hpp"
#include "io/claim_watch.hpp"

namespace belay::detail {

Claim::Claim(std::filesystem::path file, const ClaimOptions& options)
    : file_(std::move(file)), record_(ClaimRecord::of_this_process()) {
  record_.launch = options.launch;
  try {
    acquire(file_, options);
    renewer_ = start_thread([this] {
      std::unique_lock lock(mutex_);
      while (!wake_.wait_for(lock, std::chrono::seconds(1), [&] { return is_ending_; })) renew();
    });
  } catch (...) {
    if (descriptor_ && is_held()) ::unlink(file_.c_str());
    throw;
  }
}

Claim::~Claim() {
  {
    const std::scoped_lock lock(mutex_);
    is_ending_ = true;
  }
  wake_.notify_one();
  renewer_.join();
  bool is_in_place = false;
  std::ignore = attempt([&] { is_in_place = is_held(); });
  // If its folder has been moved away, it must not name a live process there.
  std::ignore = is_in_place ? ::unlink(file_.c_str()) : ::ftruncate(descriptor_->get(), 0);
}

// Of several jobs that find one owner dead, only that which claims the name of its successor may
// replace it.
void Claim::acquire(const std::filesystem::path& file, const ClaimOptions& options) {
  constexpr int most_tries = 20;
  for (int tries = 0; tries < most_tries; ++tries) {
    if (create(file, options)) return;
    const auto dead = wait_for_death(file, options);
    if (!dead) continue;
    const std::filesystem::path successor = file.string() + ".next";
    const auto error = attempt([&] { acquire(successor, options); });
    if (error && error->code() != ErrorCode::no_space) throw Error(*error);
    const auto now = ClaimSighting::of(file);
    const bool is_unchanged = now && now->inode == dead->inode && !now->is_renewal_of(*dead);
    if (error) {
      if (is_unchanged) ::unlink(file.c_str());
      continue;
    }
    if (is_unchanged && ::rename(successor.c_str(), file.c_str()) == 0) return;
    const int number = errno;
    ::unlink(successor.c_str());
    if (is_unchanged) fail_with_errno(number, "replace it", file);
  }
  fail(ErrorCode::in_use, {.path = file.parent_path()}, "other jobs keep claiming this folder");
}

bool Claim::create(const std::filesystem::path& file, const ClaimOptions& options) {
  const int number = uninterrupted([&] {
    return ::open(file.c_str(), O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC,
                  options.is_private ? 0600 : 0666);
  });
  if (number < 0 && errno == EEXIST) return false;
  if (number < 0) fail_with_errno(errno, "create it", file);
  descriptor_.emplace(number);
  struct stat facts{};
  ::fstat(number, &facts);
  record_.device = facts.st_dev;
  record_.inode = facts.st_ino;
  // The lock is only further evidence, and keeps out release 0.1, so any failure is ignored.
  record_.is_locked = ::flock(number, LOCK_EX | LOCK_NB) == 0 &&
                      ClaimSighting::of(file).value_or(ClaimSighting{}).is_locked;
  ::stat(file.parent_path().c_str(), &facts);
  record_.folder_inode = facts.st_ino;
  renew();
  return true;
}

void Claim::renew() {
  const int number = descriptor_->get();
  record_.renewed = milliseconds_since_1970();
  bool is_written = false;
  std::ignore = attempt([&] {
    const std::string text = record_.text();
    is_written = ::pwrite(number, text.data(), text.size(), 0) > 0;
  });
  // On a full disk, its time is the only sign of life.
  if (!is_written) ::futimens(number, nullptr);
  ::fdatasync(number);
}

bool Claim::is_held() const {
  refresh_lookups(file_.parent_path());
  const auto named = look_up(file_);
  struct stat held{};
  return named && ::fstat(descriptor_->get(), &held) == 0 && held.st_nlink > 0 &&
         held.st_ino == named->st_ino && held.st_dev == named->st_dev;
}

}  // namespace belay::detail
