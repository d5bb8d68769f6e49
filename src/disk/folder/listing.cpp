#include "disk/folder/listing.hpp"

#include <algorithm>
#include <map>
#include <tuple>

#include "disk/byte_source.hpp"

namespace belay::detail {
namespace {

using Path = std::filesystem::path;

ListedCheckpoint entry_by_name(const Path& file, const std::optional<CheckpointName>& name) {
  ListedCheckpoint entry{.path = file};
  if (name) {
    entry.info.step = name->step;
    entry.storage.format = name->format;
    if (name->failed) entry.state = CheckpointState::failed;
  }
  return entry;
}

// By step first, which is all that a damaged file tells. Each run's files then take the places
// that they have among themselves in the order of their ids.
void sort_newest_first(std::vector<ListedCheckpoint>& entries) {
  std::ranges::sort(entries, std::greater{}, [](const ListedCheckpoint& entry) {
    return std::tie(entry.info.step, entry.path);
  });
  std::map<std::uint64_t, std::vector<std::size_t>> places_of_run;
  for (std::size_t place = 0; place < entries.size(); ++place) {
    if (entries[place].ranks > 0) places_of_run[entries[place].info.run].push_back(place);
  }
  for (const auto& [run, places] : places_of_run) {
    std::vector<ListedCheckpoint> members;
    members.reserve(places.size());
    for (const std::size_t place : places) members.push_back(std::move(entries[place]));
    std::ranges::sort(members, std::greater{}, [](const ListedCheckpoint& entry) {
      return std::tie(entry.info.id, entry.info.step, entry.path);
    });
    for (std::size_t at = 0; at < places.size(); ++at) entries[places[at]] = std::move(members[at]);
  }
}

/// The files whose names `wanted` accepts, newest first.
template <class Wanted>
std::vector<ListedCheckpoint> inspect_all(const Path& folder, FileSystem& files, int retries,
                                          Wanted wanted) {
  std::vector<ListedCheckpoint> entries;
  for (const std::string& text : with_retries(retries, [&] { return files.list(folder); })) {
    const auto name = parse_name(text);
    if (name && wanted(*name)) entries.push_back(inspect_file(folder / text, files, retries));
  }
  sort_newest_first(entries);
  return entries;
}

bool is_resumable(const CheckpointName& name) { return !name.failed && name.copy == 0; }

}  // namespace

Path free_name(const Path& folder, CheckpointName name, FileSystem& files) {
  while (files.status(folder / name.text()).is_taken()) ++name.copy;
  return folder / name.text();
}

ListedCheckpoint inspect_file(const Path& file, FileSystem& files, int read_retries) {
  ListedCheckpoint entry = entry_by_name(file, parse_name(file.filename().string()));
  const auto size_of = [&](const Path& path) {
    std::uint64_t bytes = 0;
    // What cannot be examined cannot be opened either, and that is reported.
    (void)attempt([&] { with_retries(read_retries, [&] { bytes = files.status(path).bytes; }); });
    return bytes;
  };
  entry.problem = attempt([&] {
    CheckpointFile checkpoint(file, files, read_retries);
    entry.info = checkpoint.contents().info;
    entry.ranks = checkpoint.contents().ranks;
    entry.storage = checkpoint.storage();
    if (checkpoint.contents().failed) entry.state = CheckpointState::failed;
    checkpoint.check_subfiles();
  });
  if (entry.problem && entry.problem->code() == ErrorCode::out_of_memory)
    throw Error(*entry.problem);
  if (entry.ranks == 0) entry.storage.bytes = size_of(file);
  entry.crashed_restores =
      static_cast<int>(std::min<std::uint64_t>(size_of(restoring_mark(file)), 1000));
  return entry;
}

std::vector<ListedCheckpoint> list_current(const Path& folder, FileSystem& files,
                                           int read_retries) {
  auto entries = inspect_all(folder, files, read_retries, is_resumable);
  std::erase_if(entries, [](const ListedCheckpoint& entry) {
    return entry.state != CheckpointState::current;
  });
  return entries;
}

std::vector<ListedCheckpoint> list_folder(const Path& folder, FileSystem& files, int read_retries) {
  const auto in_folder = inspect_all(folder, files, read_retries, [](const CheckpointName& name) {
    return name.failed || is_resumable(name);
  });
  std::vector<ListedCheckpoint> entries;
  for (const CheckpointState state : {CheckpointState::current, CheckpointState::failed}) {
    for (const ListedCheckpoint& entry : in_folder) {
      if (entry.state == state) entries.push_back(entry);
    }
  }

  const Path superseded = folder / superseded_name;
  if (files.status(superseded).kind == FileStatus::Kind::folder) {
    for (ListedCheckpoint& entry :
         inspect_all(superseded, files, read_retries, [](const auto&) { return true; })) {
      entry.state = CheckpointState::superseded;
      entries.push_back(std::move(entry));
    }
  }

  std::vector<ListedCheckpoint> unfinished;
  for (const std::string& text : files.list(folder)) {
    const auto name = parse_partial_name(text);
    if (!name) continue;
    ListedCheckpoint& entry = unfinished.emplace_back(entry_by_name(folder / text, name));
    entry.state = CheckpointState::unfinished;
    entry.storage.bytes = files.status(entry.path).bytes;
  }
  sort_newest_first(unfinished);
  entries.insert(entries.end(), unfinished.begin(), unfinished.end());
  return entries;
}

}  // namespace belay::detail
