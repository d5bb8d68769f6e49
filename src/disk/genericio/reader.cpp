#include "disk/genericio/reader.hpp"

#include <utility>

#include "disk/genericio/file_set.hpp"
#include "disk/genericio/mapping.hpp"

namespace belay::detail::gio {
namespace {

/// For blocks that have been read in part.
constexpr std::size_t most_kept_bytes = std::size_t{64} << 20;

class SetReader final : public StoredFile {
 public:
  SetReader(const std::filesystem::path& path, FileSystem& files, int retries,
            const std::string* head)
      : files_(path, files, retries),
        set_(head != nullptr ? FileSet(*head) : FileSet(files_)),
        finder_(set_.columns, set_.storage.byte_order),
        arrays_(column_arrays(catalog())),
        places_(catalog().specs.size()) {
    for (std::size_t column = 0; column < arrays_.size(); ++column)
      places_[arrays_[column]] = column;
    std::uint64_t offset = 0;
    for (std::size_t array = 0; array < places_.size(); ++array) {
      if (is_replicated(array)) places_[array] = std::exchange(offset, offset + bytes_in(array));
    }
  }

  std::string head() const override { return set_.encode(); }
  const Catalog& catalog() const override { return set_.annex.catalog; }
  const StorageInfo& storage() const override { return set_.storage; }
  void check_subfiles() override {}  // Opening has read the header of each.

  RowRange written_rows(std::size_t /*array*/, int writer) override {
    return {set_.writers[writer].first_row, set_.writers[writer].rank.rows};
  }

  std::uint64_t stored_bytes(std::size_t array) override {
    if (is_replicated(array) || storage().compression == Compression::none) return bytes_in(array);
    std::uint64_t bytes = 0;
    for (std::size_t writer = 0; writer < set_.writers.size(); ++writer) {
      at_block(array, writer,
               [&](ByteSource& file) { bytes += find(file, array, writer).stored_bytes; });
    }
    return bytes;
  }

  void read(std::size_t array, std::uint64_t offset, std::span<std::byte> bytes) override {
    if (is_replicated(array)) {
      std::memcpy(bytes.data(), &set_.annex.replicated[places_[array] + offset], bytes.size());
      return;
    }
    const std::uint64_t row_bytes = catalog().specs[array]->row_bytes;
    auto after = std::ranges::upper_bound(set_.writers, offset / row_bytes, {}, &Writer::first_row);
    for (auto writer = std::prev(after); !bytes.empty(); ++writer) {
      const std::uint64_t skipped = offset - (writer->first_row * row_bytes);
      const std::uint64_t whole = writer->rank.rows * row_bytes;
      const std::size_t length = std::min<std::uint64_t>(bytes.size(), whole - skipped);
      read_block(array, writer - set_.writers.begin(), skipped, bytes.first(length),
                 length == whole);
      offset += length;
      bytes = bytes.subspan(length);
    }
  }

  std::vector<CheckpointDamage> verify(const ProgressCallback& progress,
                                       std::size_t most) override {
    const Writer& last = set_.writers.back();
    const std::uint64_t total = (last.first_row + last.rank.rows) * finder_.row_bytes();
    std::uint64_t done = 0;
    std::optional<Error> cancelled;  // What the callback throws is no damage.
    const Done count = [&](std::uint64_t bytes) {
      if (progress) cancelled = attempt([&] { progress(done += bytes, total); });
      if (cancelled) throw Error(*cancelled);
    };
    std::vector<CheckpointDamage> found;
    std::optional<Error> unsupported;  // Its stored bytes have matched their CRC.
    for (std::size_t writer = 0; writer < set_.writers.size(); ++writer) {
      for (const std::size_t array : arrays_) {
        const auto error = attempt([&] { read_afresh(array, writer, {}, count); });
        if (cancelled) throw Error(*cancelled);
        if (!error) continue;
        const ErrorCode code = error->code();
        const std::string& name = catalog().specs[array]->name;
        if (code == ErrorCode::out_of_memory) throw Error(*error);
        if (code == ErrorCode::unknown_format || code == ErrorCode::limit_exceeded) {
          if (!unsupported) unsupported.emplace(code, error->cause(), at_array(name));
          continue;
        }
        found.push_back({name, static_cast<int>(writer), start_of(array, writer), error->cause()});
        if (found.size() >= most) return found;
      }
    }
    for (const Part& part : set_.parts) {
      if (part.spare_bytes == 0 || found.size() >= most) continue;
      found.push_back({.cause = fmt::format("{} has {} bytes added after its last block",
                                            part.number ? files_.name_of(*part.number) : "it",
                                            part.spare_bytes)});
    }
    if (found.empty() && unsupported) throw Error(*unsupported);
    return found;
  }

 private:
  bool is_replicated(std::size_t array) const { return catalog().specs[array]->has(replicated); }
  std::uint64_t bytes_in(std::size_t array) const { return catalog().array_bytes(array); }
  std::uint64_t start_of(std::size_t array, std::size_t writer) const {
    return set_.writers[writer].first_row * catalog().specs[array]->row_bytes;
  }

  Block find(ByteSource& file, std::size_t array, std::size_t writer) const {
    const Writer& found = set_.writers[writer];
    return finder_.find(file, set_.parts[found.part].blocks, found.rank, found.place,
                        places_[array]);
  }

  /// Gives `work` the block's file, and names the block in whatever it throws.
  template <class Work>
  void at_block(std::size_t array, std::size_t writer, Work&& work) {
    const auto number = set_.parts[set_.writers[writer].part].number;
    if (const auto error = attempt([&] { work(files_.get(number)); })) {
      fail(error->code(), "the block at offset {}, from writer rank {}{}, {}",
           start_of(array, writer), writer, number ? " in " + files_.name_of(*number) : "",
           error->cause());
    }
  }

  void read_afresh(std::size_t array, std::size_t writer, std::span<std::byte> bytes,
                   const Done& done = {}) {
    at_block(array, writer, [&](ByteSource& file) {
      BlockReader(find(file, array, writer), storage().byte_order).read(file, 0, bytes, done);
    });
  }

  void read_block(std::size_t array, std::size_t writer, std::uint64_t offset,
                  std::span<std::byte> bytes, bool is_whole) {
    if (is_whole) return read_afresh(array, writer, bytes);
    at_block(array, writer, [&](ByteSource& file) {
      auto entry = kept_.extract({array, writer});
      if (entry) kept_bytes_ -= entry.mapped().footprint();
      BlockReader reader = entry ? std::move(entry.mapped())
                                 : BlockReader(find(file, array, writer), storage().byte_order);
      reader.read(file, offset, bytes);
      if (kept_bytes_ > most_kept_bytes) make_room();
      kept_bytes_ += reader.footprint();
      kept_.emplace(std::pair(array, writer), std::move(reader));
    });
  }

  // A piece is cheap to fetch again. The CRCs are not, so they go last.
  void make_room() {
    kept_bytes_ = 0;
    for (auto& [key, reader] : kept_) {
      reader.drop_piece();
      kept_bytes_ += reader.footprint();
    }
    if (kept_bytes_ <= most_kept_bytes / 2) return;
    kept_.clear();
    kept_bytes_ = 0;
  }

  PartFiles files_;
  FileSet set_;
  BlockFinder finder_;
  std::vector<std::size_t> arrays_;    // Of each column.
  std::vector<std::uint64_t> places_;  // Of each array: its column, or its offset in the annex.
  std::map<std::pair<std::size_t, std::size_t>, BlockReader> kept_;
  std::size_t kept_bytes_ = 0;
};

}  // namespace

bool has_magic(const std::filesystem::path& path, FileSystem& files, int retries) {
  FileSource file(path, files, retries);
  return order_of(file).has_value();
}

// The head of any other format begins with a file's size, and no file is that large.
bool is_head(std::string_view head) { return head.starts_with(little_magic); }

std::unique_ptr<StoredFile> open(const std::filesystem::path& path, FileSystem& files, int retries,
                                 const std::string* head) {
  return std::make_unique<SetReader>(path, files, retries, head);
}

}  // namespace belay::detail::gio
