#pragma once

#include <cstdint>
#include <vector>

#include "io/file_system.hpp"

namespace belay::detail {

/// What one rank has put into a range of one file.
struct PageSums {
  std::uint64_t file = 0;
  std::uint64_t first_page = 0;
  std::vector<std::uint64_t> checksums{};
  int writes = 1;  ///< Since everything was last written, that time included.
};

/// Passes on bytes that come from front to back, but for the pages that the file has already. Pages
/// are written whole, so that the system need not read them first or trust its cache.
class ChangedPages final : public ByteSink {
 public:
  /// Only the pages within `from` and `to` may be left out. `before` may be null.
  ChangedPages(ByteSink& sink, std::uint64_t file, std::uint64_t from, std::uint64_t to,
               const PageSums* before);

  void write(std::uint64_t offset, std::span<const std::byte> bytes) override;
  void start_writeback(std::uint64_t offset, std::uint64_t length) override {
    sink_.start_writeback(offset, length);
  }
  /// Once all is written.
  [[nodiscard]] PageSums take_sums() { return std::move(now_); }

 private:
  void write_pages(std::uint64_t offset, std::span<const std::byte> pages);
  bool note_page(std::span<const std::byte> page);

  ByteSink& sink_;
  std::uint64_t page_bytes_;
  std::uint64_t from_, to_;
  const PageSums* before_;
  PageSums now_;
  std::vector<std::byte> begun_;  // The start of a page whose end has yet to come.
};

}  // namespace belay::detail
