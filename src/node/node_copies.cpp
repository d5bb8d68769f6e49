#include "belay/node_copies.hpp"

#include <algorithm>
#include <map>

#include "base/float_env.hpp"
#include "node/image.hpp"
#include "node/node_folders.hpp"

namespace belay::detail {
namespace {

namespace fs = std::filesystem;

constexpr std::size_t most_blocks_named = 16;  // Per file.

// A block of rests may hold several arrays.
void name_arrays(const StoredImage& image, std::uint64_t block, const NodeDamage& damage,
                 std::vector<NodeDamage>& all) {
  const std::uint64_t start = block * block_bytes;
  for (std::size_t array = 0; array < image.layout().arrays.size(); ++array) {
    const ImageLayout::Array& where = image.layout().arrays[array];
    const auto note = [&](std::uint64_t offset, std::uint64_t bytes, std::uint64_t in_array) {
      if (std::max(start, offset) >= std::min(start + block_bytes, offset + bytes)) return;
      all.push_back(damage);
      all.back().array = image.manifest().arrays[array].spec->name;
      all.back().offset = in_array + std::max(start, offset) - offset;
    };
    note(where.blocks_offset, where.blocks_bytes, 0);
    note(where.rest_offset, where.rest_bytes, where.blocks_bytes);
  }
}

std::vector<NodeDamage> damage_in(const FoundPart& part, FileSystem& files) {
  std::vector<NodeDamage> all;
  const auto damage_of = [&](std::string cause) {
    return NodeDamage{.path = part.path, .rank = part.name.rank, .cause = std::move(cause)};
  };
  const auto error = attempt([&] {
    PartReader reader(files, part.path, *part.header);
    const PartDamage found = reader.check();
    for (const std::string& cause : found.framing) all.push_back(damage_of(cause));
    if (found.blocks.empty()) return;
    std::optional<StoredImage> image;
    if (part.name.number == 0) std::ignore = attempt([&] { image.emplace(std::move(reader)); });
    const std::size_t named = std::min(found.blocks.size(), most_blocks_named);
    for (const std::uint64_t block : std::span(found.blocks).first(named)) {
      const NodeDamage damage =
          damage_of(fmt::format("the block at offset {} of the file is damaged",
                                part_header_bytes + (block * block_bytes)));
      const std::size_t before = all.size();
      if (image) name_arrays(*image, block, damage, all);
      if (all.size() == before) all.push_back(damage);
    }
    if (const std::size_t more = found.blocks.size() - named; more > 0) {
      all.push_back(damage_of(fmt::format("{} more blocks are damaged", more)));
    }
  });
  if (error) all.push_back(damage_of(error->cause()));
  return all;
}

// By first stamp and stamp, newest first.
using Copies = std::map<std::pair<std::int64_t, std::int64_t>, NodeCopy, std::greater<>>;

void add_part(NodeRun& run, Copies& copies, const FoundPart& part, bool verify, FileSystem& files) {
  const FileStatus status = files.status(part.path);
  run.bytes += status.bytes;
  if (part.problem && (status.exists() || !run.live)) {
    run.damage.push_back(
        {.path = part.path, .rank = part.name.rank, .cause = part.problem->cause()});
  }
  if (!part.header) return;
  run.identity = part.header->identity;
  if (part.header->state == PartState::blank) return;

  const SlotCopy& stored = part.header->copy;
  const NodeCopy first{stored.info, stored.ranks, 0, stored.scheme};
  NodeCopy& copy = copies.try_emplace({stored.first_stamp, stored.stamp}, first).first->second;
  copy.committed = copy.committed || part.is_committed();
  copy.ranks_here += part.name.number == 0 ? 1 : 0;
  copy.bytes += status.bytes;
  if (!verify) return;
  const std::vector<NodeDamage> damage = damage_in(part, files);
  if (run.live && !find_part(files, part.path, part.name).is_of(stored)) return;
  run.damage.insert(run.damage.end(), damage.begin(), damage.end());
}

void add_parts(NodeRun& run, const std::vector<fs::path>& paths, bool verify, FileSystem& files) {
  Copies copies;
  for (const fs::path& path : paths) {
    const auto name = PartName::parse(path.filename());
    if (name) add_part(run, copies, find_part(files, path, *name), verify, files);
  }
  for (const auto& [stamps, copy] : copies) run.copies.push_back(copy);
}

std::vector<NodeRun> inspect(fs::path path, bool verify) {
  const DefaultFloatEnv float_env;
  const auto files = make_posix_file_system();
  path = path.lexically_normal();
  if (!path.has_filename()) path = path.parent_path();
  if (PartName::parse(path.filename()) && is_own_file(path)) {
    NodeRun run{.name = path.parent_path().filename(),
                .live = is_claimed(path.parent_path() / node_lock_name)};
    add_parts(run, {path}, verify, *files);
    return {run};
  }
  std::map<std::string, NodeRun> by_name;
  for (const fs::path& folder : run_folders_at(path, *files)) {
    NodeRun& run = by_name.try_emplace(folder.filename(), NodeRun{folder.filename()}).first->second;
    run.folders.push_back(folder);
    run.live = run.live || is_claimed(folder / node_lock_name);
  }
  std::vector<NodeRun> runs;
  for (auto& [name, run] : by_name) {
    std::vector<fs::path> paths;
    for (const fs::path& folder : run.folders) {
      for (const std::string& file : files->list(folder)) paths.push_back(folder / file);
    }
    add_parts(run, paths, verify, *files);
    runs.push_back(std::move(run));
  }
  return runs;
}

void remove_run(const NodeRun& run) {
  const DefaultFloatEnv float_env;
  const auto files = make_posix_file_system();
  std::vector<std::unique_ptr<Claim>> locks;
  for (const fs::path& folder : run.folders) {
    if (!is_run_folder_name(folder.filename().native()) || !is_own_folder(folder)) {
      fail(ErrorCode::invalid_argument, {.path = folder}, "it is no folder of a run of this user");
    }
    locks.push_back(files->claim(folder / node_lock_name,
                                 {.timeout = DiskOptions{}.claim_timeout, .is_private = true}));
  }
  for (const fs::path& folder : run.folders) {
    for (const std::string& name : files->list(folder)) {
      if (PartName::parse(name) || name.starts_with(restore_mark_prefix))
        files->remove(folder / name);
    }
  }
  locks.clear();
  for (const fs::path& folder : run.folders) remove_if_empty(folder);
}

}  // namespace
}  // namespace belay::detail

namespace belay {

std::filesystem::path default_node_directory() { return detail::default_node_root(); }

std::vector<NodeRun> list_node_runs(const std::filesystem::path& path) {
  return detail::inspect(path, false);
}

std::vector<NodeRun> verify_node_runs(const std::filesystem::path& path) {
  return detail::inspect(path, true);
}

void remove_node_run(const NodeRun& run) { detail::remove_run(run); }

}  // namespace belay
