#include "io/changed_pages.hpp"

#include <unistd.h>

#include <algorithm>

#include "encode/block_pass.hpp"

namespace belay::detail {

// Smaller pages would take more memory for their sums, and larger ones more writing.
ChangedPages::ChangedPages(ByteSink& sink, std::uint64_t file, std::uint64_t from, std::uint64_t to,
                           const PageSums* before)
    : sink_(sink),
      page_bytes_(std::max<std::uint64_t>(8192, ::sysconf(_SC_PAGESIZE))),
      from_((from + page_bytes_ - 1) / page_bytes_ * page_bytes_),
      to_(std::max(from_, to / page_bytes_ * page_bytes_)),
      before_(before != nullptr && before->file == file ? before : nullptr),
      now_{file, from_ / page_bytes_} {
  now_.checksums.reserve((to_ - from_) / page_bytes_);
}

void ChangedPages::write(std::uint64_t offset, std::span<const std::byte> bytes) {
  while (!bytes.empty()) {
    std::size_t taken = bytes.size();
    if (offset < from_ || offset >= to_) {
      if (offset < from_) taken = std::min(taken, from_ - offset);
      sink_.write(offset, bytes.first(taken));
    } else if (begun_.empty() && taken >= page_bytes_) {
      taken = std::min(taken / page_bytes_ * page_bytes_, to_ - offset);
      write_pages(offset, bytes.first(taken));
    } else {
      taken = std::min(taken, page_bytes_ - begun_.size());
      begun_.insert(begun_.end(), bytes.data(), bytes.data() + taken);
      if (begun_.size() == page_bytes_) {
        write_pages(offset + taken - page_bytes_, begun_);
        begun_.clear();
      }
    }
    offset += taken;
    bytes = bytes.subspan(taken);
  }
}

void ChangedPages::write_pages(std::uint64_t offset, std::span<const std::byte> pages) {
  std::size_t changed_from = 0;
  for (std::size_t at = 0; at <= pages.size(); at += page_bytes_) {
    if (at < pages.size() && note_page(pages.subspan(at, page_bytes_))) continue;
    if (changed_from < at)
      sink_.write(offset + changed_from, pages.subspan(changed_from, at - changed_from));
    changed_from = at + page_bytes_;
  }
}

// Returns whether it has changed.
bool ChangedPages::note_page(std::span<const std::byte> page) {
  const std::uint64_t number = now_.first_page + now_.checksums.size();
  now_.checksums.push_back(block_checksum(page));
  return before_ == nullptr || number - before_->first_page >= before_->checksums.size() ||
         before_->checksums[number - before_->first_page] != now_.checksums.back();
}

}  // namespace belay::detail
