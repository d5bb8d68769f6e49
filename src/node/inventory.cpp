#include "node/inventory.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "comm/message.hpp"
#include "node/part_writer.hpp"

namespace belay::detail {
namespace {

using Path = std::filesystem::path;

bool has_slot(std::span<const Edition> editions, int slot) {
  return std::ranges::find(editions, slot, &Edition::slot) != editions.end();
}

// A file that cannot be read now may still be of use to the edition in its slot.
bool stays(const FoundPart& part, std::span<const Edition> staying) {
  if (part.problem) return has_slot(staying, part.name.slot);
  return std::ranges::any_of(staying, [&](const Edition& edition) { return part.is_of(edition); });
}

std::string mark_of(const Edition& edition) {
  return fmt::format("{}{}", restore_mark_prefix, edition.first_stamp);
}

}  // namespace

bool is_among(std::span<const Edition> editions, const Edition& edition) {
  return std::ranges::find(editions, edition.stamp, &Edition::stamp) != editions.end();
}

std::vector<std::string> Inventory::names_in(const Path& folder) const {
  return is_own_folder(folder) ? files_.list(folder) : std::vector<std::string>();
}

void Inventory::read_headers() {
  parts_.clear();
  for (const Path& folder : folders_.all()) {
    for (const std::string& text : names_in(folder)) {
      const auto name = PartName::parse(text);
      if (name && folders_.keeps(name->rank)) {
        parts_.push_back(find_part(files_, folder / text, *name));
      }
    }
  }
}

std::vector<Edition> Inventory::scan() {
  comm_.agree([&] { read_headers(); });
  std::vector<Edition> editions;
  for (std::int64_t below = INT64_MAX;;) {
    Edition mine;
    for (const FoundPart& part : parts_) {
      if (!part.is_committed()) continue;
      const Edition& edition = part.header->edition;
      if (edition.stamp < below && edition.stamp > mine.stamp) mine = edition;
    }
    below = comm_.max(mine.stamp);
    if (below == 0) break;
    const int teller = comm_.first_rank(mine.stamp == below).value_or(0);
    editions.push_back(
        MessageReader(comm_.broadcast(MessageWriter().put(mine).bytes(), teller)).get<Edition>());
  }
  std::ranges::sort(editions, &Edition::is_newer_than);
  return editions;
}

std::optional<Error> Inventory::stray_problem(std::span<const Edition> known) const {
  for (const bool only_too_new : {true, false}) {
    std::optional<Error> mine;
    for (const FoundPart& part : parts_) {
      if (!part.problem) continue;
      if (only_too_new ? part.problem->code() == ErrorCode::too_new
                       : !has_slot(known, part.name.slot)) {
        mine = part.problem;
      }
    }
    if (auto problem = comm_.vote({}, mine)) return problem;
  }
  return std::nullopt;
}

std::vector<Path> Inventory::take_all_but(std::span<const Edition> staying) {
  std::vector<Path> taken;
  std::erase_if(parts_, [&](const FoundPart& part) {
    if (stays(part, staying)) return false;
    taken.push_back(part.path);
    return true;
  });
  return taken;
}

void Inventory::set_state(const FoundPart& part, PartState state) {
  if (has_other_names(part.path)) return;
  write_state(*files_.open(part.path, OpenMode::write), *part.header, state);
}

void Inventory::discard(std::span<const Edition> all, std::span<const Edition> staying,
                        const std::function<bool(const Path&)>& is_reused) {
  std::set<Path> changed;
  const auto remove = [&](const FoundPart& part) {
    files_.remove(part.path);
    changed.insert(part.path.parent_path());
  };
  comm_.agree([&] {
    for (const FoundPart& part : parts_) {
      if (part.problem && !stays(part, staying)) remove(part);
    }
  });
  // The newest goes last: until then, a relaunch finds what it would have found before.
  for (const Edition& edition : std::views::reverse(all)) {
    if (is_among(staying, edition)) continue;
    comm_.agree([&] {
      for (const FoundPart& part : parts_) {
        if (part.is_of(edition) && part.is_committed()) set_state(part, PartState::sealed);
      }
    });
  }
  comm_.agree([&] {
    for (const FoundPart& part : parts_) {
      if (part.problem || stays(part, staying)) continue;
      if (!part.header || !is_reused(part.path) || has_other_names(part.path)) {
        remove(part);
      } else if (part.header->state != PartState::blank) {
        set_state(part, PartState::blank);
      }
    }
    for (const Path& folder : changed) files_.sync_folder(folder);
    take_all_but(staying);
  });
}

int Inventory::crashed_restores(const Edition& edition) const {
  constexpr std::uint64_t plenty = 1000;
  std::int64_t crashes = 0;
  comm_.agree([&] {
    if (!folders_.leads()) return;
    for (const Path& folder : folders_.all()) {
      const std::uint64_t bytes = files_.status(folder / mark_of(edition)).bytes;
      crashes = std::max(crashes, static_cast<std::int64_t>(std::min(bytes, plenty)));
    }
  });
  return static_cast<int>(comm_.max(crashes));
}

void Inventory::mark_restoring(const Edition& edition, int crashes) {
  comm_.agree([&] {
    if (!folders_.leads()) return;
    const Path path = folders_.own() / mark_of(edition);
    const PrivateFile made(path);
    files_.open(path, OpenMode::write)->resize(crashes + 1);
  });
}

void Inventory::unmark_restoring(const Edition* edition) {
  // The mark stays unless every rank has got this far.
  comm_.agree_on();
  comm_.agree([&] {
    if (!folders_.leads()) return;
    for (const Path& folder : folders_.all()) {
      for (const std::string& name : names_in(folder)) {
        if (edition != nullptr ? name == mark_of(*edition)
                               : name.starts_with(restore_mark_prefix)) {
          files_.remove(folder / name);
        }
      }
    }
  });
}

}  // namespace belay::detail
