#pragma once

#include <functional>
#include <memory>
#include <vector>

#include "comm/phased_job.hpp"
#include "io/file_system.hpp"

namespace belay::detail {

/// One rank's part in writing files that other ranks write too.
///
/// A node may write back whole pages from its cache, and so undo what another node wrote to the
/// same page. So each page has one writer: a rank writes the pages that lie within its own range,
/// and sends its bytes of the others, the *seams*, to a rank that the page's number picks.
/// Calls are local unless they take a communicator.
class SharedWrite {
 public:
  /// The largest that Linux uses.
  static constexpr std::uint64_t page_bytes = std::uint64_t{64} << 10;
  using Open = std::function<std::unique_ptr<File>(std::uint64_t file, OpenMode mode)>;

  /// Bytes of one file that only this rank has.
  class Range final : public ByteSink {
   public:
    /// Its first `checked_bytes` are read back, and so are both its ends.
    Range(SharedWrite& write, std::uint64_t file, std::uint64_t offset, std::uint64_t length,
          std::uint64_t checked_bytes);

    void write(std::uint64_t offset, std::span<const std::byte> bytes) override;
    void start_writeback(std::uint64_t offset, std::uint64_t length) override;

   private:
    SharedWrite& write_;
    std::uint64_t file_;
    std::uint64_t own_from_, own_to_;  // The pages that it writes itself.
    std::uint64_t checked_to_;
  };

  SharedWrite(int ranks, Open open) : ranks_(ranks), open_(std::move(open)) {}

  /// Good until another is asked for. It will be synced.
  File& file(std::uint64_t number);
  /// The file has these bytes already, and must still have them in the end.
  void expect(std::uint64_t file, std::uint64_t offset, std::span<const std::byte> bytes);

  /// Sends the seams that this rank holds. Then call write_seams().
  void swap_seams(const Comm& comm);
  void write_seams();
  /// With `durably`, it syncs first.
  void close(bool durably);
  /// Once all ranks have closed: reads back past this node's cache, and throws for a difference.
  void check();

 private:
  struct Stretch {
    std::uint64_t file, offset, length;
    std::uint64_t checksum = 0;
  };

  void hold_back(std::uint64_t file, std::uint64_t offset, std::span<const std::byte> bytes);

  int ranks_;
  Open open_;
  std::unique_ptr<File> file_;
  std::uint64_t file_number_ = 0;
  ByRank<std::byte> seams_;  // Each a Stretch and its bytes, by the rank that gets or has sent it.
  std::vector<Stretch> expected_;
};

}  // namespace belay::detail
