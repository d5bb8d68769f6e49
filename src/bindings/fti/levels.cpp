#include "levels.hpp"

#include <utility>

#include "belay/low_level.hpp"
#include "common.hpp"
#include "topology.hpp"

namespace belay::fti {
namespace {

constexpr const char* id_attribute = "fti_checkpoint_id";

Options options_for(int level, const Config& config) {
  // An FTI program expects the GPU's memory to be its own, so snapshots overflow to the host.
  Options options{.device = {.depth = 1, .budget = 1}, .memory = {.depth = 1}};
  options.read_environment = false;
  options.logger = [level, reporter = Reporter{config.verbosity}](Severity severity,
                                                                  std::string_view message) {
    if (severity != Severity::warning || message.find("device.budget") != std::string::npos) return;
    reporter.say(FTI_WARN, fmt::format("level {}: {}", level, message));
  };
  if (level == disk_level) {
    options.disk.directory = Levels::disk_folder(config);
    options.disk.keep = config.keep_l4_ckpt ? 0 : 1;
    if (config.ckpt_io + 1000 == FTI_IO_HDF5) options.disk.format = FileFormat::hdf5;
  } else {
    options.node.directory = config.ckpt_dir;
    options.node.redundancy = redundancy_of(level, config.group_size);
    options.node.ranks_per_node = config.workers_per_node();
    options.node.run_name = fmt::format("FTI {} level {}", config.exec_id, level);
  }
  return options;
}

// For tidying up on the way out of a failure, whose own error is the one to report.
void try_to(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error&) {
    return;
  }
}

}  // namespace

std::filesystem::path Levels::disk_folder(const Config& config) {
  return config.glbl_dir / config.exec_id / "belay";
}

Levels::Levels(MPI_Comm comm, const Config& config) : comm_(comm) {
  try {
    for (int level = 1; level <= disk_level; ++level) {
      Service service(comm, state_, options_for(level, config));
      service.add_check("wanted", [this] { return !is_discarding_; });
      services_.emplace(level, std::move(service));
    }
  } catch (const Error&) {
    try_to([&] { close(true); });
    throw;
  }
}

void Levels::resume(int lowest) {
  for (int level = lowest; level <= disk_level; ++level) {
    try {
      resume_level(level);
      not_taken_up_.erase(level);
    } catch (const Error& error) {
      if (error.code() != ErrorCode::damaged) throw;
      const Logger& log = services_.at(level).options().logger;
      if (rank_in(comm_) == 0) log(Severity::warning, "none of its checkpoints has survived");
    }
  }
}

// A level with an older checkpoint is taken up too, though not read. It would otherwise drop that
// checkpoint before its next one is committed.
void Levels::resume_level(int level) {
  std::optional<int> id;
  const auto copy = services_.at(level).try_resume([&](Checkpoint& checkpoint) {
    const Contents& contents = checkpoint.contents();
    const auto attribute = contents.attributes.find(id_attribute);
    id.reset();
    if (contents.ranks != size_of(comm_) || attribute == contents.attributes.end()) {
      throw Error(ErrorCode::damaged,
                  fmt::format("it is no checkpoint of an FTI program with {} ranks; {} wrote it",
                              size_of(comm_), contents.ranks),
                  {.path = checkpoint.path()});
    }
    if (contents.info.step <= step_) return;
    checkpoint.restore(state_, {.extra = RestoreOptions::Extra::adopt});
    id = static_cast<int>(std::get<std::int64_t>(attribute->second));
  });
  if (!copy || !id) return;
  Saved found{level, *id, copy->id};
  agree(comm_, [&] { found.index = packer_.restored_index(); });
  packer_.clear();
  if (saved_) empty_ring(saved_->level);
  saved_ = std::move(found);
  step_ = copy->step;
}

SnapshotRequest Levels::next_request(int id, int level) {
  return {.step = ++step_,
          .level = level == disk_level ? Level::disk : Level::node,
          .attributes = {{id_attribute, std::int64_t{id}}}};
}

void Levels::begin(int id, int level, bool is_incremental, const Catalog& catalog) {
  std::array<std::int64_t, 6> votes{level,          -std::int64_t{level},
                                    is_incremental, !is_incremental,
                                    is_open(),      !packer_.is_current(catalog)};
  take_highest(comm_, votes);
  const auto [highest, negated_lowest, any_incremental, any_plain, any_open, any_changed] = votes;
  if (any_open != 0) reject("an incremental checkpoint is open: call FTI_FinalizeICP first");
  for (const std::int64_t asked : {highest, -negated_lowest}) {
    if (asked < FTI_MIN_LEVEL_ID || asked > FTI_MAX_LEVEL_ID) reject("{} is no level", asked);
  }
  if (highest != -negated_lowest) {
    reject("the ranks ask for different levels, from {} to {}", -negated_lowest, highest);
  }
  if (any_incremental == any_plain) reject("only some ranks take an incremental checkpoint");
  if (any_changed != 0) packer_.arrange(comm_, catalog);

  level = level == FTI_L4_H5_SINGLE ? disk_level : ((level - 1) % disk_level) + 1;
  if (is_incremental) services_.at(level).begin_snapshot(next_request(id, level));
  open_ = {level, id, is_incremental};
}

void Levels::add(int id, const Variable& variable) {
  const std::string& array = packer_.add(id, variable);
  if (open_->is_incremental) services_.at(open_->level).add_to_snapshot(array);
}

void Levels::commit(const Catalog& catalog, const std::function<void()>& check) {
  const auto [level, id, is_incremental] = *open_;
  Service& service = services_.at(level);
  Saved fresh{level, id};
  try {
    fresh.index = packer_.seal(comm_, catalog, check);
    open_.reset();
    fresh.snapshot =
        (is_incremental ? service.commit_snapshot() : service.snapshot(next_request(id, level))).id;
    service.wait();
  } catch (const Error&) {
    discard();
    try_to([&] { undo_save(level); });
    throw;
  }
  packer_.release();
  const int former = saved_ ? saved_->level : level;
  saved_ = std::move(fresh);
  if (former != level) empty_ring(former);
  // What was left behind must not outrank this checkpoint if a lost node comes back.
  for (const int stale : std::exchange(not_taken_up_, {})) {
    if (stale != level) try_to([&] { services_.at(stale).start(); });
  }
}

void Levels::discard() {
  packer_.release();
  const auto open = std::exchange(open_, std::nullopt);
  if (!open || !open->is_incremental) return;
  is_discarding_ = true;
  try_to([&] { services_.at(open->level).commit_snapshot(); });
  is_discarding_ = false;
}

// While the packer shows nothing, a snapshot is empty and pushes the large one out.
void Levels::empty_ring(int level) {
  if (!services_.at(level).snapshots().empty()) services_.at(level).snapshot();
}

// A snapshot enters the ring before its level can fail to store it.
void Levels::undo_save(int level) {
  if (!saved_ || saved_->level != level) return empty_ring(level);
  Service& service = services_.at(level);
  const auto held = service.snapshots();
  if (!held.empty() && held.front().id == saved_->snapshot) return;
  packer_.clear();
  service.rollback(saved_->snapshot);
  packer_.clear();
}

void Levels::read(int id, std::span<std::byte> destination) {
  read_from_snapshot(services_.at(saved_->level), saved_->snapshot, saved_->index.find(id)->array,
                     destination);
}

void Levels::move_to_disk() {
  discard();
  if (saved_->level == disk_level) return;
  packer_.clear();
  services_.at(saved_->level).rollback(saved_->snapshot);
  Service& disk = services_.at(disk_level);
  disk.snapshot(next_request(saved_->id, disk_level));
  disk.wait();
}

void Levels::close(bool keeps_node_copies) {
  std::optional<Error> first_error;
  for (auto& [level, service] : services_) {
    try {
      keeps_node_copies ? service.suspend() : service.close();
    } catch (const Error& error) {
      if (!first_error) first_error = error;
    }
  }
  if (first_error) throw Error(*first_error);
}

}  // namespace belay::fti
