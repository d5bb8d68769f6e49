// The calls of fti.h that begin, save, recover and end a run.

#include <cfenv>
#include <chrono>
#include <memory>
#include <utility>

#include "boundary.hpp"
#include "config_structs.hpp"
#include "topology.hpp"

MPI_Comm FTI_COMM_WORLD = MPI_COMM_NULL;

namespace belay::fti {
namespace {

struct Run {
  Topology topology;
  std::unique_ptr<Session> session{};  ///< Null on a head.
};

// The timetable rounds, and so may MPI's clock. The caller may trap that, or read the flags.
class HeldFloatTraps {
 public:
  HeldFloatTraps() { std::feholdexcept(&callers_); }
  HeldFloatTraps(const HeldFloatTraps&) = delete;
  HeldFloatTraps& operator=(const HeldFloatTraps&) = delete;
  ~HeldFloatTraps() { std::fesetenv(&callers_); }

 private:
  std::fenv_t callers_{};
};

// Never destroyed at exit, when MPI and CUDA may be gone.
Run* current_run = nullptr;
bool was_head = false;

// Most programs ignore what FTI_Init returns, and then call FTI_Snapshot in every step.
class FailedStart {
 public:
  explicit FailedStart(MPI_Comm comm) : speaks_(rank_in(comm) == 0) {}

  void remind(const char* call) {
    const auto now = std::chrono::steady_clock::now();
    const auto [last, is_first] = reminded_.try_emplace(call, now);
    if (!speaks_ || (!is_first && now - last->second < std::chrono::minutes(1))) return;
    last->second = now;
    std::fprintf(
        stderr,
        "belay FTI: %s: *** FTI_Init has failed, so NOTHING IS BEING SAVED OR RECOVERED ***\n",
        call);
  }

 private:
  bool speaks_;
  std::map<std::string_view, std::chrono::steady_clock::time_point> reminded_;
};
std::optional<FailedStart> failed_start;

// Of the exception being handled. If all of `sharing` have it, they wait until rank 0 has spoken,
// since the first to return may well end the job.
void report(const char* call, MPI_Comm sharing) noexcept {
  try {
    throw;
  } catch (const std::exception& error) {
    if (sharing == MPI_COMM_NULL || rank_in(sharing) == 0) {
      std::fprintf(stderr, "belay FTI: %s: %s\n", call, in_terms_of_fti(error.what()).c_str());
    }
    if (sharing != MPI_COMM_NULL) MPI_Barrier(sharing);
  }
}

int serve_as_head(const Topology& topology, bool stays_alive) {
  topology.finish();
  was_head = true;
  if (stays_alive) return FTI_HEAD;
  MPI_Finalize();
  std::exit(0);
}

int start_run(const char* config_file, MPI_Comm world) {
  const Config config = load_config(world, config_file);
  auto run = std::make_unique<Run>(Run{{world, config}});
  MPI_Comm own = run->topology.own();
  try {
    if (!run->topology.is_head()) run->session = std::make_unique<Session>(run->topology, config);
  } catch (const std::exception&) {
    report("FTI_Init", own);
  }
  if (!run->topology.all_started(run->topology.is_head() || run->session)) {
    MPI_Comm_free(&own);
    return FTI_NSCS;
  }
  FTI_COMM_WORLD = own;
  if (run->topology.is_head()) return serve_as_head(run->topology, config.keep_heads_alive);
  current_run = run.release();
  return current_run->session->is_unrecovered() ? FTI_NREC : FTI_SCES;
}

}  // namespace

int answer(const char* call, Scope scope, int on_failure,
           const std::function<int(Session&)>& work) noexcept {
  const HeldFloatTraps held;
  MPI_Comm sharing = MPI_COMM_NULL;
  try {
    if (failed_start) {
      failed_start->remind(call);
      return on_failure;
    }
    if (current_run == nullptr) reject("call FTI_Init first");
    if (!is_mpi_running()) reject("MPI has been finalized");
    if (scope == Scope::collective) sharing = current_run->topology.own();
    return work(*current_run->session);
  } catch (const std::exception&) {
    report(call, sharing);
    return on_failure;
  }
}

}  // namespace belay::fti

using namespace belay::fti;

int FTI_Init(const char* config_file, MPI_Comm comm) {
  const HeldFloatTraps held;
  if (current_run != nullptr && is_mpi_running()) {
    current_run->session->tell(FTI_WARN,
                               "FTI_Init: it has been called before, and that run goes on");
    return FTI_SCES;
  }
  failed_start.reset();
  MPI_Comm sharing = MPI_COMM_NULL;
  int result = FTI_NSCS;
  try {
    if (!is_mpi_running()) reject("MPI is not running");
    if (comm == MPI_COMM_NULL) reject("the communicator is null");
    sharing = comm;
    FTI_COMM_WORLD = comm;  // For programs that go on after a failure.
    result = start_run(config_file, comm);
  } catch (const std::exception&) {
    report(__func__, sharing);
  }
  if (result == FTI_NSCS && sharing != MPI_COMM_NULL)
    failed_start.emplace(sharing).remind(__func__);
  return result;
}

FTIT_allConfiguration FTI_GetConfig(const char* config_file, MPI_Comm comm) {
  FTIT_allConfiguration all{};
  all.configuration.ioMode = FTI_NSCS;
  try {
    if (!is_mpi_running() || comm == MPI_COMM_NULL) reject("it needs MPI and a communicator");
    all = as_structs(read_config(config_file), comm);
  } catch (const std::exception&) {
    report(__func__, MPI_COMM_NULL);
  }
  return all;
}

// FTI_COMM_WORLD stays valid, since programs go on using it.
int FTI_Finalize() {
  const HeldFloatTraps held;
  if (std::exchange(was_head, false)) return FTI_SCES;
  const int result = answer(__func__, Scope::collective, FTI_NSCS, [](Session& session) {
    session.finish();
    return FTI_SCES;
  });
  failed_start.reset();
  if (current_run == nullptr || !is_mpi_running()) return result;
  const std::unique_ptr<Run> run(std::exchange(current_run, nullptr));
  run->topology.finish();
  return result;
}

int FTI_Status() { return current_run != nullptr ? current_run->session->status() : 0; }

int FTI_Checkpoint(int id, int level) {
  return answer(__func__, Scope::collective, FTI_NSCS, [&](Session& session) {
    session.checkpoint(id, level);
    return FTI_DONE;
  });
}

int FTI_Snapshot() {
  bool recovers = false;
  const int result = answer(__func__, Scope::collective, FTI_NSCS, [&](Session& session) {
    recovers = session.has_any_rank_to_recover();
    if (!recovers) return session.checkpoint_if_due() ? FTI_DONE : FTI_SCES;
    session.recover_together();
    return FTI_SCES;
  });
  return recovers && result != FTI_SCES ? FTI_NREC : result;
}

int FTI_InitICP(int id, int level, bool activate) {
  return answer(__func__, Scope::collective, FTI_NSCS, [&](Session& session) {
    session.begin_increments(id, level, activate);
    return FTI_SCES;
  });
}

int FTI_AddVarICP(int id) {
  return perform(__func__, [&](Session& session) { session.add_increment(id); });
}

int FTI_FinalizeICP() {
  // A rank that is out of order cannot count on the others to come.
  const int order = perform(__func__, [](Session& session) { session.require_increments(); });
  if (order != FTI_SCES) return order;
  return answer(__func__, Scope::collective, FTI_NSCS, [](Session& session) {
    session.commit_increments();
    return FTI_SCES;
  });
}

int FTI_Recover() {
  const int result = perform(__func__, [](Session& session) { session.recover(); });
  return result == FTI_SCES ? FTI_SCES : FTI_NREC;
}

int FTI_RecoverVar(int id) {
  const int result = perform(__func__, [&](Session& session) { session.recover(id); });
  return result == FTI_SCES ? FTI_SCES : FTI_NREC;
}

// The checkpoint is in memory from FTI_Init on, so these two have no file to open or to close.
int FTI_RecoverVarInit() {
  return perform(__func__, [](Session& session) {
    if (session.is_unrecovered()) reject("there is no checkpoint");
  });
}

int FTI_RecoverVarFinalize() {
  return perform(__func__, [](Session& /*session*/) {});
}

int64_t FTI_GetStoredSize(int id) {
  std::uint64_t bytes = 0;
  perform(__func__, [&](Session& session) { bytes = session.stored_bytes(id); });
  return static_cast<int64_t>(bytes);
}

void* FTI_Realloc(int id, void* data) {
  perform(__func__, [&](Session& session) { data = session.reallocate(id, data); });
  return data;
}

int FTI_BitFlip(int id) {
  return answer(__func__, Scope::local, FTI_NSCS,
                [&](Session& session) { return session.flip_bit(id) ? FTI_SCES : FTI_NSCS; });
}

int FTI_GetStageDir(char* folder, int room) {
  return perform(__func__, [&](Session& session) {
    session.staging();
    const std::string path = session.stage_folder();
    if (room <= std::ssize(path)) reject("the path needs {} bytes, not {}", path.size() + 1, room);
    std::memcpy(given(folder, "the place for the path"), path.c_str(), path.size() + 1);
  });
}

int FTI_SendFile(const char* local_path, const char* remote_path) {
  return answer(__func__, Scope::local, FTI_NSCS, [&](Session& session) {
    return session.staging().send(given(local_path, "the local path"),
                                  given(remote_path, "the remote path"));
  });
}

int FTI_GetStageStatus(int request) {
  return answer(__func__, Scope::local, FTI_NSCS,
                [&](Session& session) { return session.staging().take_status(request); });
}
