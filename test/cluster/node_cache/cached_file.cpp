#include "cached_file.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <thread>

#include "settings.hpp"

namespace belay::node_cache {
namespace {

constexpr std::size_t most_read_ahead = std::size_t{16} << 20;

}  // namespace

CachedFile::~CachedFile() {
  for (const int descriptor : {reader_, writer_, stand_in_}) {
    if (descriptor >= 0) REAL(close)(descriptor);
  }
}

bool CachedFile::attach(int descriptor, bool writes) {
  if (reader_ < 0) reader_ = REAL(open)(path_of(descriptor).c_str(), O_RDONLY | O_CLOEXEC);
  if (writes && writer_ < 0)
    writer_ = REAL(open)(path_of(descriptor).c_str(), O_WRONLY | O_CLOEXEC);
  if (reader_ < 0 || (writes && writer_ < 0)) return false;
  invalidate();
  const std::size_t page_bytes = settings().page_bytes;
  for (std::size_t index = 0; writes && index * page_bytes < most_read_ahead; ++index) {
    if (page(index).bytes.size() < page_bytes) break;
  }
  return true;
}

CachedFile::Page& CachedFile::page(std::size_t index) {
  Page& found = pages_[index];
  const std::size_t page_bytes = settings().page_bytes;
  const std::size_t held = found.bytes.size();
  const std::size_t from = (index * page_bytes) + held;
  struct stat facts{};
  if (held == page_bytes || REAL(fstat)(reader_, &facts) != 0) return found;
  if (std::cmp_less_equal(facts.st_size, from)) return found;
  found.bytes.resize(std::min(page_bytes, held + (facts.st_size - from)));
  const ssize_t count = REAL(pread)(reader_, &found.bytes[held], found.bytes.size() - held, from);
  found.bytes.resize(held + std::max<ssize_t>(count, 0));
  return found;
}

ssize_t CachedFile::read(std::span<char> bytes, off_t offset) {
  const std::size_t page_bytes = settings().page_bytes;
  std::size_t done = 0;
  while (done < bytes.size()) {
    const std::size_t index = (offset + done) / page_bytes;
    const std::size_t within = (offset + done) % page_bytes;
    std::vector<char>& held = page(index).bytes;
    // Before a page that the server does not have yet, the file has a hole and not its end.
    const auto is_dirty_page = [](const auto& entry) { return entry.second.dirty; };
    if (held.size() < page_bytes &&
        std::any_of(pages_.upper_bound(index), pages_.end(), is_dirty_page)) {
      held.resize(page_bytes);
    }
    if (within >= held.size()) break;
    const std::size_t count = std::min(held.size() - within, bytes.size() - done);
    std::copy_n(&held[within], count, &bytes[done]);
    done += count;
  }
  return static_cast<ssize_t>(done);
}

ssize_t CachedFile::write(std::span<const char> bytes, off_t offset) {
  const std::size_t page_bytes = settings().page_bytes;
  for (std::size_t done = 0; done < bytes.size();) {
    const std::size_t within = (offset + done) % page_bytes;
    const std::size_t count = std::min(page_bytes - within, bytes.size() - done);
    Page& target = page((offset + done) / page_bytes);
    target.bytes.resize(std::max(target.bytes.size(), within + count));
    std::copy_n(&bytes[done], count, &target.bytes[within]);
    target.dirty = true;
    done += count;
  }
  return std::ssize(bytes);
}

bool CachedFile::is_dirty() const {
  return std::ranges::any_of(pages_, [](const auto& entry) { return entry.second.dirty; });
}

int CachedFile::write_back() {
  if (!is_dirty()) return 0;
  std::this_thread::sleep_for(std::chrono::milliseconds(settings().latency_ms));
  int result = 0;
  for (auto& [index, held] : pages_) {
    if (!std::exchange(held.dirty, false)) continue;
    const ssize_t count =
        REAL(pwrite)(writer_, held.bytes.data(), held.bytes.size(), index * settings().page_bytes);
    if (count == std::ssize(held.bytes)) continue;
    if (count >= 0) errno = ENOSPC;
    result = -1;
  }
  return result;
}

int CachedFile::invalidate() {
  const int result = write_back();
  pages_.clear();
  return result;
}

int CachedFile::open_stand_in() {
  if (stand_in_ < 0) stand_in_ = memfd_create("node-local locks", MFD_CLOEXEC);
  return REAL(open)(path_of(stand_in_).c_str(), O_RDWR | O_CLOEXEC);
}

}  // namespace belay::node_cache
