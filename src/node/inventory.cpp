#include "node/inventory.hpp"

#include <algorithm>
#include <ranges>
#include <set>

#include "comm/message.hpp"
#include "node/part_writer.hpp"

namespace belay::detail {
namespace {

using Path = std::filesystem::path;

bool has_slot(std::span<const SlotCopy> copies, int slot) {
  return std::ranges::find(copies, slot, &SlotCopy::slot) != copies.end();
}

// A file that cannot be read now may still be of use to the copy in its slot.
bool stays(const FoundPart& part, std::span<const SlotCopy> staying) {
  if (part.problem) return has_slot(staying, part.name.slot);
  return std::ranges::any_of(staying, [&](const SlotCopy& copy) { return part.is_of(copy); });
}

std::string mark_of(const SlotCopy& copy) {
  return fmt::format("{}{}", restore_mark_prefix, copy.first_stamp);
}

}  // namespace

bool is_among(std::span<const SlotCopy> copies, const SlotCopy& copy) {
  return std::ranges::find(copies, copy.stamp, &SlotCopy::stamp) != copies.end();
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

std::vector<SlotCopy> Inventory::scan() {
  comm_.agree([&] { read_headers(); });
  return committed_copies(comm_, parts_);
}

std::vector<SlotCopy> committed_copies(const Comm& comm, std::span<const FoundPart> parts) {
  std::vector<SlotCopy> copies;
  for (std::int64_t below = INT64_MAX;;) {
    SlotCopy mine;
    for (const FoundPart& part : parts) {
      if (!part.is_committed()) continue;
      const SlotCopy& copy = part.header->copy;
      if (copy.stamp < below && copy.stamp > mine.stamp) mine = copy;
    }
    below = comm.max(mine.stamp);
    if (below == 0) break;
    const int teller = comm.first_rank(mine.stamp == below).value_or(0);
    copies.push_back(
        MessageReader(comm.broadcast(MessageWriter().put(mine).bytes(), teller)).get<SlotCopy>());
  }
  std::ranges::sort(copies, &SlotCopy::is_newer_than);
  return copies;
}

std::optional<Error> Inventory::stray_problem(std::span<const SlotCopy> known) const {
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

std::vector<Path> Inventory::take_all_but(std::span<const SlotCopy> staying) {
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

void Inventory::discard(std::span<const SlotCopy> all, std::span<const SlotCopy> staying,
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
  for (const SlotCopy& copy : std::views::reverse(all)) {
    if (is_among(staying, copy)) continue;
    comm_.agree([&] {
      for (const FoundPart& part : parts_) {
        if (part.is_of(copy) && part.is_committed()) set_state(part, PartState::sealed);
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

int Inventory::crashed_restores(const SlotCopy& copy) const {
  constexpr std::uint64_t plenty = 1000;
  std::int64_t crashes = 0;
  comm_.agree([&] {
    if (!folders_.leads()) return;
    for (const Path& folder : folders_.all()) {
      const std::uint64_t bytes = files_.status(folder / mark_of(copy)).bytes;
      crashes = std::max(crashes, static_cast<std::int64_t>(std::min(bytes, plenty)));
    }
  });
  return static_cast<int>(comm_.max(crashes));
}

void Inventory::mark_restoring(const SlotCopy& copy, int crashes) {
  comm_.agree([&] {
    if (!folders_.leads()) return;
    const Path path = folders_.own() / mark_of(copy);
    const PrivateFile made(path);
    files_.open(path, OpenMode::write)->resize(crashes + 1);
  });
}

void Inventory::unmark_restoring(const SlotCopy* copy) {
  // The mark stays unless every rank has got this far.
  comm_.agree_on();
  comm_.agree([&] {
    if (!folders_.leads()) return;
    for (const Path& folder : folders_.all()) {
      for (const std::string& name : names_in(folder)) {
        if (copy != nullptr ? name == mark_of(*copy) : name.starts_with(restore_mark_prefix)) {
          files_.remove(folder / name);
        }
      }
    }
  });
}

}  // namespace belay::detail
