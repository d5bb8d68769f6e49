#include "belay/service.hpp"

#include "belay/fault_injection.hpp"
#include "service/engine.hpp"

namespace belay {
namespace {

using detail::Engine;
using detail::RestartRequest;

bool is_closed(const Engine& engine) {
  return engine.job.lineage.phase() == detail::Lineage::Phase::closed;
}

Restorer restoring_all(Engine& engine, const RestoreOptions& options) {
  return [&](Checkpoint& checkpoint) {
    engine.job.require_registry();
    checkpoint.restore(engine.registry, options);
  };
}

}  // namespace

Service::Service(MPI_Comm comm, Registry& state, Options options)
    : Service(Engine::make_service(comm, state, std::move(options), {})) {}
Service::Service(std::unique_ptr<Engine> engine) : engine_(std::move(engine)) {}
Service::Service(Service&&) noexcept = default;
Service& Service::operator=(Service&&) noexcept = default;
Service::~Service() = default;

Engine& Service::engine() const {
  if (!engine_) detail::fail(ErrorCode::invalid_call, "the service has been moved from");
  return *engine_;
}

void Service::add_check(const std::string& name, std::function<CheckResult()> check) {
  engine().examiner.judge().add_check(name, std::move(check));
}

void Service::conserve(const std::string& name, std::function<void(ExactSum&)> add_terms,
                       Tolerance tolerance) {
  engine().examiner.judge().conserve(name, std::move(add_terms), tolerance);
}

void Service::conserve_sum(const std::string& name, std::vector<SumTerms> terms,
                           Tolerance tolerance) {
  const detail::DefaultFloatEnv float_env;
  engine().examiner.judge().conserve_sum(*engine().job.table, name, std::move(terms), tolerance);
}

void Service::on_fault(std::function<void(const Fault&)> callback) {
  engine().job.on_fault = std::move(callback);
}
void Service::on_rollback(std::function<void()> callback) {
  engine().job.on_rollback = std::move(callback);
}
void Service::before_capture(std::function<void()> callback) {
  engine().job.before_capture = std::move(callback);
}

void Service::rebase(std::string_view name) { engine().examiner.judge().rebase(name); }

void Service::track_time(const std::string& name) {
  engine().examiner.judge().track_time(*engine().job.table, name);
}

void Service::start(std::int64_t step) { engine().enter(&Engine::start, step); }

std::optional<SnapshotCopy> Service::resume(const RestoreOptions& options) {
  const auto resumed = try_resume(options);
  if (!resumed) start();
  return resumed;
}

std::optional<SnapshotCopy> Service::resume(const Restorer& restorer) {
  const auto resumed = try_resume(restorer);
  if (!resumed) start();
  return resumed;
}

std::optional<SnapshotCopy> Service::try_resume(const RestoreOptions& options) {
  return engine().enter(&Engine::restart, RestartRequest{restoring_all(engine(), options), false});
}

std::optional<SnapshotCopy> Service::try_resume(const Restorer& restorer) {
  return engine().enter(&Engine::restart, RestartRequest{restorer, true});
}

SnapshotCopy Service::restart(const std::filesystem::path& path, const RestoreOptions& options) {
  return *engine().enter(&Engine::restart,
                         RestartRequest{restoring_all(engine(), options), false, &path});
}

SnapshotCopy Service::restart(const std::filesystem::path& path, const Restorer& restorer) {
  return *engine().enter(&Engine::restart, RestartRequest{restorer, true, &path});
}

std::optional<Fall> Service::finish_step(const CheckResult& own_check) {
  return engine().enter(&Engine::finish_step, own_check);
}

std::optional<Fault> Service::check(const CheckResult& own_check) {
  return engine().enter(&Engine::check, own_check);
}

SnapshotInfo Service::snapshot(const SnapshotRequest& request) {
  return engine().enter(&Engine::snapshot, request);
}

void Service::begin_snapshot(const SnapshotRequest& request) {
  engine().enter(&Engine::begin_snapshot, request);
}

void Service::add_to_snapshot(std::string_view name) {
  engine().enter(&Engine::add_to_snapshot, name);
}

SnapshotInfo Service::commit_snapshot() { return engine().enter(&Engine::commit_snapshot); }
SnapshotCopy Service::rollback() { return engine().enter(&Engine::rollback, std::nullopt); }
SnapshotCopy Service::rollback(std::uint64_t id) { return engine().enter(&Engine::rollback, id); }

std::optional<Fault> Service::check_group(std::string_view group, const CheckResult& own_check) {
  return engine().enter(&Engine::try_group, group, own_check, false);
}

std::optional<Fault> Service::snapshot_group(std::string_view group, const CheckResult& own_check) {
  return engine().enter(&Engine::try_group, group, own_check, true);
}

void Service::rollback_group(std::string_view group) {
  engine().enter(&Engine::rollback_group, group);
}

void Service::drop_group(std::string_view group) { engine().drop_group(group); }

void Service::wait() { engine().enter(&Engine::wait); }

std::optional<Fault> Service::check_replay(const std::function<void()>& step,
                                           const std::function<void()>& rebuild) {
  return engine().enter(&Engine::check_replay, step, rebuild);
}

JobStatistics Service::job_statistics() { return engine().enter(&Engine::job_statistics); }

void Service::close() {
  if (!is_closed(engine())) engine().enter(&Engine::close, true);
}

void Service::suspend() {
  if (!is_closed(engine())) engine().enter(&Engine::close, false);
}

std::int64_t Service::step() const { return engine().job.lineage.step(); }
std::optional<StopReason> Service::stop_reason() const {
  engine().job.heartbeat->update([](detail::Standing& now) { now.heeds_stops = true; });
  return engine().pacer.stop_reason();
}
void Service::clear_stop() { engine().pacer.clear_stop(); }
Interval Service::interval(Level level) const { return engine().pacer.interval(level); }

std::vector<SnapshotCopy> Service::snapshots() const { return engine().levels.rings().list(); }

Attributes Service::attributes(std::uint64_t id) const {
  const detail::SnapshotPtr snapshot = engine().levels.rings().newest(id).snapshot;
  if (!snapshot || snapshot->info().id != id) {
    detail::fail(ErrorCode::invalid_argument, "no snapshot in memory has id {}", id);
  }
  return snapshot->manifest().attributes;
}

std::optional<SnapshotInfo> Service::last_saved(Level level) const {
  return engine().levels.last_saved(level);
}

const Statistics& Service::statistics() const { return engine().job.statistics; }
const Options& Service::options() const { return engine().job.options; }

bool damage_newest_snapshot(Service& service) {
  Engine& engine = Engine::of(service);
  detail::Rings& rings = engine.levels.rings();
  return rings.at(rings.newest().level).damage_newest(engine.job.table->spaces());
}

}  // namespace belay
