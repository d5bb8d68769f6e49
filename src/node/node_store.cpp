#include "node/node_store.hpp"

#include <algorithm>

#include "node/image.hpp"
#include "node/recovery.hpp"
#include "node/slot_write.hpp"

namespace belay::detail {
namespace {

using Condition = SlotTable::Condition;

NodeSetting settle(const Comm& comm, const NodeOptions& options, const NodeFolders& folders,
                   const Log& log, FileSystem& files) {
  const int nodes = std::ranges::max(folders.node_of()) + 1;
  if (const auto warning = misfit_warning(options.redundancy, nodes)) log.warning("{}", *warning);
  Placement placement = place(folders.node_of(), fit(options.redundancy, nodes), comm.rank());
  const bool in_memory = !comm.any(!is_in_memory(folders.own()));
  return {comm,
          files,
          folders.own(),
          folders.identity(),
          std::move(placement),
          options.buffer_bytes,
          in_memory};
}

class NodeStore final : public Store {
 public:
  NodeStore(const Comm& comm, const Options& options, Log log, FileSystem& files)
      : Store(comm, options.node.background),
        options_(options.node),
        log_(std::move(log)),
        folders_(comm, options, log_, files),
        setting_(settle(comm, options_, folders_, log_, files)),
        table_(setting_, folders_) {
    open_channel();
  }
  ~NodeStore() override { stop_saving(); }

  Level level() const override { return Level::node; }
  const std::filesystem::path& folder() const override { return folders_.own(); }

  std::vector<Candidate> candidates() override {
    require_idle();
    if (table_.rescan()) return {};
    const std::vector<SlotCopy>& copies = table_.copies();
    std::vector<Candidate> found;
    if (auto problem = table_.inventory().stray_problem(copies)) {
      found.push_back({.path = folders_.pattern(), .info = {}, .problem = std::move(problem)});
    }
    for (const SlotCopy& copy : copies) {
      // A host that sat out a launch may bring back what that launch abandoned.
      if (!leads_to(copy.info, copies.front().info)) continue;
      found.push_back(
          {path_of(copy), copy.info, std::nullopt, table_.inventory().crashed_restores(copy)});
      if (copy.ranks == setting_.comm.size()) continue;
      found.back().problem.emplace(
          ErrorCode::schema_mismatch,
          fmt::format("the node copies of step {} are of {} ranks, and this job has {}; only the "
                      "disk level survives a change of rank count",
                      copy.info.step, copy.ranks, setting_.comm.size()),
          ErrorSite{.path = path_of(copy)});
      break;
    }
    return found;
  }

  std::unique_ptr<SnapshotReader> open(const Candidate& candidate) override {
    require_idle();
    if (candidate.problem) throw Error(*candidate.problem);
    return recover(setting_, table_, copy_of(candidate), options_.keep, candidate.path, log_);
  }

  // The marks only advise the next launch, so a restore goes on without them.
  void begin_restore(const Candidate& candidate) override {
    std::ignore = comm_.attempt(
        [&] { table_.inventory().mark_restoring(copy_of(candidate), candidate.crashed_restores); });
  }

  void end_restore(const Candidate& candidate) override {
    std::ignore = comm_.attempt([&] {
      const SlotCopy copy = copy_of(candidate);
      table_.inventory().unmark_restoring(&copy);
    });
  }

  std::optional<SnapshotInfo> continue_from(const SnapshotInfo& head) override {
    require_idle();
    const auto refusal =
        table_.keep_only([&](const SlotCopy& copy) { return stays(copy, head); }, true);
    has_begun_ = true;
    if (refusal) {
      log_.warning("this run's node copies are out of reach: {}", refusal->what());
      return std::nullopt;
    }
    table_.inventory().unmark_restoring(nullptr);
    if (table_.copies().empty()) return std::nullopt;
    return table_.copies().front().info;
  }

  bool is_emptied_by(const SnapshotInfo& head) override {
    require_idle();
    table_.rescan();
    const auto is_left = [&](const SlotCopy& copy) { return stays(copy, head); };
    return !table_.copies().empty() && std::ranges::none_of(table_.copies(), is_left);
  }

 private:
  void leave(bool run_completed) override {
    // A launch that never took up the run has not completed it.
    if (!run_completed || !has_begun_) return;
    if (table_.keep_only([](const SlotCopy&) { return false; }, false)) return;
    table_.inventory().unmark_restoring(nullptr);
  }

  void release() override { folders_.release(); }

  // Were an unverified copy of the head to stay, the service would not save the head again.
  bool stays(const SlotCopy& copy, const SnapshotInfo& head) const {
    const Condition condition = table_.condition_of(copy);
    return leads_to(copy.info, head) && copy.ranks == setting_.comm.size() &&
           condition != Condition::broken &&
           (copy.info.id != head.id || condition == Condition::sound);
  }

  // While some are pinned, new copies replace each other in one more slot.
  void prepare_save() override {
    table_.prepare_to_write();
    has_begun_ = true;
    staying_ = table_.copies();
    std::erase_if(staying_, [&](const SlotCopy& copy) {
      return table_.condition_of(copy) == Condition::broken;
    });
    const auto is_free = [&](const SlotCopy& copy) { return copy.info.id > pinned_id(); };
    if (!std::ranges::all_of(staying_, is_free)) {
      std::erase_if(staying_, is_free);
    } else if (std::ssize(staying_) > options_.keep) {
      staying_.resize(options_.keep);
    }
  }

  std::vector<Phase> plan_save(const SnapshotView& snapshot, SaveFlags& flags) override {
    SlotTable::Room room = table_.make_room(snapshot.manifest().info, staying_);
    room.copy.has_fields = snapshot.manifest().has_fields();
    writing_ = room.copy;
    const bool full = room.slot->writes++ % options_.full_write_every == 0;
    // A skipped block may prove damaged when it is sent, and then the snapshot is needed again.
    may_retry_ = !full && room.copy.scheme.parity > 0;
    return slot_phases(setting_, room.slot, room.copy, full, [this, room, full, &snapshot, &flags] {
      room.clear();
      write_image(snapshot, room.slot->image(), setting_.header_for(room.copy, 0), full,
                  setting_.buffer_bytes, flags);
      flags.is_done_with_snapshot = !may_retry_;
    });
  }

  bool end_save(std::optional<Error>& error) override {
    if (!error) {
      table_.add(writing_);
      return false;
    }
    table_.distrust_slots();
    if (error->code() == ErrorCode::damaged && may_retry_) {
      log_.warning("writing all of step {} to the node level again: {}", writing_.info.step,
                   error->what());
      return true;
    }
    // Gives the room back. What cannot be removed now is overwritten by the next save.
    std::ignore = comm_.attempt([&] {
      table_.keep_only([&](const SlotCopy& other) { return is_among(staying_, other); }, false);
    });
    return false;
  }

  std::filesystem::path path_of(const SlotCopy& copy) const {
    return folders_.pattern() / fmt::format("slot-{}.*", copy.slot);
  }

  // A repair moves a snapshot to another slot.
  SlotCopy copy_of(const Candidate& candidate) const {
    std::optional<SlotCopy> found;
    for (const SlotCopy& copy : table_.copies()) {
      if (copy.info.run != candidate.info.run || copy.info.id != candidate.info.id ||
          copy.ranks != setting_.comm.size()) {
        continue;
      }
      if (!found || path_of(copy) == candidate.path) found = copy;
    }
    if (!found) fail(ErrorCode::damaged, {.path = candidate.path}, "it is no longer there");
    return *found;
  }

  NodeOptions options_;
  Log log_;
  NodeFolders folders_;
  NodeSetting setting_;
  SlotTable table_;
  bool has_begun_ = false;
  std::vector<SlotCopy> staying_;  // Beside the save in flight.
  SlotCopy writing_;
  bool may_retry_ = false;
};

}  // namespace

std::unique_ptr<Store> make_node_store(const Comm& comm, const Options& options, const Log& log,
                                       FileSystem& files) {
  return std::make_unique<NodeStore>(comm, options, log, files);
}

}  // namespace belay::detail
