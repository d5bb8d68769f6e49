#include "base/fail.hpp"
#include "belay/node_copies.hpp"
#include "fuzz/target.hpp"
#include "node/part_format.hpp"
#include "support/support.hpp"

// An input is the front of a part's header, and then its blocks.

namespace belay::test {
namespace {

using detail::part_header_bytes;

constexpr std::size_t front_bytes = 256;
constexpr std::size_t slot_at = 82;
constexpr std::size_t rank_at = 98;
constexpr std::size_t number_at = 102;
constexpr std::size_t bytes_at = 110;
constexpr std::size_t digest_at = 118;

Options slot_options(const Path& folder) {
  return {.node = {.directory = folder,
                   .redundancy = no_redundancy,
                   .ranks_per_node = 1,
                   .background = false,
                   .run_name = "test"},
          .logger = [](Severity, std::string_view) {},
          .read_environment = false};
}

std::vector<std::string> node_seeds(const Path& folder) {
  save_varied_state(slot_options(folder));
  std::vector<std::string> seeds;
  for (const Path& parent : {folder, Path(BELAY_TEST_FOLDER) / "node/golden"}) {
    for (const auto& entry : std::filesystem::recursive_directory_iterator(parent)) {
      if (!entry.path().filename().string().starts_with("slot-")) continue;
      std::string part = read_file(entry);
      const std::uint64_t bytes = FileBytes{part}.get(bytes_at);
      if (bytes == 0 || bytes > 4096) continue;
      seeds.push_back(part.substr(0, front_bytes) + part.substr(part_header_bytes, bytes));
    }
  }
  return seeds;
}

void write_part(const std::string& input, const Path& run) {
  std::string front = input.substr(0, front_bytes);
  std::string blocks = input.substr(front.size(), detail::block_bytes);
  front.resize(part_header_bytes);
  const FileBytes header{front};
  std::vector<std::uint64_t> checksums;
  if (!blocks.empty())
    checksums = {detail::block_checksum(FileBytes{blocks}.range(0, blocks.size()))};
  // An input whose digest is 0 keeps the size that it claims.
  if (header.get(digest_at) != 0) header.set(bytes_at, blocks.size());
  header.set(digest_at, detail::digest_of(checksums));
  header.set(part_header_bytes - 8, detail::xxh3(header.range(0, part_header_bytes - 8)));
  const auto number = [&](std::size_t at) { return static_cast<int>(header.get(at, 4)); };
  const std::string table = detail::encode_table(checksums);
  write_file(run / detail::PartName{number(slot_at), number(rank_at), number(number_at)}.text(),
             front + blocks + table + table + front);
}

void run_node(const std::string& input, const Path& folder) {
  const Path run = folder / detail::node_folder_name(0) / "run-1b59c92b905a1d87";
  std::filesystem::create_directories(run);
  write_part(input, run);
  std::ignore = verify_node_runs(folder);

  Registry state;
  Service service(MPI_COMM_SELF, state, slot_options(folder));
  const auto error = detail::attempt([&] {
    if (!service.try_resume({.extra = RestoreOptions::Extra::adopt})) {
      throw Error(ErrorCode::nothing_to_restore, "the part was passed over");
    }
  });
  service.close();
  if (error) throw Error(*error);
}

}  // namespace

FuzzTarget node_target() { return {"node", node_seeds, run_node}; }

}  // namespace belay::test
