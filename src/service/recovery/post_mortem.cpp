#include "service/recovery/post_mortem.hpp"

#include <algorithm>

#include "base/text.hpp"
#include "memory/flat_view.hpp"
#include "restore/open_checkpoint.hpp"
#include "service/recovery/search.hpp"

namespace belay::detail {
namespace {

Attributes attributes_of(const Fault& fault) {
  constexpr std::size_t longest = 4096;
  Attributes attributes{{"fault", printable(fault.reason.substr(0, longest))}};
  if (!fault.array.empty())
    attributes["fault_array"] = printable(fault.array.substr(0, limits::name_bytes));
  if (!fault.component.empty()) attributes["fault_component"] = fault.component;
  if (const auto cell = fault.cell.indices(); !cell.empty())
    attributes["fault_cell"] = std::vector<double>(cell.begin(), cell.end());
  return attributes;
}

// The failed state stays in place, so a node copy goes through a registry of its own.
void copy_to_disk(Job& job, Saver& saver, SnapshotLevel& disk, const Source& source) {
  EntryTable aside({});
  SnapshotLevel::Copy copy = source.holder->open(source.candidate);
  if (auto* reader = std::get_if<std::unique_ptr<SnapshotReader>>(&copy)) {
    OpenCheckpoint checkpoint(job.comm, std::move(*reader), source.level(), source.candidate.path);
    checkpoint.restore(aside, {.extra = RestoreOptions::Extra::adopt});
    Snapshot& snapshot = *copy.emplace<SnapshotPtr>(std::make_shared<Snapshot>());
    std::ignore =
        capture_entries(job.pass, aside.restart_entries(), {Budget(aside.spaces())}, snapshot);
    const Contents& contents = checkpoint.contents();
    Manifest& manifest = snapshot.edit_manifest();
    manifest.info = contents.info;
    manifest.schema_version = contents.schema_version;
    manifest.attributes = contents.attributes;
    manifest.conserved = std::make_shared<const ConservedValues>(contents.conserved);
    manifest.process_grid = job.process_grid;
  }
  if (const auto failure = saver.save_now(disk, std::get<SnapshotPtr>(copy))) throw Error(*failure);
}

void keep_last_good_state(Job& job, Levels& levels, Saver& saver) {
  SnapshotLevel& disk = *levels.find(Level::disk);
  const std::vector<Candidate> on_disk = disk.candidates();
  Search search(job, levels, saver, levels.all());
  while (const auto source = search.take()) {
    const auto is_it = [&](const Candidate& file) {
      return !file.problem && file.info == source->candidate.info;
    };
    if (source->candidate.problem) continue;
    if (std::ranges::any_of(on_disk, is_it)) return;
    const auto error = job.comm.attempt([&] { copy_to_disk(job, saver, disk, *source); });
    if (!error) return;
    if (error->code() != ErrorCode::damaged) throw Error(*error);
    search.skip(*source, *error);
  }
  fail(ErrorCode::nothing_to_restore, "no sound copy of it is left");
}

}  // namespace

std::string leave_post_mortem(Job& job, Levels& levels, Saver& saver, Examiner& examiner,
                              const SnapshotInfo& failed, const Fault& fault, bool has_good_state) {
  if (levels.disk() == nullptr) return "";
  job.comm.agree_on();
  saver.drain();
  const auto good_missing =
      has_good_state ? job.comm.attempt([&] { keep_last_good_state(job, levels, saver); })
                     : std::nullopt;
  const auto failed_missing = job.comm.attempt([&] {
    const SnapshotPtr snapshot = examiner.capture_failed_state();
    examiner.label(*snapshot, failed);
    job.comm.agree([&] { snapshot->edit_manifest().attributes = attributes_of(fault); });
    levels.disk()->save_failed_state(*flatten(job.comm, snapshot));
  });
  const bool has_good = has_good_state && !good_missing;
  std::string text;
  if (has_good || !failed_missing) {
    text = fmt::format("; {} in {}",
                       !has_good        ? "the failed state is"
                       : failed_missing ? "the last good state is"
                                        : "the last good state and the failed one are",
                       job.options.disk.directory.native());
  }
  if (good_missing)
    text += fmt::format("; the post-mortem is incomplete, without the last good state: {}",
                        good_missing->what());
  if (failed_missing)
    text += fmt::format("; the post-mortem is incomplete, without the failed state: {}",
                        failed_missing->what());
  return text;
}

}  // namespace belay::detail
