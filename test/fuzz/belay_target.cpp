#include "disk/folder/names.hpp"
#include "disk/native/layout.hpp"
#include "encode/block_pass.hpp"
#include "fuzz/target.hpp"
#include "io/codec.hpp"
#include "support/support.hpp"

namespace belay::test {
namespace {

using detail::record_bytes;

std::vector<std::string> belay_seeds(const Path& folder) {
  const Path golden = Path(BELAY_TEST_FOLDER) / "disk/golden";
  std::vector<std::string> seeds;
  for (const char* name : {"v1-big-endian-plain.belay", "v1-zstd.belay", "v1-subfiles.belay"}) {
    seeds.push_back(read_file(golden / name));
  }
  seeds.insert(seeds.begin(), read_file(Path(BELAY_TEST_FOLDER) / "fields/golden/fields-v1.belay"));
  for (const char* name : {"data-0", "data-1"}) {
    (seeds.back() += next_file) +=
        read_file(golden / "v1-subfiles.belay.22252c1d36b7b41d.parts" / name);
  }
  for (const Compression compression : {Compression::none, Compression::lz4}) {
    const Path runs = folder / std::to_string(seeds.size());
    save_varied_state({.disk = {.directory = runs, .compression = compression, .md5 = true}});
    seeds.push_back(read_file(runs / "step-00000001.belay"));
  }
  return seeds;
}

void mend_record(const FileBytes& file, std::uint64_t offset, std::uint64_t file_id) {
  file.set(offset + 32, detail::xxh3(file.range(offset, 32), file_id + offset));
}

void mend_segment(const FileBytes& file, const detail::WriterRecord& segment, std::size_t arrays,
                  std::uint64_t file_id) {
  for (std::uint64_t at = 0; at < arrays + std::min<std::uint64_t>(segment.blocks, 100); ++at) {
    const std::uint64_t record = segment.offset + (at * record_bytes);
    if (at >= arrays) {
      const auto data = file.range(file.get(record), file.get(record + 8));
      const std::vector<std::byte> plain = unpacked(data);
      const std::span<const std::byte> block = plain.empty() ? data : plain;
      if (!block.empty() && block.size() <= detail::block_bytes) {
        file.set(record + 16, detail::block_checksum(block));
      }
      file.set(record + 24, plain.empty() && file.get(record + 24) == 0 ? 0 : detail::xxh3(data));
    }
    mend_record(file, record, file_id);
  }
}

void run_belay(const std::string& input, const Path& folder) {
  std::vector<std::string> files = files_in(input);
  const FileBytes main{files[0]};
  mend_belay_head(main, 0);
  // The first thing that a reader does too, so its refusal is the reader's.
  const detail::Header header = detail::decode_header(files[0]);
  const std::string_view rest = std::string_view(files[0]).substr(
      std::min<std::uint64_t>(header.catalog_offset, files[0].size()));
  const detail::Catalog catalog = decode_catalog(header, rest.substr(0, header.catalog_bytes));
  for (int writer = 0; writer < std::min(catalog.contents.ranks, 100); ++writer) {
    const std::uint64_t at = header.directory_offset() + (writer * record_bytes);
    mend_record(main, at, header.file_id);
    const detail::WriterRecord segment{main.get(at), main.get(at + 8), main.get(at + 16)};
    if (segment.file >= files.size()) continue;
    mend_segment({files[segment.file]}, segment, catalog.specs.size(), header.file_id);
  }
  write_file(folder / "input", files[0]);
  for (std::size_t at = 1; at < files.size() && !catalog.subfile_folder.empty(); ++at) {
    std::error_code error;
    std::filesystem::create_directory(folder / catalog.subfile_folder, error);
    if (!error)
      write_file(folder / catalog.subfile_folder / detail::subfile_name(at - 1), files[at]);
  }
  use_checkpoint(folder / "input");
}

}  // namespace

FuzzTarget belay_target() { return {"belay", belay_seeds, run_belay}; }

}  // namespace belay::test
