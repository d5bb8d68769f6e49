#include "io/appender.hpp"

namespace belay::detail {

Appender::Appender(ByteSink& file, std::uint64_t base, std::uint64_t position)
    : file_(file), base_(base), written_to_(position), written_back_to_(base + position) {}

void Appender::append(std::span<const std::byte> bytes) {
  if (gathered_.size() + bytes.size() > capacity) flush();
  if (bytes.size() >= capacity) {
    write(bytes);
  } else {
    gathered_.insert(gathered_.end(), bytes.begin(), bytes.end());
  }
}

void Appender::flush() {
  if (!gathered_.empty()) write(gathered_);
  gathered_.clear();
}

void Appender::write(std::span<const std::byte> bytes) {
  file_.write(base_ + written_to_, bytes);
  written_to_ += bytes.size();
  // Never a page that the next write will touch again.
  constexpr std::uint64_t stretch = std::uint64_t{2} << 20;
  const std::uint64_t settled = (base_ + written_to_) / stretch * stretch;
  if (settled > written_back_to_) {
    file_.start_writeback(written_back_to_, settled - written_back_to_);
    written_back_to_ = settled;
  }
}

}  // namespace belay::detail
