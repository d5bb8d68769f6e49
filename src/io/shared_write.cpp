#include "io/shared_write.hpp"

#include <algorithm>
#include <cstring>

#include "base/mix.hpp"
#include "comm/exchange.hpp"
#include "encode/block_pass.hpp"

namespace belay::detail {
namespace {

constexpr std::uint64_t page_bytes = SharedWrite::page_bytes;

std::uint64_t page_start(std::uint64_t offset) { return offset / page_bytes * page_bytes; }
std::uint64_t page_end(std::uint64_t offset) { return page_start(offset + page_bytes - 1); }

template <class Visit>
void for_each_page(std::uint64_t offset, std::span<const std::byte> bytes, Visit&& visit) {
  while (!bytes.empty()) {
    const std::size_t length = std::min<std::uint64_t>(bytes.size(), page_end(offset + 1) - offset);
    visit(offset, bytes.first(length));
    offset += length;
    bytes = bytes.subspan(length);
  }
}

}  // namespace

SharedWrite::Range::Range(SharedWrite& write, std::uint64_t file, std::uint64_t offset,
                          std::uint64_t length, std::uint64_t checked_bytes)
    : write_(write),
      file_(file),
      own_from_(write.ranks_ == 1 ? offset : page_end(offset)),
      own_to_(write.ranks_ == 1 ? offset + length
                                : std::max(own_from_, page_start(offset + length))),
      checked_to_(std::max(offset + checked_bytes, own_from_ + page_bytes)) {}

void SharedWrite::Range::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  const auto with_part = [&](std::uint64_t from, std::uint64_t to, auto use) {
    from = std::max(from, offset);
    to = std::min(to, offset + bytes.size());
    if (from < to) use(from, bytes.subspan(from - offset, to - from));
  };
  const auto hold_back = [&](auto at, auto part) { write_.hold_back(file_, at, part); };
  const auto expect = [&](auto at, auto part) { write_.expect(file_, at, part); };
  with_part(0, own_from_, hold_back);
  with_part(own_from_, own_to_, [&](auto at, auto part) { write_.file(file_).write(at, part); });
  with_part(own_to_, UINT64_MAX, hold_back);
  with_part(own_from_, std::min(checked_to_, own_to_), expect);
  with_part(std::max(checked_to_, own_to_ - std::min(own_to_, page_bytes)), own_to_, expect);
}

void SharedWrite::Range::start_writeback(std::uint64_t offset, std::uint64_t length) {
  write_.file(file_).start_writeback(offset, length);
}

File& SharedWrite::file(std::uint64_t number) {
  if (number != file_number_) close(true);
  if (!file_) file_ = open_(number, OpenMode::write);
  file_number_ = number;
  return *file_;
}

void SharedWrite::close(bool durably) {
  if (!file_) return;
  if (durably) file_->sync();
  std::exchange(file_, nullptr)->close();
}

void SharedWrite::expect(std::uint64_t file, std::uint64_t offset,
                         std::span<const std::byte> bytes) {
  for_each_page(offset, bytes, [&](std::uint64_t at, std::span<const std::byte> part) {
    expected_.push_back({file, at, part.size(), xxh3(part)});
  });
}

void SharedWrite::hold_back(std::uint64_t file, std::uint64_t offset,
                            std::span<const std::byte> bytes) {
  for_each_page(offset, bytes, [&](std::uint64_t at, std::span<const std::byte> part) {
    auto& parcel = seams_[static_cast<int>(mix(mix(file, at / page_bytes), 0) % ranks_)];
    const Stretch stretch{file, at, part.size()};
    const auto head = std::as_bytes(std::span(&stretch, 1));
    parcel.insert(parcel.end(), head.begin(), head.end());
    parcel.insert(parcel.end(), part.begin(), part.end());
  });
}

void SharedWrite::swap_seams(const Comm& comm) {
  if (ranks_ > 1) seams_ = exchange(comm, std::move(seams_));
}

void SharedWrite::write_seams() {
  const ByRank<std::byte> parcels = std::exchange(seams_, {});
  std::vector<std::pair<Stretch, const std::byte*>> seams;
  for (const auto& [sender, parcel] : parcels) {
    for (std::size_t at = 0; at < parcel.size();
         at += sizeof(Stretch) + seams.back().first.length) {
      seams.emplace_back().second = &parcel[at + sizeof(Stretch)];
      std::memcpy(static_cast<void*>(&seams.back().first), &parcel[at], sizeof(Stretch));
    }
  }
  // The open file comes first, since changing files takes a sync.
  std::ranges::sort(seams, {}, [&](const auto& seam) {
    return std::tuple(seam.first.file != file_number_, seam.first.file, seam.first.offset);
  });
  std::vector<std::byte> run;
  for (auto seam = seams.begin(); seam != seams.end(); run.clear()) {
    const Stretch first = seam->first;
    for (; seam != seams.end() && seam->first.file == first.file &&
           seam->first.offset == first.offset + run.size();
         ++seam) {
      run.insert(run.end(), seam->second, seam->second + seam->first.length);
    }
    file(first.file).write(first.offset, run);
    expect(first.file, first.offset, run);
  }
}

void SharedWrite::check() {
  constexpr std::uint64_t most_at_once = 8 * page_bytes;
  std::vector<Stretch> expected = std::exchange(expected_, {});
  std::ranges::sort(expected, {}, [](const Stretch& at) { return std::pair(at.file, at.offset); });
  // Reading past the cache needs whole pages, in memory too.
  const auto memory = std::make_unique_for_overwrite<std::byte[]>(most_at_once + page_bytes);
  std::byte* const pages =
      memory.get() + (-reinterpret_cast<std::uintptr_t>(memory.get()) % page_bytes);
  std::unique_ptr<File> file;
  for (auto next = expected.begin(); next != expected.end();) {
    const std::uint64_t number = next->file;
    if (!file || std::prev(next)->file != number) file = open_(number, OpenMode::read_uncached);
    const std::uint64_t from = page_start(next->offset);
    std::uint64_t to = from;
    auto end = next;
    for (; end != expected.end() && end->file == number && page_start(end->offset) <= to &&
           end->offset < from + most_at_once;
         ++end) {
      to = page_end(end->offset + 1);
    }
    const std::size_t length = file->read(from, {pages, to - from});
    for (; next != end; ++next) {
      const std::uint64_t at = next->offset - from;
      if (at + next->length <= length && xxh3({pages + at, next->length}) == next->checksum)
        continue;
      fail(ErrorCode::io_failed,
           "the {} bytes at offset {} do not read back as they were written, so it was not "
           "committed. If this file system cannot share a file between nodes, use the format "
           "mpiio with disk.subfiles = node",
           next->length, next->offset);
    }
  }
}

}  // namespace belay::detail
