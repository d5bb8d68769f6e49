#include "belay/inspect.hpp"
#include "disk/genericio/format.hpp"
#include "disk/native/layout.hpp"
#include "fuzz/target.hpp"
#include "genericio/gio_sample.hpp"
#include "support/support.hpp"

namespace belay::test {
namespace {

using detail::gio::crc64;

std::vector<std::string> genericio_seeds(const Path& folder) {
  const Path path = folder / "seed";
  const std::vector<GioColumn> columns{{"i32", 2}, {"a/b", 3 + 4 + 32, 4, 2}};
  std::vector<std::string> seeds;
  for (const GioSample& sample :
       std::vector<GioSample>{{.rows = {3, 0, 2}, .columns = columns, .has_reversed_coords = true},
                              {.rows = {3},
                               .columns = columns,
                               .is_big_endian = true,
                               .global_bytes = 104,
                               .column_bytes = 272,
                               .rank_bytes = 40},
                              {.rows = {70, 1}, .columns = columns, .blocks = GioBlocks::blosc},
                              {.rows = {9},
                               .columns = columns,
                               .is_big_endian = true,
                               .blocks = GioBlocks::blosc_copied},
                              {.rows = {1, 2, 3, 0, 1},
                               .columns = {{"x"}},
                               .blocks = GioBlocks::blosc,
                               .partitions = 2}}) {
    sample.write(path);
    seeds.push_back(read_file(path));
    for (int at = 0; at < sample.partitions; ++at) {
      (seeds.back() += next_file) += read_file(path.string() + "#" + std::to_string(at));
    }
  }
  save_varied_state({.disk = {.directory = folder / "runs"}}, false);
  convert_checkpoint(folder / "runs/step-00000001.belay", path, {.format = FileFormat::genericio});
  seeds.push_back(read_file(path));
  return seeds;
}

void mend_crc(std::string& text, std::uint64_t start, std::uint64_t bytes) {
  const FileBytes file{text};
  if (file.holds(start, bytes)) file.set(start + bytes, ~crc64(file.range(start, bytes)));
}

void mend_genericio(std::string& text) {
  const FileBytes file{text, text.starts_with("HACC01B")};
  const std::uint64_t columns = file.get(48);
  const std::uint64_t block_record_bytes = file.get(96) >= 168 ? file.get(152) : 0;
  for (std::uint64_t at = 0; at < std::min<std::uint64_t>(file.get(72), 30); ++at) {
    const std::uint64_t rank = file.get(88) + (at * file.get(80));
    std::uint64_t start = file.get(rank + 32);
    for (std::uint64_t column = 0; column < std::min<std::uint64_t>(columns, 30); ++column) {
      std::uint64_t bytes =
          file.get(rank + 24) * file.get(file.get(64) + (column * file.get(56)) + 264);
      if (block_record_bytes != 0) {
        const std::uint64_t record =
            file.get(160) + (((at * columns) + column) * block_record_bytes);
        start = file.get(record + 32);
        bytes = file.get(record + 40);
        if (file.get(record) != 0)
          file.set(start, crc64(unpacked(file.range(start + 8, bytes - 8))));
      }
      mend_crc(text, start, bytes);
      start += bytes + 8;
    }
  }
  if (const auto annex = text.find(detail::belay_magic); annex != std::string::npos) {
    mend_belay_head({text}, annex);
  }
  mend_crc(text, 0, file.get(8));
}

void run_genericio(const std::string& input, const Path& folder) {
  std::vector<std::string> files = files_in(input);
  for (std::size_t at = 0; at < files.size(); ++at) {
    mend_genericio(files[at]);
    write_file(folder / (at == 0 ? "input" : "input#" + std::to_string(at - 1)), files[at]);
  }
  use_checkpoint(folder / "input");
}

}  // namespace

FuzzTarget genericio_target() { return {"genericio", genericio_seeds, run_genericio}; }

}  // namespace belay::test
