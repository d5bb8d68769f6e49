#include "levels.hpp"

#include <utility>

#include "belay/node_copies.hpp"
#include "common.hpp"
#include "topology.hpp"

namespace belay::fti {
namespace {

constexpr const char* id_attribute = "fti_checkpoint_id";

Options options_for(const Config& config) {
  Options options = plain_options({config.verbosity});
  options.memory.depth = 1;
  options.disk.directory = Levels::disk_folder(config);
  options.disk.keep = config.keep_l4_ckpt ? 0 : 1;
  if (config.writes_hdf5()) options.disk.format = FileFormat::hdf5;
  options.disk.differential = config.is_differential();
  if (config.dcp_stack_size > 0) options.disk.full_write_every = config.dcp_stack_size;
  return options;
}

std::string run_name_of(int level, const Config& config) {
  return fmt::format("FTI {} level {}", config.exec_id, level);
}

// For tidying up on the way out of a failure, whose own error is the one to report.
void try_to(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error&) {
    return;
  }
}

// Another node that sees the same folder may be at work on it too.
void remove_node_copies(const std::filesystem::path& folder, const Config& config) {
  for (const NodeRun& run : list_node_runs(folder)) {
    for (int level = 1; level < disk_level; ++level) {
      if (run.identity == "name " + run_name_of(level, config))
        try_to([&] { remove_node_run(run); });
    }
  }
}

}  // namespace

std::filesystem::path Levels::disk_folder(const Config& config) {
  return config.glbl_dir / config.exec_id / "belay";
}

Levels::Levels(MPI_Comm comm, const Config& config)
    : comm_(comm), config_(config), service_(comm, state_, options_for(config)) {
  try {
    for (int level = 1; level < disk_level; ++level) {
      add_node_store(service_, {.directory = config.ckpt_dir,
                                .redundancy = redundancy_of(level, config.group_size),
                                .ranks_per_node = config.workers_per_node(),
                                .run_name = run_name_of(level, config)});
    }
  } catch (const Error&) {
    try_to([&] { service_.suspend(); });
    throw;
  }
}

void Levels::resume(bool only_from_disk) {
  Saved found;
  const Restorer restorer = [&](Checkpoint& checkpoint) {
    const Contents& contents = checkpoint.contents();
    const auto id = contents.attributes.find(id_attribute);
    if (contents.ranks != size_of(comm_) || id == contents.attributes.end()) {
      throw Error(ErrorCode::damaged,
                  fmt::format("it is no checkpoint of an FTI program with {} ranks; {} wrote it",
                              size_of(comm_), contents.ranks),
                  {.path = checkpoint.path()});
    }
    checkpoint.restore(state_, {.extra = RestoreOptions::Extra::adopt});
    // The service abandons later checkpoints next, so an index that is too new must show now.
    agree(comm_, [&] { found.index = packer_.restored_index(); });
    found.id = static_cast<int>(std::get<std::int64_t>(id->second));
    found.level = checkpoint.level() == Level::disk ? disk_level : 0;
  };
  try {
    std::ignore = only_from_disk ? service_.restart(disk_folder(config_), restorer)
                                 : service_.try_resume(restorer);
  } catch (const Error& error) {
    const ErrorCode code = error.code();
    if (!service_.snapshots().empty()) {
      // It has been taken up, and only the copy for another level has failed.
      has_ever_failed_ = true;
      if (rank_in(comm_) == 0) service_.options().logger(Severity::warning, error.what());
    } else if (code != ErrorCode::damaged && code != ErrorCode::schema_mismatch &&
               code != ErrorCode::nothing_to_restore) {
      throw;
    }
  }
  packer_.clear();
  if (service_.snapshots().empty()) return;
  found.snapshot = service_.snapshots().front().id;
  if (found.level == 0) found.level = selected_node_store(service_) + 1;
  saved_ = std::move(found);
}

// Also selects the level's node store.
SnapshotRequest Levels::next_request(int id, int level) {
  if (level != disk_level && level - 1 != selected_node_store(service_)) {
    select_node_store(service_, level - 1);
  }
  return {.step = service_.step() + 1,
          .level = level == disk_level ? Level::disk : Level::node,
          .attributes = {{id_attribute, std::int64_t{id}}}};
}

void Levels::begin(int id, int level, bool is_incremental, const Catalog& catalog) {
  std::array<std::int64_t, 7> votes{level,
                                    -std::int64_t{level},
                                    is_incremental,
                                    !is_incremental,
                                    is_open(),
                                    !packer_.is_current(catalog),
                                    !catalog.datasets().empty()};
  take_highest(comm_, votes);
  const auto [highest, negated_lowest, any_incremental, any_plain, any_open, any_changed,
              any_global] = votes;
  if (any_open != 0) reject("an incremental checkpoint is open: call FTI_FinalizeICP first");
  for (const std::int64_t asked : {highest, -negated_lowest}) {
    if (asked < FTI_MIN_LEVEL_ID || asked > FTI_MAX_LEVEL_ID) reject("{} is no level", asked);
  }
  if (highest != -negated_lowest) {
    reject("the ranks ask for different levels, from {} to {}", -negated_lowest, highest);
  }
  if (any_incremental == any_plain) reject("only some ranks take an incremental checkpoint");
  if (any_changed != 0) packer_.arrange(comm_, catalog);

  // The single file then has the global datasets, and level 1 has all that a rank needs for itself.
  const bool wants_single_file = level == FTI_L4_H5_SINGLE && any_global != 0;
  level = wants_single_file ? 1 : plain_level(level);
  if (is_incremental) service_.begin_snapshot(next_request(id, level));
  open_ = {level, id, is_incremental, wants_single_file};
}

void Levels::add(int id, const Variable& variable) {
  const std::string& array = packer_.add(id, variable);
  if (open_->is_incremental) service_.add_to_snapshot(array);
}

void Levels::commit(const Catalog& catalog, const std::function<void()>& check) {
  const auto [level, id, is_incremental, wants_single_file] = *open_;
  Saved fresh{level, id, wants_single_file};
  try {
    fresh.index = packer_.seal(comm_, catalog, check);
    fresh.snapshot =
        (is_incremental ? service_.commit_snapshot() : service_.snapshot(next_request(id, level)))
            .id;
    service_.wait();
  } catch (const Error&) {
    has_ever_failed_ = true;
    discard();
    // A snapshot enters the ring before its level can fail to store it.
    const auto held = service_.snapshots();
    if (saved_ && (held.empty() || held.front().id != saved_->snapshot)) {
      try_to([&] { go_back_to_saved(); });
      packer_.clear();
    }
    throw;
  }
  discard();
  saved_ = std::move(fresh);
}

void Levels::discard() {
  cancel_snapshot(service_);
  packer_.release();
  open_.reset();
}

// Into arrays of the registry's own, and not into the application's variables.
void Levels::go_back_to_saved() {
  packer_.clear();
  service_.rollback(saved_->snapshot);
}

void Levels::read(int id, std::span<std::byte> destination) {
  read_from_snapshot(service_, saved_->snapshot, saved_->index.find(id)->array, destination);
}

void Levels::move_to_disk() {
  discard();
  if (saved_->level == disk_level) return;
  go_back_to_saved();
  service_.snapshot(next_request(saved_->id, disk_level));
  service_.wait();
}

void Levels::close(bool keeps_node_copies) {
  service_.clear_stop();  // The program has reached its end.
  keeps_node_copies ? service_.suspend() : service_.close();
  if (keeps_node_copies || !has_ever_failed_) return;
  // After a failure the service may leave its node copies, but FTI_Finalize ends the run for good.
  // A host may also have those of another node number, from an earlier launch.
  const int node = rank_in(comm_) / config_.workers_per_node();
  const bool leads = rank_in(comm_) % config_.workers_per_node() == 0;
  for (const auto& folder : {config_.ckpt_dir / fmt::format("node-{}", node), config_.ckpt_dir}) {
    agree(comm_, [&] {
      if (leads) remove_node_copies(folder, config_);
    });
  }
}

}  // namespace belay::fti
