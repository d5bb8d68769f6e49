#include "solver/kernels.hpp"
#include "solver/regrid.hpp"
#include "solver/stepper.hpp"

namespace clamr {
namespace {

class HostStepper final : public Stepper {
 public:
  HostStepper(State& state, Topology& topology)
      : state_(state), topology_(topology), work_(state.registry()) {}

  void adopt_cells() override { work_.make_room(topology_); }
  void link_ghosts() override { topology_.link_ghosts(); }
  void refresh_ghosts() override { topology_.refresh_ghosts(); }

  void mark(Mark* marks) override { mark_cells(scene(), state_.grid.levels, marks); }
  bool regrid(Mark* marks) override { return apply_marks(state_, topology_.neighbours(), marks); }

  Survey survey(double mean_depth, double energy_unit) override {
    return survey_cells(state_.water(), state_.cells().level, state_.size(), mean_depth,
                        energy_unit);
  }

  void advance(double dt, Fields result) override {
    const Scene now = scene();
    const Predictions predicted = work_.predicted;
    predict_cells(now, dt, predicted);
    topology_.halo().exchange([&](Index row) { return predicted[row]; },
                              [&](Index ghost, const Prediction& theirs) {
                                predicted.set(now.mesh.cells + ghost, theirs);
                              });
    compute_fluxes(predicted, now.mesh, work_.fluxes);
    advance_cells(now, dt, predicted, work_.fluxes, result);
  }

  void add_mass(belay::ExactSum& sum) override { state_.add_mass(sum); }

 private:
  [[nodiscard]] Scene scene() const {
    return {state_.water(), state_.cells().level, topology_.neighbours()};
  }

  State& state_;
  Topology& topology_;
  Workspace<Scratch<double>> work_;
};

}  // namespace

std::unique_ptr<Stepper> make_host_stepper(State& state, Topology& topology) {
  return std::make_unique<HostStepper>(state, topology);
}

}  // namespace clamr
