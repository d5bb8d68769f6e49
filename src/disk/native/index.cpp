#include "disk/native/index.hpp"

#include "base/text.hpp"
#include "disk/folder/names.hpp"
#include "disk/hdf5/reader.hpp"
#include "encode/block_pass.hpp"
#include "io/codec.hpp"

namespace belay::detail {
namespace {

constexpr std::size_t most_open_subfiles = 32;
constexpr std::size_t most_cached_segments = 4096;

std::string read_text(ByteSource& source, std::uint64_t offset, std::uint64_t length) {
  std::string text(length, '\0');
  source.read(offset, writable_bytes_of(text));
  return text;
}

void require_size(std::string_view what, std::uint64_t found, std::uint64_t expected) {
  if (found == expected) return;
  fail(ErrorCode::damaged, "{} {}: it has {} bytes instead of {}", what,
       found < expected ? "is cut short" : "has bytes added", found, expected);
}

}  // namespace

Index::Index(std::filesystem::path path, FileSystem& files, int retries, const std::string* head)
    : path_(std::move(path)), files_(files), retries_(retries) {
  std::error_code error;
  absolute_path_ = std::filesystem::absolute(path_, error);
  if (error) absolute_path_ = path_;
  if (head != nullptr) {
    head_ = *head;
    take_head();
  } else {
    read_head();
  }
}

Index::~Index() = default;

void Index::open_main() {
  auto main = std::make_unique<FileSource>(absolute_path_, files_, retries_);
  if (main->size() == 0) fail(ErrorCode::damaged, "it is empty");
  const std::string start = read_text(*main, 0, std::min(main->size(), belay_magic.size()));
  if (start == hdf5_magic) {
    auto hdf5 = std::make_unique<Hdf5Reader>(absolute_path_, *main, retries_);
    hdf5_index_ = hdf5->open_index();
    hdf5_ = std::move(hdf5);
  } else if (!belay_magic.starts_with(start)) {
    fail(ErrorCode::unknown_format, "it is neither a .belay file nor an HDF5 or GenericIO file");
  }
  main_ = std::move(main);
}

void Index::read_head() {
  ByteSource& source = file(0);
  const std::string start = read_text(source, 0, std::min(source.size(), header_bytes));
  const Header header = decode_header(start);
  if (header.has(feature::data_in_hdf5) != (hdf5_ != nullptr)) {
    fail(ErrorCode::damaged, "its header is that of the other format");
  }
  if (source.size() < header.directory_offset()) {
    fail(ErrorCode::damaged, "it is cut short: it has {} bytes instead of more than {}",
         source.size(), header.directory_offset());
  }
  head_ = Encoder().u64(main_->size()).raw(start).bytes();
  head_.resize(head_.size() + header.catalog_bytes);
  source.read(header.catalog_offset, writable_bytes_of(head_).last(header.catalog_bytes));
  take_head();
  require_size(is_hdf5() ? "its index" : "it", source.size(), header_.end(writers()));
  check_claims();
}

void Index::take_head() {
  Decoder in(head_);
  const std::uint64_t main_file_bytes = in.u64();
  header_ = decode_header(in.raw(header_bytes));
  catalog_ = decode_catalog(header_, in.raw(header_.catalog_bytes));
  storage_ = storage_of(header_, catalog_, main_file_bytes);
}

// Callers allocate by the catalog, so it may claim no more than the file can hold.
void Index::check_claims() const {
  std::uint64_t needed = record_bytes * arrays() * writers();
  for (std::size_t array = 0; array < arrays(); ++array) {
    const std::uint64_t bytes = catalog_.array_bytes(array);
    needed += record_bytes * block_count(bytes);
    if (catalog_.compression == Compression::none && !is_hdf5()) needed += bytes;
    if (needed > storage_.bytes) {
      fail(ErrorCode::damaged, at_array(catalog_.specs[array]->name),
           "it claims {} from {} writers, which a file of {} cannot hold", format_bytes(bytes),
           writers(), format_bytes(storage_.bytes));
    }
  }
}

std::unique_ptr<ByteSource> Index::open_subfile(std::uint64_t subfile) {
  const auto name = std::filesystem::path(catalog_.subfile_folder) / subfile_name(subfile);
  const auto exists = [&](const std::filesystem::path& folder) {
    return with_retries(retries_, [&] { return files_.status(folder / name).exists(); });
  };
  // Through a link to the main file, the subfiles lie beside its target.
  std::error_code error;
  std::filesystem::path folder = std::filesystem::canonical(absolute_path_, error).parent_path();
  if (error) folder = folder_of(absolute_path_);
  if (folder.filename() == superseded_name && !exists(folder)) folder = folder.parent_path();
  if (!exists(folder)) fail(ErrorCode::damaged, "its subfile {} is missing", name.string());
  auto source = std::make_unique<FileSource>(folder / name, files_, retries_);
  require_size("its subfile " + name.string(), source->size(), catalog_.subfile_bytes[subfile]);
  return source;
}

ByteSource& Index::file(std::uint64_t number) {
  if (number == 0) {
    if (!main_) open_main();
    return hdf5_ ? *hdf5_index_ : *main_;
  }
  if (!subfiles_.contains(number)) {
    if (subfiles_.size() >= most_open_subfiles) subfiles_.clear();
    subfiles_.emplace(number, open_subfile(number - 1));
  }
  return *subfiles_.at(number);
}

ByteSource& Index::data(std::size_t array, const WriterRecord& segment) {
  ByteSource& source = file(segment.file);
  if (!hdf5_) return source;
  if (!dataset_ || dataset_array_ != array) {
    dataset_ = hdf5_->open_array(catalog_, array);
    dataset_array_ = array;
  }
  return *dataset_;
}

RecordWords Index::record(std::uint64_t file_number, std::uint64_t offset, std::string_view what,
                          int writer) {
  RecordBytes bytes{};
  file(file_number).read(offset, bytes);
  const auto words = unseal_record(bytes, header_.file_id + offset);
  if (!words) {
    fail(ErrorCode::damaged, "the {} record of writer rank {} does not match its checksum", what,
         writer);
  }
  return *words;
}

WriterRecord Index::segment(int writer) {
  if (const auto found = segments_.find(writer); found != segments_.end()) return found->second;
  const auto segment = std::bit_cast<WriterRecord>(
      record(0, header_.directory_offset() + (writer * record_bytes), "directory", writer));
  std::uint64_t room = 0;
  if (segment.file == 0) {
    room = header_.catalog_offset;
  } else if (segment.file <= catalog_.subfile_bytes.size()) {
    room = catalog_.subfile_bytes[segment.file - 1];
  }
  if (segment.file > catalog_.subfile_bytes.size() || segment.offset > room ||
      segment.blocks > room / record_bytes || segment.data_bytes > room ||
      segment.end(arrays()) > room) {
    fail(ErrorCode::damaged, "the segment of writer rank {} lies outside the file", writer);
  }
  if (segments_.size() >= most_cached_segments) segments_.clear();
  return segments_[writer] = segment;
}

ExtentRecord Index::extent(std::size_t array, int writer) {
  const WriterRecord place = segment(writer);
  const auto extent = std::bit_cast<ExtentRecord>(
      record(place.file, place.offset + (array * record_bytes), "extent", writer));
  const std::uint64_t rows = catalog_.contents.arrays[array].rows;
  if (extent.first_row > rows || extent.rows > rows - extent.first_row ||
      extent.first_block > place.blocks ||
      block_count(extent.rows * catalog_.specs[array]->row_bytes) >
          place.blocks - extent.first_block) {
    fail(ErrorCode::damaged, "writer rank {} claims {} rows from row {}, which it cannot hold",
         writer, extent.rows, extent.first_row);
  }
  return extent;
}

int Index::writer_of(std::size_t array, std::uint64_t row) {
  if (catalog_.specs[array]->has(replicated)) return 0;
  int low = 0;
  int high = writers() - 1;
  // From where an even cut would have it, in growing strides. Plain bisection would send all ranks
  // to the same few records.
  const auto rows = static_cast<double>(std::max(catalog_.contents.arrays[array].rows, row + 1));
  int guess = static_cast<int>(static_cast<double>(row) / rows * writers());
  for (int stride = 1; low <= high; stride = std::min(2 * stride, writers())) {
    guess = std::clamp(guess, low, high);
    const ExtentRecord found = extent(array, guess);
    if (row < found.first_row) {
      high = guess - 1;
      guess = std::max(guess - stride, low + ((high - low) / 2));
    } else if (row - found.first_row >= found.rows) {
      low = guess + 1;
      guess = std::min(guess + stride, low + ((high - low) / 2));
    } else {
      return guess;
    }
  }
  fail(ErrorCode::damaged, "no writer holds row {}", row);
}

}  // namespace belay::detail
