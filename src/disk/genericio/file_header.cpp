#include "disk/genericio/file_header.hpp"

#include "base/text.hpp"
#include "belay/limits.hpp"

namespace belay::detail::gio {
namespace {

// Of the oldest records.
constexpr std::uint64_t least_global_bytes = 104;
constexpr std::uint64_t least_column_bytes = 272;
constexpr std::uint64_t least_rank_bytes = 40;
constexpr std::uint64_t block_record_bytes = 48;
constexpr std::size_t filter_bytes = 8;
constexpr std::size_t filters_bytes = 4 * filter_bytes;
/// Callers allocate by the rows. No codec of Blosc comes near this ratio.
constexpr std::uint64_t most_compression = std::uint64_t{1} << 16;

/// The fields of one record in turn. Those that it is too short to have are 0.
class Record {
 public:
  Record(ByteSource& file, std::uint64_t start, std::uint64_t bytes, std::endian order)
      : order_(order) {
    file.read(start, std::span(bytes_).first(bytes - (bytes % word_bytes)));
  }

  std::uint64_t word() { return number_in(take(word_bytes), order_); }
  Triple triple() { return {word(), word(), word()}; }
  std::string text(std::size_t bytes) { return text_in(take(bytes)); }

 private:
  std::span<const std::byte> take(std::size_t bytes) {
    next_ += bytes;
    return std::span(bytes_).subspan(next_ - bytes, bytes);
  }

  std::array<std::byte, column_bytes> bytes_{};
  std::size_t next_ = 0;
  std::endian order_;
};

/// Serves small reads in rising order from a buffer.
class ReadAhead final : public ByteSource {
 public:
  explicit ReadAhead(ByteSource& file) : file_(file) {}

  [[nodiscard]] std::uint64_t size() const override { return file_.size(); }
  void read(std::uint64_t offset, std::span<std::byte> bytes) override {
    if (offset < start_ || offset + bytes.size() > start_ + buffer_.size()) {
      buffer_.resize(std::max<std::uint64_t>(bytes.size(), std::min(ahead, size() - offset)));
      start_ = offset;
      file_.read(offset, buffer_);
    }
    std::memcpy(bytes.data(), &buffer_[offset - start_], bytes.size());
  }

 private:
  static constexpr std::uint64_t ahead = std::uint64_t{64} << 10;
  ByteSource& file_;
  std::uint64_t start_ = 0;
  std::vector<std::byte> buffer_;
};

struct Table {
  std::uint64_t count = 0;
  std::uint64_t record_bytes = 0;
  std::uint64_t start = 0;
};

void place_table(FileHeader& header, const Table& table, std::uint64_t least_record_bytes,
                 std::string_view what) {
  if (table.count == 0) return;
  if (table.record_bytes < least_record_bytes || table.start > header.bytes ||
      table.count > (header.bytes - table.start) / table.record_bytes) {
    fail(ErrorCode::damaged, "its header claims {} {} records of {} bytes at offset {}",
         table.count, what, table.record_bytes, table.start);
  }
  header.tables_end = std::max(header.tables_end, table.start + (table.count * table.record_bytes));
}

Record record_of(ByteSource& file, const Table& table, std::uint64_t at, std::uint64_t known_bytes,
                 std::endian order) {
  return {file, table.start + (at * table.record_bytes), std::min(table.record_bytes, known_bytes),
          order};
}

void read_columns(FileHeader& header, ByteSource& file, const Table& table) {
  for (std::uint64_t at = 0; at < table.count; ++at) {
    Record in = record_of(file, table, at, column_bytes, header.order);
    Column column{in.text(name_bytes), in.word(), in.word(), in.word()};
    if (table.record_bytes < column_bytes) column.element_bytes = column.row_bytes;
    if (column.row_bytes == 0 || column.row_bytes > limits::array_bytes ||
        column.element_bytes == 0 || column.row_bytes % column.element_bytes != 0) {
      fail(ErrorCode::damaged, "its column '{}' claims rows of {} bytes and elements of {}",
           printable(column.name), column.row_bytes, column.element_bytes);
    }
    header.columns.push_back(std::move(column));
  }
}

void read_ranks(FileHeader& header, ByteSource& file, const Table& table, std::uint64_t rows) {
  header.names_global_ranks = table.record_bytes >= rank_bytes;
  std::uint64_t sum = 0;
  bool overflows = false;
  for (std::uint64_t at = 0; at < table.count; ++at) {
    Record in = record_of(file, table, at, rank_bytes, header.order);
    header.ranks.push_back({in.triple(), in.word(), in.word(), in.word()});
    overflows = __builtin_add_overflow(sum, header.ranks.back().rows, &sum) || overflows;
  }
  if (overflows || sum != rows) {
    fail(ErrorCode::damaged, "its header claims {} rows, which is not the sum of its ranks'", rows);
  }
}

void require_sound(const Block& block, std::uint64_t file_bytes, const Column& column,
                   std::uint64_t place) {
  if (block.start > file_bytes || block.stored_bytes > file_bytes ||
      block.start + block.stored_bytes + crc_bytes > file_bytes) {
    fail(ErrorCode::damaged,
         "it is cut short: it has {} bytes, and block {} of the column '{}' has {} from offset {}",
         file_bytes, place, printable(column.name), block.stored_bytes, block.start);
  }
  if (block.filters.empty() ? block.stored_bytes != block.bytes
                            : block.bytes / most_compression > block.stored_bytes) {
    fail(ErrorCode::damaged, "block {} of its column '{}' cannot hold {} bytes in {}", place,
         printable(column.name), block.bytes, block.stored_bytes);
  }
}

void check_blocks(FileHeader& header, ByteSource& file) {
  const BlockFinder finder(header.columns, header.order);
  // Blocks that follow each other share one entry, so that there is just one as a rule.
  std::vector<std::pair<std::uint64_t, std::uint64_t>> taken{{0, header.bytes + crc_bytes}};
  std::uint64_t total = taken.back().second;
  for (std::size_t place = 0; place < header.ranks.size(); ++place) {
    const Rank& rank = header.ranks[place];
    if (finder.row_bytes() != 0 && rank.rows > limits::array_bytes / finder.row_bytes()) {
      fail(ErrorCode::damaged, "its header claims {} rows for one rank", rank.rows);
    }
    for (std::size_t column = 0; column < header.columns.size(); ++column) {
      const Block block = finder.find(file, header.blocks, rank, place, column);
      require_sound(block, file.size(), header.columns[column], place);
      header.is_filtered = header.is_filtered || !block.filters.empty();
      if (block.start != taken.back().second) taken.emplace_back(block.start, block.start);
      taken.back().second += block.stored_bytes + crc_bytes;
      total += block.stored_bytes + crc_bytes;
      if (total > file.size()) fail(ErrorCode::damaged, "its blocks overlap");
    }
  }
  std::ranges::sort(taken);
  for (const auto& [start, end] : taken) {
    if (start < header.data_end) fail(ErrorCode::damaged, "its blocks overlap at offset {}", start);
    header.data_end = end;
  }
}

}  // namespace

std::optional<std::endian> order_of(ByteSource& file) {
  std::array<std::byte, little_magic.size()> magic{};
  if (file.size() >= magic.size()) file.read(0, magic);
  if (text_in(magic) == little_magic) return std::endian::little;
  if (text_in(magic) == big_magic) return std::endian::big;
  return std::nullopt;
}

FileHeader::FileHeader(ByteSource& file) {
  const auto found = order_of(file);
  if (!found) fail(ErrorCode::damaged, "it is not a GenericIO file");
  order = *found;
  Record oldest(file, word_bytes, least_global_bytes - word_bytes, order);
  bytes = oldest.word();
  if (bytes < least_global_bytes || bytes > file.size() - crc_bytes) {
    fail(ErrorCode::damaged,
         "it is cut short or damaged: it has {} bytes, and claims a header of {}", file.size(),
         bytes);
  }
  if (!matches_crc(file, 0, bytes)) fail(ErrorCode::damaged, "its header does not match its CRC");
  const std::uint64_t rows = oldest.word();
  dims = oldest.triple();
  const Table column_table{oldest.word(), oldest.word(), oldest.word()};
  const Table rank_table{oldest.word(), oldest.word(), oldest.word()};
  const Table global{1, oldest.word(), 0};
  place_table(*this, global, least_global_bytes, "global");
  place_table(*this, column_table, least_column_bytes, "column");
  place_table(*this, rank_table, least_rank_bytes, "rank");
  if (rank_table.count == 0) fail(ErrorCode::damaged, "its header claims no ranks");
  if (rank_table.count > limits::ranks || column_table.count > limits::arrays) {
    fail(ErrorCode::limit_exceeded, "{} ranks and {} columns are past the limits of {} and {}",
         rank_table.count, column_table.count, limits::ranks, limits::arrays);
  }

  Record newer(file, least_global_bytes,
               std::min(global.record_bytes, global_bytes) - least_global_bytes, order);
  origin = std::bit_cast<std::array<double, 3>>(newer.triple());
  scale = std::bit_cast<std::array<double, 3>>(newer.triple());
  const Table block_table{rank_table.count * column_table.count, newer.word(), newer.word()};
  if (global.record_bytes >= global_bytes && block_table.record_bytes != 0) {
    place_table(*this, block_table, block_record_bytes, "block");
    blocks = {block_table.start, block_table.record_bytes};
  }

  ReadAhead tables(file);
  read_columns(*this, tables, column_table);
  read_ranks(*this, tables, rank_table, rows);
  check_blocks(*this, tables);
}

BlockFinder::BlockFinder(std::span<const Column> columns, std::endian order) : order_(order) {
  for (const Column& column : columns) bytes_before_.push_back(row_bytes() + column.row_bytes);
}

Block BlockFinder::find(ByteSource& file, const BlockTable& table, const Rank& rank,
                        std::uint64_t place, std::size_t column) const {
  const std::uint64_t bytes = rank.rows * (bytes_before_[column + 1] - bytes_before_[column]);
  if (table.record_bytes == 0) {
    return {rank.start + (rank.rows * bytes_before_[column]) + (column * crc_bytes), bytes, bytes};
  }
  const std::uint64_t number = (place * (bytes_before_.size() - 1)) + column;
  Record in(file, table.start + (number * table.record_bytes), block_record_bytes, order_);
  std::string filters;
  for (std::size_t at = 0; at < filters_bytes; at += filter_bytes) {
    const std::string name = in.text(filter_bytes);
    if (!name.empty()) filters += (filters.empty() ? "" : "+") + name;
  }
  return {in.word(), in.word(), bytes, std::move(filters)};
}

}  // namespace belay::detail::gio
