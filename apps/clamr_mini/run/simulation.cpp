#include "run/simulation.hpp"

#include <belay/belay.hpp>
#include <cmath>
#include <csignal>

#include "gpu/device.hpp"
#include "io/digest.hpp"
#include "io/frame.hpp"
#include "run/options.hpp"
#include "run/origin.hpp"
#include "run/progress.hpp"

namespace clamr {
namespace {

bool is_due(std::int64_t step, std::int64_t every) { return every > 0 && step % every == 0; }

class Simulation {
 public:
  Simulation(const Team& team, const Settings& settings, const belay::RegistryOptions& options,
             Device* device)
      : team_(team),
        settings_(settings),
        console_(team),
        registry_(options),
        state_(registry_, device),
        solver_(team, state_),
        injector_(team, console_, settings.injections),
        progress_(console_, settings, team.size()) {}

  Report run() {
    try {
      begin();
      while (!is_finished() && !service_->stop_reason()) take_step();
      finish();
    } catch (const belay::Error& error) {
      report_.error = error.what();
      abandon(error);
    } catch (const UsageError&) {
      suspend();
      throw;
    }
    return report_;
  }

 private:
  void protect(belay::Options options) {
    options.logger = [this](belay::Severity severity, std::string_view message) {
      if (severity == belay::Severity::warning) console_.warn(message);
    };
    try {
      service_.emplace(team_.comm(), registry_, std::move(options));
    } catch (const belay::Error& error) {
      if (error.code() == belay::ErrorCode::invalid_argument) throw UsageError(error.cause());
      throw;
    }
    const belay::Tolerance tolerance{.relative = settings_.mass_percent / 100};
    if (state_.device() != nullptr) {
      service_->conserve(
          "mass", [this](belay::ExactSum& sum) { solver_.add_mass(sum); }, tolerance);
    } else {
      service_->conserve_sum("mass", {state_.mass_terms()}, tolerance);
    }
    service_->track_time(time_name);
  }

  void begin() {
    belay::Options options = options_in_force(team_, settings_);
    Origin origin(team_, settings_, state_, solver_);
    // A fresh start that fails should leave no folder behind, so it comes before the service.
    const bool is_fresh = !settings_.resume && settings_.restart.empty();
    if (is_fresh) step_ = origin.make_state();
    protect(std::move(options));
    if (!is_fresh) report_.restarted_from = origin.restore(*service_);
    if (report_.restarted_from) {
      step_ = report_.restarted_from->step;
    } else if (!is_fresh) {
      step_ = origin.make_state();
    }
    has_state_ = true;
    injector_.ignore_up_to(step_);
    progress_.begin(step_, state_, solver_.total_cells(), solver_.total_mass(),
                    service_->options());
    if (report_.restarted_from) {
      progress_.print_restart(*report_.restarted_from, origin.restored_path());
    } else {
      service_->start(step_);
    }
    service_->wait();  // A run that cannot save at all should stop now.
    if (settings_.frame_every > 0) draw();
  }

  // Stopping would lose the work since the last save for certain, and a later one may succeed.
  void survive_failed_save(const std::function<void()>& call) {
    try {
      call();
    } catch (const belay::Error& error) {
      const bool is_storage =
          error.code() == belay::ErrorCode::no_space || error.code() == belay::ErrorCode::io_failed;
      if (!is_storage || service_->step() != step_) throw;
      if (service_->stop_reason() && !is_on_disk()) throw;
      progress_.warn_of_failed_save(error);
    }
  }

  [[nodiscard]] bool is_finished() const {
    return (settings_.last_step && step_ >= *settings_.last_step) ||
           (settings_.end_time && state_.time >= *settings_.end_time);
  }

  [[nodiscard]] bool is_on_disk() const {
    const std::optional<belay::SnapshotInfo> saved = service_->last_saved(belay::Level::disk);
    return saved && saved->step == step_;
  }

  belay::CheckResult advance() {
    belay::CheckResult stable;
    const auto step = [&] { stable = solver_.step(settings_.end_time.value_or(HUGE_VAL)); };
    if (!settings_.replay_check) {
      step();
    } else if (const auto fault =
                   service_->check_replay(step, [&] { solver_.adopt_mesh_in_place(); })) {
      ++step_;
      throw belay::Error(belay::ErrorCode::check_failed,
                         "step " + std::to_string(step_) + " does not replay: " + fault->reason);
    }
    return stable;
  }

  void take_step() {
    const Stopwatch watch;
    const belay::CheckResult stable = advance();
    progress_.count_step(solver_.total_cells(), watch.seconds());
    injector_.strike(++step_, state_, solver_, *service_);
    std::optional<belay::Fall> fall;
    survive_failed_save([&] { fall = service_->finish_step(stable); });
    if (fall) {
      get_up(*fall);
      return;
    }
    if (is_due(step_, settings_.print_every))
      progress_.print_line(step_, state_, solver_, solver_.total_mass());
    if (settings_.frame_every > 0 && (is_due(step_, settings_.frame_every) || is_finished()))
      draw();
  }

  void get_up(const belay::Fall& fall) {
    step_ = fall.restored.step;
    if (fall.attempt > 1) state_.cfl /= 2;
    report_.rollbacks.push_back(fall);
    progress_.print_fall(fall, state_.cfl);
    solver_.adopt_mesh();
  }

  void save_last_step() {
    survive_failed_save([&] { service_->wait(); });
    const bool is_wanted =
        service_->options().disk.every != belay::never || service_->stop_reason();
    if (!is_wanted || is_on_disk()) return;
    service_->snapshot({.level = belay::Level::disk});
    service_->wait();
  }

  void finish() {
    save_last_step();
    if (is_finished()) service_->clear_stop();
    report_.stop_reason = service_->stop_reason();
    // This rank's own signal may come only after another's has stopped the run.
    for (const int signal : service_->options().stop.signals) std::signal(signal, SIG_IGN);
    describe_ending();
    progress_.print_summary(report_, service_->statistics());
    if (settings_.statistics) console_.print("\n" + to_string(*report_.statistics));
    if (settings_.memory_report) console_.print("\n" + to_string(registry_.memory_report()));
    service_->close();
  }

  // The first error is the one to tell. Any that follow from it only leave the report emptier.
  void abandon(const belay::Error& error) {
    if (error.code() == belay::ErrorCode::nothing_to_restore && has_state_) {
      *report_.error += "; -C N keeps snapshots to go back to";
    }
    try {
      if (has_state_) describe_ending();
    } catch (const belay::Error&) {
      report_.ending.reset();
    }
    suspend();
  }

  // The run is not complete, so its node copies stay.
  void suspend() {
    try {
      if (service_) service_->suspend();
    } catch (const belay::Error& error) {
      if (error.code() != belay::ErrorCode::invalid_call) console_.warn(error.what());
    }
  }

  void describe_ending() {
    report_.ending = {.step = step_,
                      .time = state_.time,
                      .cells = total_cells(team_.gather(Share::of(state_))),
                      .mass = total_mass(team_, state_),
                      .digest = digest_of(team_, state_),
                      .cfl = state_.cfl};
    if (service_) report_.statistics = service_->job_statistics();
  }

  void draw() { write_frame(team_, state_, settings_.frames_dir, step_); }

  const Team& team_;
  const Settings& settings_;
  Console console_;
  belay::Registry registry_;
  State state_;
  Solver solver_;
  std::optional<belay::Service> service_;
  Injector injector_;
  Progress progress_;
  Report report_;
  std::int64_t step_ = 0;  ///< Of the state, which may not have been judged yet.
  bool has_state_ = false;
};

}  // namespace

Report simulate(const Team& team, const Settings& settings, belay::RegistryOptions registry_options,
                std::shared_ptr<Backend> backend) {
  const int rank_on_node = settings.on_gpu ? team.place_on_node().rank : 0;
  std::optional<Device> device;
  std::optional<Simulation> simulation;
  try {
    team.agree([&] {
      if (settings.on_gpu) {
        if (!backend) backend = open_cuda(rank_on_node);
        registry_options.gpu.ordinal = backend->ordinal();
        device.emplace(std::move(backend));
      }
      simulation.emplace(team, settings, registry_options, device ? &*device : nullptr);
    });
  } catch (const belay::Error& error) {
    return {.error = error.what()};
  }
  return simulation->run();
}

}  // namespace clamr
