#include "disk/stored_file.hpp"

#include "disk/genericio/reader.hpp"
#include "disk/native/extent_reader.hpp"
#include "disk/native/index.hpp"
#include "disk/native/verify.hpp"

namespace belay::detail {
namespace {

/// A .belay or HDF5 file.
class IndexedFile final : public StoredFile {
 public:
  IndexedFile(const std::filesystem::path& path, FileSystem& files, int retries,
              const std::string* head)
      : index_(path, files, retries, head) {}

  std::string head() const override { return index_.head(); }
  const Catalog& catalog() const override { return index_.catalog(); }
  const StorageInfo& storage() const override { return index_.storage(); }

  RowRange written_rows(std::size_t array, int writer) override {
    const ExtentRecord extent = index_.extent(array, writer);
    return {extent.first_row, extent.rows};
  }

  std::uint64_t stored_bytes(std::size_t array) override {
    if (index_.is_hdf5()) return index_.data(array, {}).stored_size();
    std::uint64_t bytes = 0;
    for (int writer = 0; writer < index_.writers(); ++writer) {
      bytes += index_.extent(array, writer).data_bytes;
    }
    return bytes;
  }

  void read(std::size_t array, std::uint64_t offset, std::span<std::byte> bytes) override {
    if (!reader_ || reader_->array() != array || offset < reader_->start() ||
        offset - reader_->start() >= reader_->bytes()) {
      reader_.emplace(index_, array,
                      index_.writer_of(array, offset / catalog().specs[array]->row_bytes));
    }
    while (offset >= reader_->start() && offset - reader_->start() <= reader_->bytes()) {
      const std::uint64_t skipped = offset - reader_->start();
      const std::size_t length = std::min<std::uint64_t>(bytes.size(), reader_->bytes() - skipped);
      reader_->read(skipped, bytes.first(length));
      offset += length;
      bytes = bytes.subspan(length);
      const int next = reader_->writer() + 1;
      if (bytes.empty() || next == index_.writers()) break;
      reader_.emplace(index_, array, next);
    }
    if (!bytes.empty()) fail(ErrorCode::damaged, "no writer holds its offset {}", offset);
  }

  void accept_edits(EditHandler on_edit) override {
    if (!index_.is_hdf5()) return StoredFile::accept_edits({});
    index_.on_edit = std::move(on_edit);
  }

  void check_subfiles() override {
    for (int subfile = 1; subfile <= storage().subfiles; ++subfile) index_.file(subfile);
  }

  std::vector<CheckpointDamage> verify(const ProgressCallback& progress,
                                       std::size_t most) override {
    return find_damage(index_, progress, most);
  }

 private:
  Index index_;
  std::optional<ExtentReader> reader_;  // The last one, since small reads mostly follow each other.
};

}  // namespace

std::unique_ptr<StoredFile> open_stored_file(const std::filesystem::path& path, FileSystem& files,
                                             int retries, const std::string* head) {
  if (head != nullptr && gio::is_head(*head)) return gio::open(path, files, retries, head);
  try {
    return std::make_unique<IndexedFile>(path, files, retries, head);
  } catch (const Error& error) {
    // Tried last, so that belay's own files are opened only once.
    if (error.code() != ErrorCode::unknown_format || !gio::has_magic(path, files, retries)) throw;
  }
  return gio::open(path, files, retries, nullptr);
}

}  // namespace belay::detail
