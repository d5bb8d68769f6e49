#include "disk/native/verify.hpp"

#include "disk/native/extent_reader.hpp"
#include "encode/block_pass.hpp"

namespace belay::detail {
namespace {

/// Reads the file from front to back. Where the checksums all match, it also requires that the
/// parts lie end to end, so that no byte has escaped them.
class Verifier {
 public:
  Verifier(Index& index, const ProgressCallback& progress, std::size_t most)
      : index_(index),
        progress_(progress),
        most_(std::max<std::size_t>(most, 1)),
        next_row_(index.arrays()),
        file_ends_(index.catalog().subfile_bytes.size() + 1) {
    for (std::size_t array = 0; array < index.arrays(); ++array) {
      total_ += index.catalog().array_bytes(array);
    }
    file_ends_[0] = header_bytes;
  }

  std::vector<CheckpointDamage> run() {
    for (int writer = 0; writer < index_.writers() && !full(); ++writer) check_segment(writer);
    expect(file_ends_[0] == index_.header().catalog_offset);
    for (std::size_t file = 1; file < file_ends_.size(); ++file) {
      expect(file_ends_[file] == index_.catalog().subfile_bytes[file - 1]);
    }
    for (std::size_t array = 0; array < index_.arrays(); ++array) {
      expect(next_row_[array] == index_.catalog().contents.arrays[array].rows);
    }
    if (found_.empty() && !tiled_) found_.push_back({.cause = "its parts do not lie end to end"});
    return std::move(found_);
  }

 private:
  [[nodiscard]] bool full() const { return found_.size() >= most_; }
  void expect(bool holds) { tiled_ = tiled_ && holds; }

  template <class Work>
  bool sound(const CheckpointDamage& place, Work&& work) {
    const auto error = attempt(std::forward<Work>(work));
    if (!error) return true;
    if (error->code() == ErrorCode::out_of_memory) throw Error(*error);
    found_.push_back(place);
    found_.back().cause = error->cause();
    return false;
  }

  void check_segment(int writer) {
    WriterRecord segment;
    if (!sound({.writer = writer}, [&] {
          segment = index_.segment(writer);
          index_.file(segment.file);
        })) {
      return;
    }
    expect(segment.offset == file_ends_[segment.file]);
    next_block_ = 0;
    next_byte_ = segment.data_offset(index_.arrays());
    for (std::size_t array = 0; array < index_.arrays() && !full(); ++array) {
      CheckpointDamage place{index_.catalog().specs[array]->name, writer};
      std::optional<ExtentReader> reader;
      if (!sound(place, [&] {
            reader.emplace(index_, array, writer);
            if (reader->bytes() > 0) index_.data(array, segment);
          })) {
        continue;
      }
      expect(reader->extent().first_row == next_row_[array]);
      next_row_[array] += reader->extent().rows;
      check_blocks(*reader, place);
    }
    file_ends_[segment.file] = segment.end(index_.arrays());
    expect(next_block_ == segment.blocks);
    expect(index_.is_hdf5() || next_byte_ == file_ends_[segment.file]);
  }

  void check_blocks(ExtentReader& reader, CheckpointDamage& place) {
    expect(reader.extent().first_block == next_block_);
    if (index_.is_hdf5()) next_byte_ = reader.start();
    const std::uint64_t blocks = block_count(reader.bytes());
    for (std::uint64_t block = 0; block < blocks && !full(); ++block) {
      place.offset = reader.start() + (block * block_bytes);
      const std::size_t length = reader.length_of(block);
      sound(place, [&] {
        const BlockRecord record = reader.record(block);
        expect(record.offset == next_byte_);
        next_byte_ += record.data_bytes;
        reader.read(block * block_bytes, std::span(buffer_).first(length));
      });
      done_ += length;
      if (progress_) progress_(done_, total_);
    }
    next_block_ += blocks;
  }

  Index& index_;
  const ProgressCallback& progress_;
  std::size_t most_;
  std::vector<std::byte> buffer_ = std::vector<std::byte>(block_bytes);
  std::vector<CheckpointDamage> found_;
  std::uint64_t done_ = 0;
  std::uint64_t total_ = 0;

  bool tiled_ = true;
  std::vector<std::uint64_t> next_row_;
  std::vector<std::uint64_t> file_ends_;
  std::uint64_t next_block_ = 0;
  std::uint64_t next_byte_ = 0;
};

}  // namespace

std::vector<CheckpointDamage> find_damage(Index& index, const ProgressCallback& progress,
                                          std::size_t most) {
  return Verifier(index, progress, most).run();
}

}  // namespace belay::detail
