#include "disk/genericio/writer.hpp"

#include <map>

#include "base/text.hpp"
#include "disk/draft.hpp"
#include "disk/folder/names.hpp"
#include "disk/genericio/annex.hpp"
#include "disk/genericio/mapping.hpp"
#include "disk/write_checkpoint.hpp"
#include "io/appender.hpp"
#include "io/codec.hpp"

namespace belay::detail::gio {
namespace {

using Arrays = std::vector<std::size_t>;
using RowsByRank = std::vector<std::uint64_t>;

std::string names_of(const Catalog& catalog, const Arrays& arrays) {
  constexpr std::size_t most_named = 8;
  std::string text;
  for (std::size_t at = 0; at < std::min(arrays.size(), most_named); ++at) {
    text += fmt::format("{}'{}'", at == 0 ? "" : ", ", catalog.specs[arrays[at]]->name);
  }
  if (arrays.size() > most_named) text += fmt::format(" and {} more", arrays.size() - most_named);
  return text;
}

[[noreturn]] void refuse(ErrorCode code, const std::string& cause) {
  fail(code,
       "{}. Convert to HDF5 instead, or restore just the arrays that you want "
       "(RestoreOptions::only) and convert a checkpoint of those",
       cause);
}

// Without what only belay's own files have.
Catalog bare_catalog(const CheckpointFile& source) {
  Catalog catalog;
  catalog.contents = source.contents();
  for (StoredArray& array : catalog.contents.arrays) {
    array.md5.clear();
    catalog.specs.push_back(source.spec(catalog.specs.size()));
  }
  return catalog;
}

RowsByRank shared_cut(CheckpointFile& source, const Catalog& catalog) {
  std::map<RowsByRank, Arrays> cuts;
  Arrays patches;
  for (const std::size_t array : column_arrays(catalog)) {
    if (catalog.specs[array]->has(keyed)) patches.push_back(array);
    RowsByRank rows(catalog.contents.ranks);
    std::uint64_t next = 0;
    for (int writer = 0; writer < catalog.contents.ranks; ++writer) {
      const RowRange range = source.written_rows(array, writer);
      next = range.first == next ? next + range.count : UINT64_MAX;
      rows[writer] = range.count;
    }
    if (next != catalog.contents.arrays[array].rows) {
      fail(ErrorCode::damaged, {.array = catalog.specs[array]->name, .path = source.path()},
           "its writers' rows do not lie end to end");
    }
    cuts[std::move(rows)].push_back(array);
  }
  if (!patches.empty()) {
    refuse(ErrorCode::schema_mismatch,
           "GenericIO has no patches or fields, such as " + names_of(catalog, patches));
  }
  if (cuts.empty()) {
    refuse(ErrorCode::schema_mismatch, "GenericIO needs an array that is not replicated");
  }
  const auto usual =
      std::ranges::max_element(cuts, {}, [](const auto& cut) { return cut.second.size(); });
  Arrays others;
  for (const auto& [rows, arrays] : cuts) {
    if (rows != usual->first) others.insert(others.end(), arrays.begin(), arrays.end());
  }
  if (others.empty()) return usual->first;
  refuse(ErrorCode::schema_mismatch,
         fmt::format("GenericIO needs one layout, but the rows of {} differ from those of {}",
                     names_of(catalog, others), names_of(catalog, usual->second)));
}

void require_names(const Catalog& catalog, const Arrays& arrays, const Tables& tables) {
  Arrays unfit;
  for (std::size_t at = 0; at < arrays.size(); ++at) {
    const std::string& name = tables.columns[at].name;
    if (name.size() > name_bytes || name.find('\0') != std::string::npos ||
        (name == partition_column && tables.ranks.size() == 1)) {
      unfit.push_back(arrays[at]);
    }
  }
  if (unfit.empty()) return;
  refuse(ErrorCode::schema_mismatch,
         fmt::format("a GenericIO name has at most {} bytes and is not '{}', unlike {}", name_bytes,
                     partition_column, names_of(catalog, unfit)));
}

// Empty if the tables say it all.
std::string annex_for(CheckpointFile& source, const Catalog& catalog, const Tables& tables) {
  if (encode_catalog(catalog_of(tables)) == encode_catalog(catalog)) return {};
  Arrays arrays;
  std::uint64_t total = 0;
  for (std::size_t array = 0; array < catalog.specs.size(); ++array) {
    if (!catalog.specs[array]->has(replicated)) continue;
    arrays.push_back(array);
    total += catalog.array_bytes(array);
  }
  if (total > most_replicated_bytes) {
    std::ranges::sort(arrays, std::greater{},
                      [&](std::size_t at) { return catalog.array_bytes(at); });
    refuse(ErrorCode::limit_exceeded,
           fmt::format("a GenericIO header takes up to {} of replicated data, but {} have {}",
                       format_bytes(most_replicated_bytes), names_of(catalog, arrays),
                       format_bytes(total)));
  }
  Annex annex{catalog, {}};
  for (const std::size_t array : arrays) {
    const std::uint64_t bytes = catalog.array_bytes(array);
    annex.replicated.resize(annex.replicated.size() + bytes);
    source.read_bytes(array, 0, writable_bytes_of(annex.replicated).last(bytes));
  }
  return encode_annex(annex);
}

// In this machine's byte order, as the data is.
std::string header_for(const Tables& tables, std::string_view annex) {
  std::string out(std::endian::native == std::endian::little ? little_magic : big_magic);
  out.resize(word_bytes);
  const auto put = [&](const auto&... fields) {
    (out.append(reinterpret_cast<const char*>(&fields), sizeof fields), ...);
  };
  const std::uint64_t columns = tables.columns.size();
  const std::uint64_t ranks = tables.ranks.size();
  const std::uint64_t ranks_start = global_bytes + (columns * column_bytes);
  const std::uint64_t bytes = ranks_start + (ranks * rank_bytes) + annex.size();
  std::uint64_t rows = 0;
  for (const Rank& rank : tables.ranks) rows += rank.rows;
  put(bytes, rows, tables.dims, columns, column_bytes, global_bytes, ranks, rank_bytes, ranks_start,
      global_bytes, tables.origin, tables.scale);
  out.resize(global_bytes);  // No block table.
  std::uint64_t row_bytes = 0;
  for (const Column& column : tables.columns) {
    out.append(column.name).append(name_bytes - column.name.size(), '\0');
    put(column.flags, column.row_bytes, column.element_bytes);
    row_bytes += column.row_bytes;
  }
  std::uint64_t start = bytes + crc_bytes;
  for (const Rank& rank : tables.ranks) {
    put(rank.coords, rank.rows, start, rank.global_rank);
    start += (rank.rows * row_bytes) + (columns * crc_bytes);
  }
  return out.append(annex);
}

void append_crc(Appender& out, std::uint64_t crc) {
  out.append(bytes_of(Encoder().u64(~crc).bytes()));
}

void append_blocks(Appender& out, CheckpointFile& source, const Catalog& catalog,
                   const Arrays& arrays, const RowsByRank& cut, const ProgressCallback& progress) {
  std::uint64_t total = 0;
  for (const std::size_t array : arrays) total += catalog.array_bytes(array);
  std::vector<std::byte> buffer(std::min(total, std::uint64_t{1} << 20));
  std::uint64_t done = 0;
  std::uint64_t first_row = 0;
  for (const std::uint64_t rows : cut) {
    for (const std::size_t array : arrays) {
      const std::uint64_t row_bytes = catalog.specs[array]->row_bytes;
      const std::uint64_t end = (first_row + rows) * row_bytes;
      std::uint64_t crc = 0;
      for (std::uint64_t offset = first_row * row_bytes; offset < end; offset += buffer.size()) {
        const auto piece =
            std::span(buffer).first(std::min<std::uint64_t>(buffer.size(), end - offset));
        source.read_bytes(array, offset, piece);
        crc = crc64(piece, crc);
        out.append(piece);
        if (progress) progress(done += piece.size(), total);
      }
      append_crc(out, crc);
    }
    first_row += rows;
  }
}

}  // namespace

void write(CheckpointFile& source, const std::filesystem::path& path, FileSystem& files,
           const ProgressCallback& progress) {
  validate_target(path, files);
  const auto partial = partial_path(path, draw_file_id());
  try {
    const Catalog catalog = bare_catalog(source);
    const Arrays arrays = column_arrays(catalog);
    const RowsByRank cut = shared_cut(source, catalog);
    const Tables tables = tables_of(catalog, cut);
    require_names(catalog, arrays, tables);
    const std::string header = header_for(tables, annex_for(source, catalog, tables));

    const auto file = files.open(partial, OpenMode::create);
    Appender out(*file, 0, 0);
    out.append(bytes_of(header));
    append_crc(out, crc64(bytes_of(header)));
    append_blocks(out, source, catalog, arrays, cut, progress);
    out.flush();
    file->sync();
    file->close();
    replace_checkpoint(partial, path, files);
  } catch (...) {
    (void)attempt([&] { files.remove(partial); });
    throw current_error({.path = path});
  }
}

}  // namespace belay::detail::gio
