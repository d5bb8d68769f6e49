#include "io/claim_watch.hpp"

#include <fcntl.h>
#include <sys/file.h>
#include <unistd.h>

#include <algorithm>

#include "base/fail.hpp"
#include "base/process.hpp"
#include "base/work_count.hpp"

namespace belay::detail {
namespace {

using Path = std::filesystem::path;

// The ranks of a killed job may outlive its mpiexec by a moment.
constexpr Seconds time_to_die(0.5);
// Three renewals. It is always watched for this long, since the clocks of two hosts may differ.
constexpr Seconds least_silence(3);
// The rest of the time-out is for a dead node's lock, which lasts for up to 150 s.
constexpr double silences_in_timeout = 6;

enum class Owner { dead, live, unknown };

Owner owner_of(const ClaimSighting& claim) {
  if (claim.is_link) return Owner::dead;
  if (!claim.record) return claim.is_locked ? Owner::live : Owner::unknown;
  const ClaimRecord& owner = *claim.record;
  const ClaimRecord self = ClaimRecord::of_this_process();
  if (owner.host != self.host || owner.boot != self.boot) return Owner::unknown;
  if (owner.inode != claim.inode) return Owner::dead;  // It is a copy.
  if (owner.pid_namespace == self.pid_namespace) {
    const auto started = start_tick_of(owner.pid);
    return started == owner.started || started == 0 ? Owner::live : Owner::dead;
  }
  if (!owner.is_locked || owner.device != claim.device) return Owner::unknown;
  return claim.is_locked ? Owner::live : Owner::dead;
}

Seconds age_of(const ClaimRecord& record) {
  return std::chrono::milliseconds(milliseconds_since_1970() - record.renewed);
}

// How much more silence proves its owner dead.
Seconds silence_needed(const ClaimSighting& claim, const Path& file, Seconds timeout) {
  if (!claim.record) return is_in_memory(file) ? time_to_die : least_silence;
  const Seconds age = std::max(age_of(*claim.record), Seconds(0));
  return std::max((timeout / silences_in_timeout) - age, least_silence);
}

[[noreturn]] void refuse(const Path& file, const ClaimSighting& claim, std::string_view advice) {
  fail(ErrorCode::in_use, {.path = file.parent_path()},
       "another live job is using this folder{}; {}",
       claim.record ? fmt::format(" ({})", claim.record->owner()) : "", advice);
}

}  // namespace

std::optional<ClaimSighting> ClaimSighting::of(const Path& file) {
  refresh_lookups(file.parent_path());
  const auto named = look_up(file);
  if (!named) return std::nullopt;
  ClaimSighting claim{.inode = named->st_ino, .is_link = !S_ISREG(named->st_mode)};
  if (claim.is_link) return claim;
  std::optional<Descriptor> descriptor;
  if (const auto error = attempt([&] { descriptor.emplace(file, O_RDONLY | O_NOFOLLOW); })) {
    if (!look_up(file)) return std::nullopt;
    throw Error(*error);
  }
  const int number = descriptor->get();
  ::posix_fadvise(number, 0, 0, POSIX_FADV_DONTNEED);
  std::string text(4096, '\0');
  text.resize(std::max<ssize_t>(::pread(number, text.data(), text.size(), 0), 0));
  struct stat facts = *named;
  struct stat folder{};
  ::fstat(number, &facts);
  ::stat(file.parent_path().c_str(), &folder);
  claim.record = ClaimRecord::parse(text);
  claim.device = facts.st_dev;
  claim.inode = facts.st_ino;
  claim.modified = (facts.st_mtim.tv_sec * std::int64_t{1'000'000'000}) + facts.st_mtim.tv_nsec;
  claim.is_link = facts.st_nlink > 1 && claim.record && claim.record->folder_inode != folder.st_ino;
  claim.is_locked = ::flock(number, LOCK_SH | LOCK_NB) != 0 && errno == EWOULDBLOCK;
  return claim;
}

bool ClaimSighting::is_renewal_of(const ClaimSighting& before) const {
  if (record && before.record) return record->renewed != before.record->renewed;
  return modified != before.modified;
}

std::optional<ClaimSighting> wait_for_death(const Path& file, const ClaimOptions& options) {
  constexpr std::string_view give_each_its_own = "give each job its own";
  const auto first = ClaimSighting::of(file);
  if (!first) return std::nullopt;
  const auto since = std::chrono::steady_clock::now();
  const Seconds silence = silence_needed(*first, file, options.timeout);
  bool has_told = !options.on_wait;
  for (auto claim = first; claim && claim->inode == first->inode; claim = ClaimSighting::of(file)) {
    const Seconds waited = std::chrono::steady_clock::now() - since;
    const Owner owner = owner_of(*claim);
    if (owner == Owner::dead) return claim;
    const bool is_own_launch =
        claim->record && !options.launch.empty() && claim->record->launch == options.launch;
    if (is_own_launch ||
        (owner == Owner::live ? waited > time_to_die : claim->is_renewal_of(*first))) {
      refuse(file, *claim, give_each_its_own);
    }
    if (owner == Owner::unknown) {
      const Seconds patience = claim->is_locked ? std::max(options.timeout, silence) : silence;
      if (waited > patience && !claim->is_locked) return claim;
      if (waited > patience) {
        refuse(file, *claim,
               "it is silent but holds its lock, so it may be suspended. If its node is dead, "
               "raise disk.claim_timeout");
      }
      if (waited > least_silence && claim->record && !std::exchange(has_told, true)) {
        options.on_wait(
            fmt::format("{} is claimed by {}; waiting up to {:.0f} s to see if it is dead",
                        file.parent_path().string(), claim->record->owner(), patience.count()));
      }
    }
    count_work();  // This wait is bounded.
    std::this_thread::sleep_for(std::chrono::milliseconds(waited < time_to_die ? 20 : 200));
  }
  return std::nullopt;
}

bool is_claimed(const Path& file) {
  bool is_live = false;
  std::ignore = attempt([&] {
    const auto claim = ClaimSighting::of(file);
    if (!claim) return;
    const Owner owner = owner_of(*claim);
    const bool is_recent =
        claim->record && age_of(*claim->record) < DiskOptions{}.claim_timeout / silences_in_timeout;
    is_live = owner == Owner::live || (owner == Owner::unknown && (claim->is_locked || is_recent));
  });
  return is_live;
}

}  // namespace belay::detail
