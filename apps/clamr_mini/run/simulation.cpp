#include "run/simulation.hpp"

#include <fmt/core.h>

#include <belay/belay.hpp>
#include <cmath>

#include "io/digest.hpp"
#include "io/frame.hpp"
#include "io/initial_state.hpp"
#include "mesh/footprint.hpp"
#include "run/progress.hpp"

namespace clamr {
namespace {

bool is_due(std::int64_t step, std::int64_t every) { return every > 0 && step % every == 0; }

void require_same(std::string_view flag, std::optional<std::int32_t> given, std::int32_t saved,
                  const std::filesystem::path& path) {
  if (!given || *given == saved) return;
  throw UsageError(fmt::format("{0} {1} contradicts {2}, which has {0} {3}", flag, *given,
                               path.string(), saved));
}

class Simulation {
 public:
  Simulation(const Team& team, const Settings& settings, const belay::RegistryOptions& options)
      : team_(team),
        settings_(settings),
        console_(team),
        registry_(options),
        state_(registry_),
        solver_(team, state_),
        injector_(team, console_, settings.injections),
        progress_(console_, settings, team.size()) {}

  Report run() {
    try {
      protect();
      begin();
      while (!is_finished()) take_step();
      finish();
    } catch (const belay::Error& error) {
      report_.error = error.what();
      abandon(error);
    }
    return report_;
  }

 private:
  void protect() {
    belay::Options options;
    options.memory = {.every = settings_.snapshot_every,
                      .depth = settings_.snapshot_depth,
                      .threads = settings_.snapshot_threads};
    options.logger = [this](belay::Severity severity, std::string_view message) {
      if (severity == belay::Severity::warning) console_.warn(message);
    };
    service_.emplace(team_.comm(), registry_, std::move(options));
    service_->conserve("mass", [this](belay::ExactSum& sum) { state_.add_mass(sum); },
                       {.relative = settings_.mass_percent / 100});
    service_->track_time(time_name);
  }

  void make_problem() {
    state_.grid = {settings_.n.value_or(default_grid.n),
                   settings_.levels.value_or(default_grid.levels)};
    try {
      require_memory(team_, estimate_cells(settings_.problem, state_.grid));
    } catch (const belay::Error& error) {
      throw UsageError(fmt::format("-n {} -l {} is too large: {}", state_.grid.n,
                                   state_.grid.levels, error.cause()));
    }
    set_up(settings_.problem, team_, state_, solver_);
  }

  void read_initial_state() {
    InitialState file(team_, settings_.initial_state);
    require_same("-n", settings_.n, file.grid().n, settings_.initial_state);
    require_same("-l", settings_.levels, file.grid().levels, settings_.initial_state);
    file.load(state_, solver_);
    step_ = file.header().step;
  }

  void begin() {
    state_.cfl = settings_.cfl.value_or(default_cfl);
    if (settings_.initial_state.empty()) {
      make_problem();
    } else {
      read_initial_state();
    }
    has_state_ = true;
    progress_.begin(step_, state_, solver_.total_cells(), mass());
    service_->start(step_);
    if (settings_.frame_every > 0) draw();
  }

  [[nodiscard]] bool is_finished() const {
    return (settings_.last_step && step_ >= *settings_.last_step) ||
           (settings_.end_time && state_.time >= *settings_.end_time);
  }

  void take_step() {
    const Stopwatch watch;
    const belay::CheckResult stable = solver_.step(settings_.end_time.value_or(HUGE_VAL));
    progress_.count_step(solver_.total_cells(), watch.seconds());
    injector_.strike(++step_, state_, solver_, *service_);
    if (const std::optional<belay::Fall> fall = service_->finish_step(stable)) {
      get_up(*fall);
      return;
    }
    if (is_due(step_, settings_.print_every)) progress_.print_line(step_, state_, solver_, mass());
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

  void finish() {
    describe_ending();
    service_->wait();
    progress_.print_summary(*report_.ending, service_->statistics());
    if (settings_.memory_report) console_.print("\n" + to_string(registry_.memory_report()));
    service_->close();
  }

  // The first error is the one to tell. Any that follow from it only leave the report emptier.
  void abandon(const belay::Error& error) {
    if (error.code() == belay::ErrorCode::nothing_to_restore && settings_.snapshot_every == 0) {
      *report_.error += "; -C N keeps snapshots to go back to";
    }
    try {
      if (has_state_) describe_ending();
      if (service_) service_->close();
    } catch (const belay::Error&) {
      return;
    }
  }

  void describe_ending() {
    report_.ending = {.step = step_,
                      .time = state_.time,
                      .cells = total_cells(team_.gather(Share::of(state_))),
                      .mass = mass(),
                      .digest = digest_of(team_, state_),
                      .cfl = state_.cfl};
  }

  void draw() { write_frame(team_, state_, settings_.frames_dir, step_); }

  [[nodiscard]] double mass() const { return total_mass(team_, state_); }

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

Report simulate(const Team& team, const Settings& settings,
                const belay::RegistryOptions& registry_options) {
  std::optional<Simulation> simulation;
  try {
    team.agree([&] { simulation.emplace(team, settings, registry_options); });
  } catch (const belay::Error& error) {
    return {.error = error.what()};
  }
  return simulation->run();
}

}  // namespace clamr
