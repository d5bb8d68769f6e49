#include <fmt/core.h>
#include <sys/resource.h>

#include "belay/node_copies.hpp"
#include "commands.hpp"
#include "mpi_session.hpp"
#include "output.hpp"

namespace belay::tool {
namespace {

// One process may stand for thousands of ranks.
void allow_many_open_files() {
  rlimit files{};
  getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  setrlimit(RLIMIT_NOFILE, &files);
}

void print(const FlushedCopy& copy, bool json) {
  if (json) {
    print_json({{"path", copy.path.string()},
                {"step", copy.info.step},
                {"written", copy.is_new},
                {"rebuilt_ranks", copy.rebuilt_ranks}});
  } else if (!copy.is_new) {
    print_line(
        fmt::format("{} is as new as the node copies, so nothing was written", copy.path.string()));
  } else {
    print_line(fmt::format("wrote step {} to {}{}", copy.info.step, copy.path.string(),
                           copy.rebuilt_ranks == 0
                               ? ""
                               : fmt::format(", with {} rebuilt from the redundancy",
                                             counted(copy.rebuilt_ranks, "rank", "ranks"))));
  }
}

}  // namespace

int flush(const std::filesystem::path& nodes, const std::filesystem::path& folder,
          const std::string& run, bool json) {
  const MpiSession mpi;
  allow_many_open_files();
  try {
    const FlushedCopy copy = flush_node_copy(MPI_COMM_WORLD, nodes, folder, run);
    if (mpi.rank == 0) print(copy, json);
    return exit_done;
  } catch (const Error& error) {
    if (mpi.rank == 0) print_error(error, json);
    return exit_failed;
  }
}

}  // namespace belay::tool
