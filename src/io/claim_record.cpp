#include "io/claim_record.hpp"

#include <unistd.h>

#include <array>
#include <chrono>
#include <fstream>
#include <iomanip>
#include <sstream>

#include "base/fail.hpp"
#include "base/process.hpp"

namespace belay::detail {
namespace {

template <class Record, class Visit>
void for_each_line(Record& record, Visit&& visit) {
  visit("host", record.host);
  visit("pid", record.pid);
  visit("job", record.job);
  visit("launch", record.launch);
  visit("boot", record.boot);
  visit("pid_namespace", record.pid_namespace);
  visit("started", record.started);
  visit("device", record.device);
  visit("inode", record.inode);
  visit("folder_inode", record.folder_inode);
  visit("locked", record.is_locked);
  visit("renewed", record.renewed);
}

template <class T>
decltype(auto) as_word(T& value) {
  if constexpr (std::is_same_v<std::remove_const_t<T>, std::string>) {
    return std::quoted(value);
  } else {
    return value;
  }
}

}  // namespace

std::int64_t milliseconds_since_1970() {
  return std::chrono::system_clock::now().time_since_epoch() / std::chrono::milliseconds(1);
}

ClaimRecord ClaimRecord::of_this_process() {
  ClaimRecord record;
  std::array<char, 256> host{};
  ::gethostname(host.data(), host.size() - 1);
  record.host = host.data();
  record.pid = ::getpid();
  for (const char* name : {"SLURM_JOB_ID", "PBS_JOBID", "LSB_JOBID"}) {
    if (const char* job = std::getenv(name)) record.job = std::string_view(job).substr(0, 100);
  }
  std::ifstream("/proc/sys/kernel/random/boot_id") >> record.boot;
  std::error_code ignored;
  record.pid_namespace = std::filesystem::read_symlink("/proc/self/ns/pid", ignored);
  record.started = start_tick_of(record.pid).value_or(0);
  return record;
}

std::optional<ClaimRecord> ClaimRecord::parse(const std::string& text) {
  ClaimRecord record;
  std::istringstream in(text);
  in.imbue(std::locale::classic());
  for_each_line(record, [&](std::string_view key, auto& value) {
    std::string found;
    if (in >> found >> as_word(value); found != key) in.setstate(std::ios::failbit);
  });
  return in && record.pid > 0 && record.renewed >= 0 ? std::optional(record) : std::nullopt;
}

std::string ClaimRecord::text() const {
  std::ostringstream out;
  out.imbue(std::locale::classic());
  out.exceptions(std::ios::badbit);
  for_each_line(*this, [&](std::string_view key, const auto& value) {
    out << key << ' ' << as_word(value) << '\n';
  });
  return out.str();
}

std::string ClaimRecord::owner() const {
  return fmt::format("process {} on {}{}{}", pid, host, job.empty() ? "" : ", of job ", job);
}

}  // namespace belay::detail
