#include "node/left_run.hpp"

#include <fmt/ranges.h>

#include <map>
#include <random>
#include <set>

#include "base/text.hpp"
#include "comm/exchange.hpp"
#include "comm/message.hpp"
#include "io/store.hpp"
#include "node/inventory.hpp"

namespace belay::detail {
namespace {

namespace fs = std::filesystem;

std::vector<FoundPart> parts_in(const fs::path& folder, FileSystem& files) {
  std::vector<FoundPart> parts;
  for (const std::string& text : files.list(folder)) {
    if (const auto name = PartName::parse(text))
      parts.push_back(find_part(files, folder / text, *name));
  }
  return parts;
}

// The newest committed copy in the folders of one name.
struct Sighting {
  std::int64_t stamp = 0;
  std::uint64_t run = 0;
  std::string identity{};
};
using Sightings = std::map<std::string, Sighting>;

// On rank 0.
Sightings gather_sightings(const Comm& comm, std::span<const fs::path> folders, FileSystem& files) {
  std::vector<Letter> letters;
  for (const fs::path& folder : folders) {
    const PartHeader* newest = nullptr;
    const std::vector<FoundPart> parts = parts_in(folder, files);
    for (const FoundPart& part : parts) {
      if (part.is_committed() &&
          (newest == nullptr || part.header->copy.stamp > newest->copy.stamp))
        newest = &*part.header;
    }
    if (newest == nullptr) continue;
    MessageWriter out;
    out.put_text(folder.filename().native()).put(newest->copy.stamp).put(newest->copy.info.run);
    letters.push_back({0, out.put_text(newest->identity).bytes()});
  }
  Sightings all;
  for (Letter& letter : deliver_letters(comm, std::move(letters))) {
    MessageReader in(std::move(letter.text));
    Sighting& known = all[in.get_text()];
    Sighting seen{in.get<std::int64_t>(), in.get<std::uint64_t>(), in.get_text()};
    if (seen.stamp > known.stamp) known = std::move(seen);
  }
  return all;
}

std::uint64_t choose_run(const Sightings& all, const fs::path& root, const std::string& name,
                         const fs::path& disk_folder) {
  if (all.contains(name)) return all.at(name).run;
  if (all.empty() || !name.empty()) {
    fail(ErrorCode::nothing_to_restore, {.path = root}, "there is no node copy here{}",
         name.empty() ? "" : fmt::format(" of a run named '{}'", printable(name)));
  }
  std::error_code ignored;
  fs::path disk = fs::weakly_canonical(fs::absolute(disk_folder, ignored), ignored);
  if (!disk.has_filename()) disk = disk.parent_path();
  std::set<std::uint64_t> runs;
  std::vector<std::string> titles;
  for (const auto& [folder, seen] : all) {
    if (seen.identity.substr(seen.identity.find(' ') + 1) == disk.native()) return seen.run;
    runs.insert(seen.run);
    titles.push_back(fmt::format("{} ({})", folder, printable(seen.identity)));
  }
  if (runs.size() == 1) return *runs.begin();
  fail(ErrorCode::invalid_argument, {.path = root}, "name one of the runs that are here: {}",
       fmt::join(titles, ", "));
}

}  // namespace

LeftRun::LeftRun(const Comm& comm, const fs::path& root, const std::string& name,
                 const fs::path& disk_folder, const Log& log, FileSystem& files) {
  const std::vector<fs::path> folders = run_folders_at(root, files);
  const Sightings all = gather_sightings(comm, folders, files);
  MessageWriter out;
  if (comm.rank() == 0) {
    std::random_device random;
    out.put_text(fmt::format("{:08x}{:08x}", random(), random()));
    // A run may have several node stores.
    const std::uint64_t run = choose_run(all, root, name, disk_folder);
    for (const auto& [folder, seen] : all) {
      if (seen.run == run) out.put_text(folder);
    }
  }
  MessageReader in(comm.broadcast(out.bytes(), 0));
  const ClaimOptions claiming{.timeout = DiskOptions{}.claim_timeout,
                              .launch = in.get_text(),
                              .is_private = true,
                              .on_wait = [&](const std::string& why) { log.warning("{}", why); }};
  std::set<fs::path> chosen;
  while (!in.done()) chosen.insert(in.get_text());

  RefusedFolders refused;
  // Whoever claims a folder reads it. One that is full or read-only can be read all the same.
  for (const fs::path& folder : folders) {
    if (!chosen.contains(folder.filename())) continue;
    const auto error =
        attempt([&] { claims_.push_back(files.claim(folder / node_lock_name, claiming)); });
    if (error && error->code() == ErrorCode::in_use) {
      refused.emplace_back(folder, *error);
    } else {
      std::ranges::move(parts_in(folder, files), std::back_inserter(parts));
    }
  }
  require_own_launch(comm, refused, claiming.launch);
  for (const FoundPart& part : parts) {
    if (part.problem && part.problem->code() == ErrorCode::too_new) throw Error(*part.problem);
  }
  copies = committed_copies(comm, parts);
  if (copies.empty())
    fail(ErrorCode::nothing_to_restore, {.path = root}, "its node copies have gone");
  // A host that sat out a launch may bring back what that launch abandoned.
  std::erase_if(copies, [head = copies.front().info](const SlotCopy& copy) {
    return !leads_to(copy.info, head);
  });
}

}  // namespace belay::detail
