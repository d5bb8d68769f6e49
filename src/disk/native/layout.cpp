#include "disk/native/layout.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "belay/limits.hpp"
#include "disk/folder/names.hpp"
#include "encode/block_pass.hpp"
#include "encode/md5.hpp"
#include "io/description.hpp"

namespace belay::detail {
namespace {

constexpr std::uint64_t known_features =
    feature::compressed | feature::subfiles | feature::data_in_hdf5 | feature::fields;
constexpr int checksum_algorithm = 1;
constexpr std::size_t sealed_bytes = record_bytes - 8;
constexpr std::array stored_compressions{Compression::none, Compression::lz4, Compression::zstd};
/// Of a whole checkpoint. Sums of such numbers do not overflow.
constexpr std::uint64_t most_bytes = std::uint64_t{1} << 60;

void put_word(std::uint64_t value, std::byte* at) {
  for (int byte = 0; byte < 8; ++byte) at[byte] = static_cast<std::byte>(value >> (8 * byte));
}

std::uint64_t get_word(const std::byte* at) {
  std::uint64_t value = 0;
  for (int byte = 0; byte < 8; ++byte) value |= static_cast<std::uint64_t>(at[byte]) << (8 * byte);
  return value;
}

void decode_subfiles(Decoder& in, const Header& header, Catalog& catalog) {
  catalog.subfile_folder = in.text();
  catalog.subfile_bytes.resize(in.count(catalog.contents.ranks, "subfiles"));
  std::uint64_t total = 0;
  for (std::uint64_t& bytes : catalog.subfile_bytes) {
    bytes = in.u64();
    if (bytes > most_bytes - total) fail(ErrorCode::damaged, "it claims a subfile of {} B", bytes);
    total += bytes;
  }
  const bool sound =
      header.has(feature::subfiles)
          ? !catalog.subfile_bytes.empty() && is_subfile_folder(catalog.subfile_folder)
          : catalog.subfile_bytes.empty() && catalog.subfile_folder.empty();
  if (!sound) fail(ErrorCode::damaged, "its list of subfiles makes no sense");
}

void decode_arrays(Decoder& in, Catalog& catalog) {
  std::uint64_t total = 0;
  for (std::size_t left = in.count(limits::arrays, "arrays"); left > 0; --left) {
    SpecPtr spec = decode_spec(in);
    const std::uint64_t rows = in.u64();
    std::string md5 = in.text();
    const ErrorSite site = at_array(spec->name);
    if (!catalog.specs.empty() && catalog.specs.back()->name >= spec->name) {
      fail(ErrorCode::damaged, site, "it is out of order");
    }
    if (rows > (most_bytes - total) / spec->row_bytes) {
      fail(ErrorCode::damaged, site, "it claims {} rows", rows);
    }
    if (!md5.empty() && !is_hexadecimal(md5, Md5::hex_digits)) {
      fail(ErrorCode::damaged, site, "its MD5 is not one");
    }
    total += rows * spec->row_bytes;
    catalog.add(std::move(spec), rows, std::move(md5));
  }
}

Catalog decode_verified_catalog(const Header& header, Decoder in) {
  Catalog catalog;
  Contents& contents = catalog.contents;
  contents.info = decode_info(in);
  contents.schema_version = in.u32();
  const std::uint32_t writers = in.u32();
  if (writers == 0 || writers > limits::ranks) {
    fail(ErrorCode::damaged, "it claims {} writers", writers);
  }
  contents.ranks = static_cast<int>(writers);
  contents.failed = in.flag();
  catalog.permanent = in.flag();
  catalog.number = in.u64();
  const std::size_t compression = in.u8();
  const int algorithm = in.u8();
  const std::size_t bytes_in_block = in.u32();
  if (compression >= stored_compressions.size() || algorithm != checksum_algorithm ||
      bytes_in_block != block_bytes) {
    fail(ErrorCode::too_new,
         "a newer belay wrote it, with compression {} and checksum {} on blocks of {} bytes",
         compression, algorithm, bytes_in_block);
  }
  catalog.compression = stored_compressions[compression];
  contents.attributes = decode_attributes(in);
  contents.conserved = decode_conserved(in);
  decode_subfiles(in, header, catalog);
  decode_arrays(in, catalog);
  contents.process_grid = decode_process_grid(in);
  return catalog;
}

}  // namespace

void Catalog::add(SpecPtr spec, std::uint64_t rows, std::string md5) {
  contents.arrays.push_back(stored_array(*spec, rows, std::move(md5)));
  specs.push_back(std::move(spec));
}

std::string encode_header(const Header& header) {
  Encoder out;
  out.raw(belay_magic).u32(header.version).u32(header.byte_order == std::endian::little ? 1 : 2);
  out.u64(header.features).u64(header.file_id);
  out.u64(header.catalog_offset).u64(header.catalog_bytes).u64(header.catalog_checksum);
  return out.u64(xxh3(bytes_of(out.bytes()))).bytes();
}

Header decode_header(std::string_view bytes) {
  if (bytes.size() < header_bytes) fail(ErrorCode::damaged, "it is cut short within its header");
  Decoder in(bytes);
  if (in.raw(belay_magic.size()) != belay_magic) {
    fail(ErrorCode::unknown_format, "it is not a belay checkpoint");
  }
  const std::uint32_t version = in.u32();
  const std::uint32_t order = in.u32();
  const Header header{version,  order == 1 ? std::endian::little : std::endian::big,
                      in.u64(), in.u64(),
                      in.u64(), in.u64(),
                      in.u64()};
  if (in.u64() != xxh3(bytes_of(bytes.substr(0, header_bytes - 8)))) {
    fail(ErrorCode::damaged, "its header does not match its checksum");
  }
  if (version > format_version) {
    fail(ErrorCode::too_new, "it has format version {}, and this belay reads up to {}", version,
         format_version);
  }
  if (header.has(~known_features)) {
    fail(ErrorCode::too_new, "it needs features of a newer belay (bits {:#x})",
         header.features & ~known_features);
  }
  if (version == 0 || (order != 1 && order != 2)) {
    fail(ErrorCode::damaged, "its header claims version {} and byte order {}", version, order);
  }
  if (header.catalog_offset < header_bytes || header.catalog_offset > most_bytes ||
      header.catalog_bytes > most_catalog_bytes) {
    fail(ErrorCode::damaged, "its header claims a catalog of {} at offset {}",
         format_bytes(header.catalog_bytes), header.catalog_offset);
  }
  return header;
}

std::string encode_catalog(const Catalog& catalog) {
  const Contents& contents = catalog.contents;
  Encoder out;
  encode(out, contents.info);
  out.u32(contents.schema_version).u32(contents.ranks);
  out.u8(contents.failed).u8(catalog.permanent).u64(catalog.number);
  out.u8(std::ranges::find(stored_compressions, catalog.compression) - stored_compressions.begin());
  out.u8(checksum_algorithm).u32(block_bytes);
  encode(out, contents.attributes);
  encode(out, contents.conserved);
  out.text(catalog.subfile_folder).u32(catalog.subfile_bytes.size());
  for (const std::uint64_t bytes : catalog.subfile_bytes) out.u64(bytes);
  out.u32(catalog.specs.size());
  for (std::size_t array = 0; array < catalog.specs.size(); ++array) {
    encode(out, *catalog.specs[array]);
    out.u64(contents.arrays[array].rows).text(contents.arrays[array].md5);
  }
  encode_process_grid(out, contents.process_grid);
  if (out.bytes().size() > most_catalog_bytes) {
    fail(ErrorCode::limit_exceeded, "the arrays' descriptions take {}, past the limit of {}",
         format_bytes(out.bytes().size()), format_bytes(most_catalog_bytes));
  }
  return out.bytes();
}

Catalog decode_catalog(const Header& header, std::string_view bytes) {
  if (xxh3(bytes_of(bytes)) != header.catalog_checksum) {
    fail(ErrorCode::damaged, "its catalog does not match its checksum");
  }
  try {
    return decode_verified_catalog(header, Decoder(bytes));
  } catch (const Error& error) {
    if (error.code() == ErrorCode::too_new || error.code() == ErrorCode::out_of_memory) throw;
    fail(ErrorCode::damaged, at_array(error.array()), "its catalog is invalid: {}", error.cause());
  }
}

StorageInfo storage_of(const Header& header, const Catalog& catalog,
                       std::uint64_t main_file_bytes) {
  StorageInfo storage{header.has(feature::data_in_hdf5) ? FileFormat::hdf5 : FileFormat::mpiio,
                      catalog.compression,
                      header.byte_order,
                      static_cast<int>(catalog.subfile_bytes.size()),
                      catalog.subfile_folder,
                      main_file_bytes,
                      catalog.number,
                      catalog.permanent};
  for (const std::uint64_t bytes : catalog.subfile_bytes) storage.bytes += bytes;
  return storage;
}

RecordBytes seal_record(const RecordWords& words, std::uint64_t seed) {
  RecordBytes bytes{};
  for (std::size_t word = 0; word < words.size(); ++word) put_word(words[word], &bytes[8 * word]);
  put_word(xxh3({bytes.data(), sealed_bytes}, seed), &bytes[sealed_bytes]);
  return bytes;
}

std::optional<RecordWords> unseal_record(std::span<const std::byte> bytes, std::uint64_t seed) {
  if (get_word(&bytes[sealed_bytes]) != xxh3(bytes.first(sealed_bytes), seed)) return std::nullopt;
  RecordWords words{};
  for (std::size_t word = 0; word < words.size(); ++word) words[word] = get_word(&bytes[8 * word]);
  return words;
}

}  // namespace belay::detail
