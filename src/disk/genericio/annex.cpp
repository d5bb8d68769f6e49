#include "disk/genericio/annex.hpp"

#include "encode/block_pass.hpp"
#include "io/codec.hpp"

namespace belay::detail::gio {

std::string encode_annex(const Annex& annex) {
  const std::string catalog = encode_catalog(annex.catalog);
  return encode_header({.catalog_offset = header_bytes,
                        .catalog_bytes = catalog.size(),
                        .catalog_checksum = xxh3(bytes_of(catalog))}) +
         catalog + annex.replicated;
}

Annex decode_annex(std::string_view bytes) {
  Decoder in(bytes);
  const Header header = decode_header(in.raw(header_bytes));
  Annex annex{decode_catalog(header, in.raw(header.catalog_bytes)),
              std::string(bytes.substr(header_bytes + header.catalog_bytes))};
  std::uint64_t expected = 0;
  for (std::size_t array = 0; array < annex.catalog.specs.size(); ++array) {
    if (annex.catalog.specs[array]->has(replicated)) expected += annex.catalog.array_bytes(array);
  }
  if (annex.replicated.size() != expected || header.features != 0) {
    fail(ErrorCode::damaged, "belay's part of its header does not hold what it claims");
  }
  return annex;
}

}  // namespace belay::detail::gio
