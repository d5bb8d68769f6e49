#include "gpu/device_stepper.hpp"

#include "gpu/courier.hpp"
#include "gpu/reduction.hpp"
#include "solver/regrid.hpp"

namespace clamr {
namespace {

class DeviceStepper final : public Stepper {
 public:
  DeviceStepper(State& state, Topology& topology)
      : state_(state), topology_(topology), device_(*state.device()), registry_(state.registry()) {}

  void adopt_cells() override {
    const Neighbours own = topology_.neighbours();
    mesh_ = {.cells = own.cells, .seam_count = own.seam_count};
    for (int side = 0; side < sides; ++side) {
      mesh_.next[side] = next_[side].assign(device_, own.next[side], own.cells);
    }
    mesh_.seams = seams_.make_room(own.seam_count);
    mesh_.seam_of = seam_of_.assign(device_, own.seam_of, own.cells);
    level_.assign(device_, state_.cells().level, own.cells);

    host_border_.clear();
    for (const Halo::Contact& contact : topology_.halo().contacts()) {
      host_border_.push_back(contact.row);
    }
    border_.assign(device_, host_border_.data(), host_border_.size());
    const Index most_ghosts = topology_.rows_with_ghosts() - own.cells;
    water_courier_.make_room(most_ghosts);
    prediction_courier_.make_room(most_ghosts);

    marks_.make_room(own.cells);
    work_.make_room(topology_);
    survey_.make_room(own.cells);
    mass_.make_room(own.cells);
    check();
  }

  void link_ghosts() override {
    topology_.link_ghosts_without_water();
    device_.upload(seams_.data(), topology_.neighbours().seams, mesh_.seam_count);
    refresh_ghosts();
  }

  void refresh_ghosts() override {
    water_courier_.exchange(device_, topology_.halo(), border_.data(), state_.water(),
                            state_.ghosts(), 0);
  }

  void mark(Mark* marks) override {
    device_.launch(MarkTask{scene(), state_.grid.levels, marks_.data()}, mesh_.cells);
    device_.download(marks, marks_.data(), mesh_.cells);
  }

  bool regrid(Mark* marks) override {
    const Index count = plan_regrid(state_, topology_.neighbours(), marks, host_descents_);
    if (count == 0) return false;
    descents_.assign(device_, host_descents_.data(), count);
    device_.launch(RemapTask{scene(), descents_.data(), state_.next_water(count)}, count);
    state_.swap_in_cells();
    state_.swap_in_water();
    return true;
  }

  Survey survey(double mean_depth, double energy_unit) override {
    const SurveyTerms terms{state_.water(), level_.data(), mean_depth, 1 / energy_unit};
    return survey_.run(device_, terms, mesh_.cells);
  }

  void advance(double dt, Fields result) override {
    const Predictions& predicted = work_.predicted;
    device_.launch(PredictTask{scene(), dt, predicted}, mesh_.cells);
    prediction_courier_.exchange(device_, topology_.halo(), border_.data(), predicted, predicted,
                                 mesh_.cells);
    device_.launch(FluxTask{mesh_, predicted, work_.fluxes}, mesh_.cells);
    device_.launch(AdvanceTask{scene(), dt, predicted, work_.fluxes, result}, mesh_.cells);
  }

  void add_mass(belay::ExactSum& sum) override {
    const WideSum mass =
        mass_.run(device_, MassTerms{state_.water().h, level_.data()}, mesh_.cells);
    check();
    if (mass.is_inexact) {
      state_.add_mass(sum);
    } else {
      sum.add(mass.parts);
    }
  }

  void check() const override { device_.check(); }

 private:
  [[nodiscard]] Scene scene() const { return {state_.water(), level_.data(), mesh_}; }

  State& state_;
  Topology& topology_;
  Device& device_;
  belay::Registry& registry_;

  Neighbours mesh_{};
  DeviceScratch<std::int32_t> level_{registry_, "gpu/level"};
  std::array<DeviceScratch<Index>, sides> next_{{{registry_, "gpu/west"},
                                                 {registry_, "gpu/east"},
                                                 {registry_, "gpu/south"},
                                                 {registry_, "gpu/north"}}};
  DeviceScratch<Stencil> seams_{registry_, "gpu/seams"};
  DeviceScratch<Index> seam_of_{registry_, "gpu/seam_of"};

  Scratch<Index> host_border_{registry_, "halo/rows"};
  DeviceScratch<Index> border_{registry_, "gpu/halo/rows"};
  Courier<Water> water_courier_{registry_, "water"};
  Courier<Prediction> prediction_courier_{registry_, "predictions"};

  DeviceScratch<Mark> marks_{registry_, "gpu/marks"};
  Scratch<Descent> host_descents_{registry_, "step/descents"};
  DeviceScratch<Descent> descents_{registry_, "gpu/descents"};
  Workspace<DeviceScratch<double>> work_{registry_};
  Reduction<Survey> survey_{registry_, "gpu/survey"};
  Reduction<WideSum> mass_{registry_, "gpu/mass"};
};

}  // namespace

std::unique_ptr<Stepper> make_device_stepper(State& state, Topology& topology) {
  return std::make_unique<DeviceStepper>(state, topology);
}

}  // namespace clamr
