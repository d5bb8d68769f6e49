#include "disk/genericio/file_set.hpp"

#include "base/text.hpp"
#include "belay/limits.hpp"
#include "comm/message.hpp"
#include "disk/genericio/mapping.hpp"
#include "io/codec.hpp"

namespace belay::detail::gio {
namespace {

constexpr std::size_t most_open_parts = 32;

bool is_rank_map(const FileHeader& header) {
  return header.ranks.size() == 1 && std::ranges::any_of(header.columns, [](const Column& column) {
           return column.name == partition_column;
         });
}

// The ranks of each partition, in rising order.
std::map<std::int32_t, std::vector<std::uint64_t>> read_rank_map(const FileHeader& header,
                                                                 ByteSource& file) {
  const std::uint64_t ranks = header.ranks[0].rows;
  if (ranks == 0 || ranks > limits::ranks) {
    fail(ErrorCode::damaged, "its rank map claims {} ranks", ranks);
  }
  const BlockFinder finder(header.columns, header.order);
  std::map<std::int32_t, std::vector<std::uint64_t>> members;
  for (std::size_t at = 0; at < header.columns.size(); ++at) {
    const Column& column = header.columns[at];
    const bool is_partition = column.name == partition_column && members.empty();
    const bool is_used = is_partition || column.name == "$rank";
    if (is_used && (column.row_bytes != 4 || (column.flags & flag::is_float) != 0)) {
      fail(ErrorCode::damaged, "the column '{}' of its rank map is not of int32", column.name);
    }
    std::vector<std::byte> bytes(is_used ? 4 * ranks : 0);
    BlockReader reader(finder.find(file, header.blocks, header.ranks[0], 0, at), header.order);
    if (const auto error = attempt([&] { reader.read(file, 0, bytes); })) {
      fail(error->code(), "the column '{}' of its rank map {}", printable(column.name),
           error->cause());
    }
    for (std::uint64_t rank = 0; is_used && rank < ranks; ++rank) {
      const auto value = number_in<std::int32_t>(std::span(bytes).subspan(4 * rank), header.order);
      if (is_partition) {
        members[value].push_back(rank);
      } else if (static_cast<std::uint64_t>(value) != rank) {
        fail(ErrorCode::damaged, "its rank map has rank {} in the place of {}", value, rank);
      }
    }
  }
  return members;
}

// Leaves its ranks in the order of their global numbers.
void add_part(FileSet& set, const FileHeader& header, std::optional<std::int32_t> number,
              std::uint64_t file_bytes) {
  const auto first = static_cast<std::ptrdiff_t>(set.writers.size());
  for (std::size_t place = 0; place < header.ranks.size(); ++place) {
    set.writers.push_back({header.ranks[place], set.parts.size(), place});
  }
  std::ranges::stable_sort(set.writers.begin() + first, set.writers.end(), {},
                           [](const Writer& writer) { return writer.rank.global_rank; });
  set.parts.push_back({number, header.blocks, file_bytes - header.data_end});
  if (header.is_filtered) set.storage.compression = Compression::lz4;
}

void add_partition(FileSet& set, Tables& tables, ByteSource& file, std::int32_t number,
                   std::span<const std::uint64_t> ranks) {
  const FileHeader header(file);
  if (set.parts.empty()) {
    tables = header;
    set.storage.byte_order = header.order;
  } else if (header.columns != tables.columns || header.order != set.storage.byte_order ||
             header.dims != tables.dims) {
    fail(ErrorCode::damaged, "its columns, grid or byte order differ from the first partition's");
  }
  if (header.ranks.size() != ranks.size()) {
    fail(ErrorCode::damaged, "it holds {} ranks, but the rank map gives it {}", header.ranks.size(),
         ranks.size());
  }
  add_part(set, header, number, file.size());
  set.storage.bytes += file.size();
  const auto added = std::span(set.writers).last(ranks.size());
  for (std::size_t at = 0; at < ranks.size(); ++at) {
    if (header.names_global_ranks && added[at].rank.global_rank != ranks[at]) {
      fail(ErrorCode::damaged, "it holds rank {} where the rank map has {}",
           added[at].rank.global_rank, ranks[at]);
    }
    added[at].rank.global_rank = ranks[at];
  }
}

// Other writers put their own additions in the same place.
std::optional<Annex> read_annex(const FileHeader& header, ByteSource& file) {
  const std::uint64_t length = header.bytes - header.tables_end;
  std::string bytes(std::min<std::uint64_t>(length, belay_magic.size()), '\0');
  file.read(header.tables_end, writable_bytes_of(bytes));
  if (bytes != belay_magic) return std::nullopt;
  if (length > header_bytes + most_catalog_bytes + most_replicated_bytes) {
    fail(ErrorCode::damaged, "belay's part of its header claims {}", format_bytes(length));
  }
  bytes.resize(length);
  file.read(header.tables_end, writable_bytes_of(bytes));
  return decode_annex(bytes);
}

void require_fit(const Catalog& catalog, const Tables& tables, std::uint64_t rows) {
  const auto fits = [&](std::size_t array, const Column& column) {
    return catalog.contents.arrays[array].rows == rows &&
           catalog.specs[array]->row_bytes == column.row_bytes;
  };
  if (static_cast<std::size_t>(catalog.contents.ranks) != tables.ranks.size() ||
      !std::ranges::equal(column_arrays(catalog), tables.columns, fits)) {
    fail(ErrorCode::damaged, "belay's part of its header does not fit its columns");
  }
}

template <class T>
void put_all(MessageWriter& out, const std::vector<T>& items) {
  out.put(items.size());
  for (const T& item : items) out.put(item);
}

template <class T>
void get_all(MessageReader& in, std::vector<T>& items) {
  items.resize(in.get<std::size_t>());
  for (T& item : items) item = in.get<T>();
}

}  // namespace

PartFiles::PartFiles(const std::filesystem::path& path, FileSystem& files, int retries)
    : files_(files), retries_(retries) {
  std::error_code error;
  path_ = std::filesystem::absolute(path, error);  // The working folder may change.
  if (error) path_ = path;
}

std::string PartFiles::name_of(std::int32_t number) const {
  return fmt::format("{}#{}", printable(path_.filename().string()), number);
}

ByteSource& PartFiles::get(std::optional<std::int32_t> number) {
  if (const auto found = open_.find(number); found != open_.end()) return *found->second;
  std::filesystem::path path = path_;
  if (number) {
    const auto is_missing = [&] {
      return !with_retries(retries_, [&] { return files_.status(path).exists(); });
    };
    const std::string suffix = fmt::format("#{}", *number);
    path += suffix;
    // Through a link to the map, the partitions may lie beside its target.
    std::error_code ignored;
    if (is_missing()) path = std::filesystem::canonical(path_, ignored).concat(suffix);
    if (ignored || is_missing()) fail(ErrorCode::damaged, "it is missing");
  }
  if (open_.size() >= most_open_parts) open_.clear();
  return *open_.emplace(number, std::make_unique<FileSource>(path, files_, retries_)).first->second;
}

FileSet::FileSet(PartFiles& files) {
  const FileHeader named(files.get({}));
  storage.bytes = files.get({}).size();
  Tables tables;
  std::optional<Annex> stored;
  if (is_rank_map(named)) {
    for (const auto& members : read_rank_map(named, files.get({}))) {
      const std::int32_t number = members.first;
      if (const auto error = attempt(
              [&] { add_partition(*this, tables, files.get(number), number, members.second); })) {
        fail(error->code(), "its partition {}: {}", files.name_of(number), error->cause());
      }
    }
    storage.subfiles = static_cast<int>(parts.size());
    std::ranges::sort(writers, {}, [](const Writer& writer) { return writer.rank.global_rank; });
  } else {
    tables = named;
    storage.byte_order = named.order;
    add_part(*this, named, {}, storage.bytes);
    stored = read_annex(named, files.get({}));
  }
  tables.ranks.clear();
  std::uint64_t rows = 0;
  for (Writer& writer : writers) {
    writer.first_row = rows;
    rows += writer.rank.rows;
    tables.ranks.push_back(writer.rank);
  }
  if (stored) require_fit(stored->catalog, tables, rows);
  annex = stored ? std::move(*stored) : Annex{catalog_of(tables), {}};
  columns = std::move(tables.columns);
}

FileSet::FileSet(const std::string& head) {
  MessageReader in(head.substr(little_magic.size()));
  storage.compression = in.get<Compression>();
  storage.byte_order = in.get<std::endian>();
  storage.subfiles = in.get<int>();
  storage.bytes = in.get<std::uint64_t>();
  annex = decode_annex(in.get_text());
  get_all(in, parts);
  get_all(in, writers);
  while (!in.done()) columns.push_back({{}, 0, in.get<std::uint64_t>()});
}

std::string FileSet::encode() const {
  MessageWriter out;
  out.put(storage.compression).put(storage.byte_order).put(storage.subfiles).put(storage.bytes);
  out.put_text(encode_annex(annex));
  put_all(out, parts);
  put_all(out, writers);
  for (const Column& column : columns) out.put(column.row_bytes);
  return std::string(little_magic) + out.bytes();
}

}  // namespace belay::detail::gio
