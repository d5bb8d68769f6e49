#include "storm_launch.hpp"

#include "belay/fault_injection.hpp"
#include "belay/inspect.hpp"
#include "service/engine.hpp"
#include "support/failing_allocations.hpp"

namespace belay::test {

using enum ErrorCode;

StormLaunch::StormLaunch(MPI_Comm comm, Options options, const std::filesystem::path& scratch,
                         unsigned seed, StormModel& model, FaultCounts& counts)
    : comm_(comm),
      options_(std::move(options)),
      random_(seed),
      model_(model),
      counts_(counts),
      files_(std::make_shared<FaultyFileSystem>(scratch)),
      state_(comm, random_()),
      has_own_loop_(one_in(4)) {
  files_->before = [this](std::string_view operation, const std::filesystem::path& path) {
    if (is_disk_full_ && (operation == "write" || operation == "reserve") &&
        path.native().starts_with(options_.disk.directory.native()))
      throw Error(no_space, "the disk is full", {.path = path});
  };
}

std::optional<Error> StormLaunch::call(const std::function<void()>& work) {
  const int failing = std::exchange(failing_allocation_, -1);
  allocations_left = failing;
  stays_out_of_memory = false;
  is_armed = failing >= 0 && is_victim();
  std::optional<Error> error;
  try {
    work();
  } catch (const Error& thrown) {
    is_armed = false;
    error = thrown;
  }
  is_armed = false;
  const bool has_struck = failing >= 0 && comm_.any(allocations_left < 0);
  if (has_struck) {
    ++counts_["failed allocation"];
    excused_.insert({out_of_memory, callback_failed, state_invalid, io_failed});
  }
  // A rank may have lacked the memory for the message of an earlier failure.
  const std::string outcome = !error ? "" : has_struck ? "an error" : error->what();
  EXPECT_EQ(comm_.broadcast(outcome, 0), outcome);
  if (!is_dead() && error) {
    EXPECT_TRUE(excused_.contains(error->code())) << error->what();
  }
  return error;
}

void StormLaunch::check_restored() {
  EXPECT_EQ(state_.first_mistake(), "") << "at step " << service_->step();
  EXPECT_EQ(
      std::ranges::count(model_.reachable, StormModel::State{service_->step(), state_.salt}) > 0,
      true)
      << "step " << service_->step() << " was never good, or had been left behind";
  if (!is_dead()) {
    model_.went_back_to(service_->step());
  } else {
    model_.floors.disk = std::min<std::int64_t>(model_.floors.disk, 0);
    model_.floors.node = std::min<std::int64_t>(model_.floors.node, 0);
  }
}

bool StormLaunch::resume() {
  if (model_.floors.node_ranks != comm_.size()) model_.floors.node = -1;
  model_.floors.node_ranks = comm_.size();
  const std::int64_t floor = std::max(model_.floors.disk, model_.floors.node);
  if (floor < 0) excused_ = {damaged, schema_mismatch, too_new, unknown_format};
  std::optional<SnapshotCopy> copy;
  if (call([&] {
        service_ = detail::Engine::make_service(comm_.handle(), state_.registry, options_,
                                                {.files = files_});
        service_->track_time("time");
        copy = service_->resume();
      })) {
    return false;
  }
  excused_.clear();
  EXPECT_GE(copy ? copy->step : -1, floor) << "stored work was lost";
  if (!copy) model_.reachable = {{0, state_.salt}};
  check_restored();
  return true;
}

void StormLaunch::inject_into_machine() {
  if (one_in(4)) is_disk_full_ = false;
  if (one_in(25)) {
    ++counts_["full disk"];
    is_disk_full_ = is_victim();
    excused_.insert(no_space);
  }
  if (one_in(60)) {
    ++counts_["vanished folder"];
    std::error_code racing;
    if (comm_.rank() == 0) std::filesystem::remove_all(options_.disk.directory, racing);
    model_.floors.disk = -1;
    model_.floors.is_disk_damaged = true;
    excused_.insert({io_failed, damaged, nothing_to_restore});
  }
  // The node cache stands for the kernel, and cannot bear a failed allocation.
  if (one_in(10) && std::getenv("NODE_CACHE_FOLDERS") == nullptr)
    failing_allocation_ = static_cast<int>(random_() % (one_in(2) ? 10 : 300));
  if (one_in(30)) {
    const int operation = static_cast<int>(random_() % 60);
    if (is_victim()) files_->kill_at(operation);
  }
}

void StormLaunch::judge_in_own_loop() {
  has_gone_back_ = service_->check().has_value();
  has_gone_back_ ? std::ignore = service_->rollback()
                 : std::ignore = service_->snapshot({.step = service_->step() + 1});
}

bool StormLaunch::step(bool spoils) {
  const std::int64_t number = service_->step() + 1;
  state_.advance();
  const unsigned which = random_();
  const bool is_bad = comm_.any((is_victim() && spoils && state_.spoil(which)) ||
                                (state_.doom > 0 && state_.time >= state_.doom && state_.spoil(0)));
  if (is_bad && spoils) ++counts_["NaN"];
  if (!is_bad) model_.reachable.push_back({number, state_.salt});
  fall_.reset();
  const auto error = call([&] {
    if (has_own_loop_) return judge_in_own_loop();
    fall_ = service_->finish_step();
    has_gone_back_ = fall_.has_value();
  });
  if (!error) {
    EXPECT_EQ(has_gone_back_, is_bad);
    if (has_gone_back_) check_restored();
    return !is_dead();
  }
  // It may have gone back half-way.
  if (is_bad)
    model_.floors = {std::min<std::int64_t>(model_.floors.disk, 0),
                     std::min<std::int64_t>(model_.floors.node, 0), comm_.size(),
                     model_.floors.is_disk_damaged};
  if (is_dead() || error->code() == gave_up) return false;
  if (!is_bad && service_->step() == number) return true;
  if (call([&] { service_->rollback(); })) return false;
  check_restored();
  return !is_dead();
}

// A step that is too long dooms the state, which then looks healthy for a few more.
bool StormLaunch::go_through_instability() {
  ++counts_["instability"];
  state_.dt = 1;
  const double trap = state_.time;
  const std::int64_t last_healthy = service_->step();
  const double doom = trap + 1 + static_cast<double>(random_() % 5);
  bool has_fallen = false;
  while (state_.time <= doom) {
    if (state_.dt == 1 && state_.time <= trap && trap < state_.time + 1) state_.doom = doom;
    if (!has_fallen && state_.time + state_.dt >= doom) {
      has_fallen = true;
      if (call([&] { service_->wait(); })) return false;
      bool has_healthy = std::ranges::any_of(
                             service_->snapshots(),
                             [&](const SnapshotCopy& copy) { return copy.step <= last_healthy; }) &&
                         options_.memory.budget == 0;
      if (comm_.rank() == 0 && !model_.floors.is_disk_damaged) {
        for (const ListedCheckpoint& file : list_checkpoints(options_.disk.directory))
          has_healthy =
              has_healthy || (file.state == CheckpointState::current &&
                              file.info.step <= last_healthy && file.ranks == comm_.size());
      }
      if (!comm_.any(has_healthy)) excused_.insert(gave_up);
    }
    if (!step(false)) return false;
    if (fall_ && fall_->attempt > 1) state_.dt = 0.5;
  }
  state_.dt = 1;
  excused_.erase(gave_up);
  return true;
}

void StormLaunch::retry_group() {
  if (call([&] { std::ignore = service_->snapshot_group("fine"); })) return;
  ++counts_["group retry"];
  state_.scribble_on_group();
  EXPECT_FALSE(call([&] { service_->rollback_group("fine"); }));
  EXPECT_EQ(state_.first_mistake(), "");
}

void StormLaunch::note_what_is_stored() {
  if (call([&] { service_->wait(); }) || is_dead() || !excused_.empty()) return;
  if (const auto saved = service_->last_saved(Level::node)) model_.floors.node = saved->step;
  if (const auto saved = service_->last_saved(Level::disk); saved && !model_.floors.is_disk_damaged)
    model_.floors.disk = saved->step;
}

bool StormLaunch::live() {
  if (!resume()) return false;
  bool is_alive = true;
  for (auto steps = random_() % 40; is_alive && steps > 0; --steps) {
    if (!has_own_loop_ && excused_.empty() && one_in(8)) {
      if (!go_through_instability()) return false;
    }
    if (one_in(8)) retry_group();
    if (one_in(5)) note_what_is_stored();
    inject_into_machine();
    const bool spoils = one_in(5);
    if (spoils && one_in(3) && comm_.any(is_victim() && damage_newest_snapshot(*service_))) {
      ++counts_["damaged snapshot"];
      excused_.insert({damaged, nothing_to_restore});
    }
    is_alive = step(spoils);
  }
  if (is_alive && one_in(2))
    call([&] { service_->suspend(); });
  else
    ++counts_[comm_.any(files_->struck()) ? "kill within a save" : "kill"];
  service_.reset();
  return true;
}

}  // namespace belay::test
