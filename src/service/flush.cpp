// From the node level to the disk level, without the application.

#include "base/float_env.hpp"
#include "belay/node_copies.hpp"
#include "comm/message.hpp"
#include "disk/checkpoint_file.hpp"
#include "disk/folder/disk_store.hpp"
#include "node/gathered_images.hpp"
#include "node/left_run.hpp"
#include "service/observing/heartbeat.hpp"

namespace belay::detail {
namespace {

namespace fs = std::filesystem;

// The checkpoint that makes a flush of this copy needless, if there is one.
std::optional<Candidate> find_as_new(const Comm& comm, DiskStore& disk, const SnapshotInfo& copy,
                                     FileSystem& files) {
  for (const Candidate& checkpoint : disk.candidates()) {
    if (checkpoint.problem) continue;
    if (checkpoint.info.run != copy.run) {
      fail(ErrorCode::invalid_argument, {.path = checkpoint.path},
           "it is of another run than the node copies; give each run its own folder");
    }
    if (checkpoint.info.id < copy.id) break;
    if (!comm.any(comm.rank() == 0 &&
                  !CheckpointFile(checkpoint.path, files).verify({}, 1).empty()))
      return checkpoint;
  }
  return std::nullopt;
}

FlushedCopy flush(const Comm& comm, const LeftRun& run, const fs::path& node_directory,
                  const DiskOptions& options, const Log& log, FileSystem& files) {
  std::optional<Error> first_problem;
  for (const SlotCopy& copy : run.copies) {
    const fs::path target = options.directory / CheckpointName{copy.info.step}.text();
    std::optional<FlushedCopy> flushed;
    // Processes beyond the copy's ranks have nothing to write, but may hold some of its parts.
    Comm writers = comm.split_into_nodes(copy.ranks);
    std::optional<DiskStore> disk;
    const auto error = comm.attempt([&] {
      comm.agree([&] {
        if (comm.rank() >= copy.ranks) return;
        writers.together([&] {
          disk.emplace(writers, options, log, files);
          if (const auto there = find_as_new(writers, *disk, copy.info, files))
            flushed = {there->path, there->info};
        });
      });
      if (comm.any(flushed.has_value())) return;
      // With such a name, the next job clears away what a kill leaves.
      const GatheredImages images =
          gather_images(comm, files, copy, run.parts, node_directory,
                        [&] { return partial_path(target, draw_file_id()); });
      comm.agree_on();
      comm.agree([&] {
        if (!disk) return;
        writers.together([&] {
          std::vector<const SnapshotView*> views;
          views.reserve(images.views.size());
          for (const ImageView& view : images.views) views.push_back(&view);
          disk->save_from(views);
        });
      });
      flushed = {target, copy.info, true, images.rebuilt};
    });
    if (disk) disk->drop();
    writers.free();
    if (!error) {
      MessageWriter out;
      if (flushed)
        out.put_text(flushed->path.native())
            .put(flushed->info)
            .put(flushed->is_new)
            .put(flushed->rebuilt_ranks);
      MessageReader in(comm.broadcast(out.bytes(), 0));
      return {in.get_text(), in.get<SnapshotInfo>(), in.get<bool>(), in.get<int>()};
    }
    if (error->code() != ErrorCode::damaged) throw Error(*error);
    if (&copy != &run.copies.back()) log.warning("{}; trying the copy before", error->cause());
    if (!first_problem) first_problem = error;
  }
  throw Error(first_problem.value());
}

}  // namespace
}  // namespace belay::detail

namespace belay {

FlushedCopy flush_node_copy(MPI_Comm comm, const std::filesystem::path& node_directory,
                            const std::filesystem::path& disk_directory, const std::string& run) {
  using namespace detail;
  const DefaultFloatEnv float_env;
  Comm own = Comm(comm).duplicate();
  std::optional<FlushedCopy> flushed;
  const auto error = own.attempt([&] {
    const auto files = make_posix_file_system();
    const Log log({}, own.rank());
    Heartbeat heartbeat;
    heartbeat.open(own, log);
    const LeftRun left(own, node_directory, run, disk_directory, log, *files);
    flushed = flush(own, left, node_directory,
                    {.directory = disk_directory, .keep = 0, .background = false}, log, *files);
  });
  own.free();
  if (error) throw Error(error->code(), error->cause(), {{}, error->array(), error->path()});
  return flushed.value();
}

}  // namespace belay
