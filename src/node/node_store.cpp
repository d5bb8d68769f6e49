#include "node/node_store.hpp"

#include <algorithm>

#include "node/image.hpp"
#include "node/recovery.hpp"
#include "node/slot_write.hpp"

namespace belay::detail {
namespace {

using Standing = Shelf::Standing;

NodeSetting settle(const Comm& comm, const NodeOptions& options, const NodeFolders& folders,
                   const Log& log, FileSystem& files) {
  const int nodes = std::ranges::max(folders.node_of()) + 1;
  if (const auto warning = misfit_warning(options.redundancy, nodes)) log.warning(*warning);
  Placement placement = place(folders.node_of(), fit(options.redundancy, nodes), comm.rank());
  const bool in_memory = !comm.any(!is_in_memory(folders.own()));
  return {comm.duplicate(),     files,    folders.own(), folders.identity(), std::move(placement),
          options.buffer_bytes, in_memory};
}

class NodeStore final : public Store {
 public:
  NodeStore(const Comm& comm, const Options& options, Log log, FileSystem& files)
      : options_(options.node),
        log_(std::move(log)),
        threading_(threading_for(comm, options_.background)),
        folders_(comm, options, files),
        setting_(settle(comm, options_, folders_, log_, files)),
        shelf_(setting_, folders_) {}

  Level level() const override { return Level::node; }
  bool busy() const override { return write_.has_value(); }
  double background_seconds() const override { return background_seconds_; }

  void save(std::shared_ptr<const SnapshotView> snapshot) override {
    require_idle();
    if (!has_begun_) shelf_.rescan();
    has_begun_ = true;
    snapshot_ = std::move(snapshot);
    start_write();
  }

  bool ready() const override {
    release_snapshot_if_written();
    return !write_ || write_->ready();
  }

  void advance() override {
    if (!write_) return;
    bool committed = false;
    const auto error = attempt([&] { committed = write_->advance(); });
    release_snapshot_if_written();
    if (!error && !committed) return;
    const Edition edition = write_->edition();
    background_seconds_ += write_->background_seconds();
    write_.reset();
    if (!error) {
      snapshot_.reset();
      return shelf_.add(edition);
    }
    shelf_.distrust_slots();
    if (may_retry_ && error->code() == ErrorCode::damaged) {
      log_.warning(fmt::format("writing all of step {} to the node level again: {}",
                               edition.info.step, error->what()));
      return start_write();
    }
    snapshot_.reset();
    // Gives the room back. What cannot be removed now is overwritten by the next save.
    const std::vector<Edition> staying = shelf_.editions();
    std::ignore = attempt([&] {
      shelf_.keep_only([&](const Edition& other) { return is_among(staying, other); }, false);
    });
    throw Error(*error);
  }

  std::vector<Candidate> candidates() override {
    require_idle();
    shelf_.rescan();
    const std::vector<Edition>& editions = shelf_.editions();
    std::vector<Candidate> found;
    if (auto problem = shelf_.inventory().stray_problem(editions)) {
      found.push_back({.path = folders_.pattern(), .info = {}, .problem = std::move(problem)});
    }
    for (const Edition& edition : editions) {
      // A host that sat out a launch may bring back what that launch abandoned.
      if (!leads_to(edition.info, editions.front().info)) continue;
      found.push_back({path_of(edition), edition.info, std::nullopt,
                       shelf_.inventory().crashed_restores(edition)});
      if (edition.ranks == setting_.comm.size()) continue;
      found.back().problem.emplace(
          ErrorCode::damaged,
          fmt::format("the node copies of step {} are of {} ranks, and this job has {}; only the "
                      "disk level survives a change of rank count",
                      edition.info.step, edition.ranks, setting_.comm.size()),
          ErrorSite{.path = path_of(edition)});
      break;
    }
    return found;
  }

  std::unique_ptr<SnapshotReader> open(const Candidate& candidate) override {
    require_idle();
    if (candidate.problem) throw Error(*candidate.problem);
    return recover(setting_, shelf_, edition_of(candidate), options_.keep, candidate.path, log_);
  }

  // The marks only advise the next launch, so a restore goes on without them.
  void begin_restore(const Candidate& candidate) override {
    std::ignore = attempt([&] {
      shelf_.inventory().mark_restoring(edition_of(candidate), candidate.crashed_restores);
    });
  }

  void end_restore(const Candidate& candidate) override {
    std::ignore = attempt([&] {
      const Edition edition = edition_of(candidate);
      shelf_.inventory().unmark_restoring(&edition);
    });
  }

  std::optional<SnapshotInfo> continue_from(const SnapshotInfo& head) override {
    require_idle();
    shelf_.keep_only([&](const Edition& edition) { return stays(edition, head); }, true);
    has_begun_ = true;
    shelf_.inventory().unmark_restoring(nullptr);
    if (shelf_.editions().empty()) return std::nullopt;
    return shelf_.editions().front().info;
  }

  bool is_emptied_by(const SnapshotInfo& head) override {
    require_idle();
    shelf_.rescan();
    const auto is_left = [&](const Edition& edition) { return stays(edition, head); };
    return !shelf_.editions().empty() && std::ranges::none_of(shelf_.editions(), is_left);
  }

  void close(bool run_completed) override {
    if (is_closed_) return;
    require_idle();
    const auto error = attempt([&] {
      // A launch that never took up the run has not completed it.
      if (!run_completed || !has_begun_) return;
      shelf_.keep_only([](const Edition&) { return false; }, false);
      shelf_.inventory().unmark_restoring(nullptr);
    });
    is_closed_ = true;
    folders_.release();
    setting_.comm.agree_on(std::nullopt);  // The next job may follow at once.
    setting_.comm.free();
    if (error) throw Error(*error);
  }

 private:
  void require_idle() const {
    if (is_closed_) fail(ErrorCode::invalid_call, "the node level is closed");
    if (busy()) fail(ErrorCode::invalid_call, "a node copy is still being written");
  }

  // Were an unverified copy of the head to stay, the service would not save the head again.
  bool stays(const Edition& edition, const SnapshotInfo& head) const {
    const Standing standing = shelf_.standing_of(edition);
    return leads_to(edition.info, head) && edition.ranks == setting_.comm.size() &&
           standing != Standing::broken &&
           (edition.info.id != head.id || standing == Standing::sound);
  }

  void start_write() {
    std::vector<Edition> staying;
    for (const Edition& edition : shelf_.editions()) {
      if (std::ssize(staying) < options_.keep && shelf_.standing_of(edition) != Standing::broken) {
        staying.push_back(edition);
      }
    }
    const Shelf::Room room = shelf_.make_room(snapshot_->manifest().info, std::move(staying));
    const bool full = room.slot->writes++ % options_.full_write_every == 0;
    // A skipped block may prove damaged when it is sent, and then the snapshot is needed again.
    may_retry_ = !full && room.edition.scheme.parity > 0;
    write_.emplace(setting_, room.slot, room.edition, full, threading_,
                   [this, room, full, view = snapshot_.get()](const std::atomic<bool>& stop) {
                     room.clear();
                     write_image(*view, room.slot->image(), setting_.header_for(room.edition, 0),
                                 full, setting_.buffer_bytes, stop);
                   });
    release_snapshot_if_written();
  }

  void release_snapshot_if_written() const {
    if (write_ && write_->is_filled() && !may_retry_) snapshot_.reset();
  }

  std::filesystem::path path_of(const Edition& edition) const {
    return folders_.pattern() / fmt::format("slot-{}.*", edition.slot);
  }

  // A repair moves a snapshot to another slot.
  Edition edition_of(const Candidate& candidate) const {
    std::optional<Edition> found;
    for (const Edition& edition : shelf_.editions()) {
      if (edition.info.run != candidate.info.run || edition.info.id != candidate.info.id ||
          edition.ranks != setting_.comm.size()) {
        continue;
      }
      if (!found || path_of(edition) == candidate.path) found = edition;
    }
    if (!found) fail(ErrorCode::damaged, {.path = candidate.path}, "it is no longer there");
    return *found;
  }

  NodeOptions options_;
  Log log_;
  Threading threading_;
  NodeFolders folders_;
  NodeSetting setting_;
  Shelf shelf_;
  bool has_begun_ = false;
  bool is_closed_ = false;
  bool may_retry_ = false;
  double background_seconds_ = 0;
  mutable std::shared_ptr<const SnapshotView> snapshot_;
  std::optional<SlotWrite> write_;  // Last, so that it stops before the rest goes.
};

}  // namespace

std::unique_ptr<Store> make_node_store(const Comm& comm, const Options& options, const Log& log,
                                       FileSystem& files) {
  return std::make_unique<NodeStore>(comm, options, log, files);
}

}  // namespace belay::detail
