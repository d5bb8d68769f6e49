#include "session.hpp"

#include <ctime>
#include <deque>
#include <utility>

#include "belay/inspect.hpp"
#include "config_file.hpp"

namespace belay::fti {
namespace {

namespace fs = std::filesystem;

// The time, as in FTI. Making its folder reserves it against a job that starts in the same second.
std::string reserve_exec_id(const fs::path& global_folder) {
  fs::create_directories(global_folder);
  for (std::time_t time = std::time(nullptr);; ++time) {
    std::tm local{};
    std::array<char, 64> text{};
    std::strftime(text.data(), text.size(), "%Y-%m-%d_%H-%M-%S", localtime_r(&time, &local));
    if (fs::create_directory(global_folder / text.data())) return text.data();
  }
}

Config with_exec_id(MPI_Comm comm, Config config) {
  if (config.failure == 1 || config.failure == 2) return config;
  config.exec_id = from_first_rank(comm, [&] { return reserve_exec_id(config.glbl_dir); });
  return config;
}

// Steps are counted anew after a restart that found less than an earlier launch had archived.
void add_to_archive(const fs::path& file, const fs::path& archive) {
  const auto id_of = [](const fs::path& path) { return list_checkpoints(path).at(0).info.id; };
  fs::path kept = archive / file.filename();
  if (fs::exists(kept) && id_of(kept) != id_of(file)) {
    kept.replace_filename(
        fmt::format("{}-id-{}{}", file.stem().string(), id_of(file), file.extension().string()));
  }
  if (fs::exists(kept)) return;
  fs::create_directories(archive);
  replace_file(kept, [&](const fs::path& draft) {
    std::error_code no_link;
    // Of a symbolic link, the archive needs the file: its owner may remove that name.
    fs::create_hard_link(fs::canonical(file), draft, no_link);
    if (no_link) fs::copy_file(file, draft);
  });
}

}  // namespace

Session::Session(const Topology& topology, Config config)
    : topology_(topology),
      comm_(topology.own()),
      config_(with_exec_id(comm_, std::move(config))),
      levels_(comm_, config_) {
  try {
    if (config_.enable_staging) {
      agree(comm_, [&] {
        fs::create_directories(stage_folder());
        staging_.emplace(config_.head != 0, Reporter{config_.verbosity});
      });
    }
    if (config_.failure == 0) {
      record_failure(0);
      tell(FTI_INFO, "the execution id is " + config_.exec_id);
      return;
    }
    if (config_.failure == 3) {
      take_up_single_file();
      return;
    }
    levels_.resume(config_.failure == 2);
  } catch (const Error&) {
    levels_.close(true);
    throw;
  }
  if (const auto& saved = levels_.saved()) {
    status_ = config_.failure;
    is_restarting_ = true;
    catalog_.ids_by_name = saved->index.ids_by_name;
    next_timed_id_ = saved->id == INT32_MAX ? 1 : saved->id + 1;
    tell(FTI_INFO,
         fmt::format("restarting from checkpoint {} of level {}", saved->id, saved->level));
  } else {
    // The others wait for it, since the first rank to return may well end the job.
    on_first_rank(comm_, [&] {
      const std::vector<fs::path> files = single_files(config_);
      tell(FTI_EROR,
           fmt::format("FTI_Init: no checkpoint of execution {} can be recovered. Those that FTI "
                       "itself wrote are not read. {}",
                       config_.exec_id,
                       files.empty() ? "failure = 0 starts afresh"
                                     : "failure = 3 restarts from " + files.front().string()));
    });
  }
}

void Session::tell(int severity, const std::string& message) const {
  if (rank_in(comm_) == 0) Reporter{config_.verbosity}.say(severity, message);
}

void Session::record_failure(int failure) {
  on_first_rank(comm_, [&] { write_restart_keys(config_.file, failure, config_.exec_id); });
  config_.failure = failure;
}

void Session::take_up_single_file() {
  single_file_ = SingleFile::open_newest(comm_, config_);
  if (!single_file_) {
    tell(FTI_EROR,
         fmt::format("FTI_Init: failure is 3, but {} has no sound file {}-ID*.h5 that belay's "
                     "FTI_L4_H5_SINGLE has written",
                     config_.h5_single_file.dir.string(), config_.h5_single_file.prefix));
    MPI_Barrier(comm_);
    return;
  }
  status_ = config_.failure;
  is_restarting_ = true;
  next_timed_id_ = single_file_->id() == INT32_MAX ? 1 : single_file_->id() + 1;
  tell(FTI_INFO, "restarting from " + single_file_->path().string());
}

void Session::commit(int level, bool is_incremental, const std::function<void()>& check) {
  const bool is_inline = level == FTI_L4_H5_SINGLE ? config_.h5_single_file.is_inline
                                                   : config_.is_inline.at(plain_level(level) - 1);
  // Until the configuration says so, the next launch would not look for this checkpoint.
  levels_.hold_stop(true);
  try {
    levels_.commit(catalog_, check);
    single_file_.reset();
    if (config_.failure != 1) record_failure(1);
    const Levels::Saved& saved = *levels_.saved();
    tell(FTI_INFO, fmt::format("checkpoint {} is committed on level {}", saved.id, saved.level));
    if (saved.wants_single_file) add_single_file(is_incremental);
  } catch (const Error&) {
    levels_.hold_stop(false);
    if (!is_inline) topology_.ask_for_reply(FTI_NSCS);
    throw;
  }
  levels_.hold_stop(false);
  if (!is_inline) topology_.ask_for_reply(plain_level(level));
}

void Session::add_single_file(bool is_incremental) {
  std::deque<std::vector<std::byte>> copies;
  const auto bytes_of = [&](int id) -> std::span<std::byte> {
    if (!is_incremental) return {catalog_.variable(id).data, catalog_.variable(id).bytes};
    levels_.read(id, copies.emplace_back(stored_bytes(id)));  // As it was when it was added.
    return copies.back();
  };
  const fs::path file = write_single_file(comm_, config_, catalog_, levels_.saved()->id, bytes_of);
  const fs::path former = std::exchange(last_single_file_, file);
  std::error_code ignored;
  if (rank_in(comm_) == 0 && !config_.h5_single_file.keep && former != file)
    fs::remove(former, ignored);
  tell(FTI_INFO, "the global datasets are in " + file.string());
}

void Session::checkpoint(int id, int level) {
  levels_.begin(id, level, false, catalog_);
  std::exception_ptr failure;
  try {
    for (const auto& [variable_id, variable] : catalog_.variables()) {
      levels_.add(variable_id, variable);
    }
  } catch (...) {
    failure = std::current_exception();
  }
  commit(level, false, [&] {
    if (failure) std::rethrow_exception(failure);
  });
}

bool Session::checkpoint_if_due() {
  const int level = timetable_.due_level(comm_, levels_.report_progress());
  if (level == 0) return false;
  checkpoint(next_timed_id_, level);
  ++next_timed_id_;
  return true;
}

void Session::begin_increments(int id, int level, bool activate) {
  skips_increments_ = !activate;
  if (!activate) return;
  levels_.begin(id, level, true, catalog_);
  incremental_level_ = level;
}

void Session::require_increments() const {
  if (!levels_.is_open() && !skips_increments_) reject("call FTI_InitICP first");
}

void Session::add_increment(int id) {
  require_increments();
  if (levels_.is_open()) levels_.add(id, catalog_.variable(id));
}

void Session::commit_increments() {
  skips_increments_ = false;
  if (!levels_.is_open()) return;
  commit(incremental_level_, true, [] {});
}

void Session::finish() {
  staging_.reset();
  // Files that could not be recovered may only lack the right nodes or the right rank count.
  const bool keeps_all = is_unrecovered() && config_.failure != 3;
  const bool keeps_last = config_.keep_last_ckpt && levels_.saved();
  try {
    if (keeps_last) levels_.move_to_disk();
    record_failure(keeps_last ? 2 : 0);
  } catch (const Error&) {
    levels_.close(true);
    throw;
  }
  levels_.close(keeps_all);
  agree(comm_, [&] { clean_folders(keeps_all || keeps_last); });
}

void Session::clean_folders(bool keeps_checkpoint) const {
  const int rank = rank_in(comm_);
  if (config_.enable_staging && rank % config_.workers_per_node() == 0) {
    fs::remove_all(stage_folder());
  }
  if (rank != 0) return;
  const fs::path folder = Levels::disk_folder(config_);
  const fs::path archive = config_.glbl_dir / "l4_archive" / config_.exec_id;
  // A launch that could not recover them, as on other ranks, has set good ones aside. With
  // keep_l4_ckpt the service removes none of those. A link in that place leads to another run's.
  for (const fs::path& place : {folder, folder / "superseded"}) {
    std::error_code ignored;
    if (!config_.keep_l4_ckpt || (place != folder && fs::is_symlink(place, ignored))) continue;
    for (const fs::path& file : fs::directory_iterator(place, ignored)) {
      if (file.filename().string().starts_with("step-") && fs::exists(file))
        add_to_archive(file, archive);
    }
  }
  if (!keeps_checkpoint) fs::remove_all(folder);
  ::rmdir(folder.c_str());
  ::rmdir(folder.parent_path().c_str());
}

Staging& Session::staging() {
  if (!staging_) reject("enable_staging is not set");
  return *staging_;
}

fs::path Session::stage_folder() const {
  return config_.ckpt_dir / fmt::format("stage-{}-node-{}", config_.exec_id,
                                        rank_in(comm_) / config_.workers_per_node());
}

}  // namespace belay::fti
