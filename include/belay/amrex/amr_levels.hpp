#pragma once

// What an Amr has beyond an AmrCore: its counters, and levels that are objects with StateData.

#include <AMReX_Amr.H>
#include <AMReX_AmrLevel.H>
#include <AMReX_LevelBld.H>

#include <set>
#include <sstream>

#include "belay/amrex/mesh.hpp"

namespace belay::amrex::detail {

class AmrLevels final : public Mesh {
 public:
  AmrLevels(::amrex::Amr& amr, Registry& state)
      : Mesh(amr, state), amr_(amr), times_(amr.maxLevel() + 1) {
    state.bind("amr/time", amr.*&Protected::cumtime);
    for (int level = 0; level <= amr.maxLevel(); ++level) {
      const std::string group = level_group(level) + "amr/";
      times_[level].resize(times_per_state * ::amrex::AmrLevel::get_desc_lst().size());
      state.bind(group + "times", std::span(times_[level]), replicated);
      state.bind(group + "dt", (amr.*&Protected::dt_level)[level]);
      state.bind(group + "dt_min", (amr.*&Protected::dt_min)[level]);
      state.bind(group + "steps", (amr.*&Protected::level_steps)[level]);
      state.bind(group + "steps_since_regrid", (amr.*&Protected::level_count)[level]);
      // Otherwise it comes from the inputs.
      if (amr.subcyclingMode() == "Optimal")
        state.bind(group + "cycles", (amr.*&Protected::n_cycle)[level]);
    }
  }

  [[nodiscard]] const ::amrex::Real& clock() const { return amr_.*&Protected::cumtime; }

  /// The descriptor's components, with the checks that `given` has for any of them. They are
  /// numbered if the descriptor leaves a name out or repeats one.
  static std::vector<FieldComponent> components(int type,
                                                const std::vector<FieldComponent>& given) {
    const ::amrex::StateDescriptor& descriptor = ::amrex::AmrLevel::get_desc_lst()[type];
    std::set<std::string> names{""};
    for (int at = 0; at < descriptor.nComp(); ++at) names.insert(descriptor.name(at));
    std::vector<FieldComponent> all;
    all.reserve(descriptor.nComp());
    for (int at = 0; at < descriptor.nComp(); ++at)
      all.push_back({static_cast<int>(names.size()) > descriptor.nComp() ? descriptor.name(at)
                                                                         : std::to_string(at)});
    for (const FieldComponent& component : given) {
      const auto found = std::ranges::find(all, component.name, &FieldComponent::name);
      if (found == all.end())
        throw Error(ErrorCode::unknown_name, "the state has no component '" + component.name + "'");
      *found = component;
    }
    return all;
  }

  // Only this call of StateData tells both ends of its intervals.
  void pack_level(int level) override {
    for (int type = 0; type < amr_.getLevel(level).numStates(); ++type) {
      std::ostringstream printed;
      printed.precision(std::numeric_limits<double>::max_digits10);
      amr_.getLevel(level).get_state_data(type).printTimeInterval(printed);
      std::string text = printed.str();
      std::ranges::replace_if(
          text, [](char letter) { return letter == '[' || letter == ']'; }, ' ');
      std::istringstream numbers(text);
      for (double& number : times_of(level, type)) numbers >> number;
    }
  }

  void unpack_level(int level) override {
    for (int type = 0; type < amr_.getLevel(level).numStates(); ++type) {
      ::amrex::StateData& data = amr_.getLevel(level).get_state_data(type);
      const auto at = [&](std::size_t number) {
        return static_cast<::amrex::Real>(times_of(level, type)[number]);
      };
      if (data.descriptor()->timeType() == ::amrex::StateDescriptor::Point) {
        data.setOldTimeLevel(at(1));
        data.setNewTimeLevel(at(3));
      } else {
        data.setTimeLevel(at(2), at(2) - at(0), at(3) - at(2));
        data.syncNewTimeLevel(at(3));
      }
    }
  }

  void begin_restart() override {
    amr_.setCumTime(static_cast<::amrex::Real>(time));
#if !defined(AMREX_NO_PROBINIT)
    int is_initial = 0;
    if (!(amr_.*&Protected::probin_file).empty()) (amr_.*&Protected::readProbinFile)(is_initial);
#endif
    (amr_.*&Protected::checkInput)();
  }

  void end_restart(int stored_levels) override {
    for (int level = stored_levels; level <= amr_.maxLevel(); ++level) {
      amr_.setDtLevel(amr_.dtLevel(level - 1) / static_cast<::amrex::Real>(amr_.nCycle(level)),
                      level);
      amr_.setLevelSteps(level, amr_.levelSteps(level - 1) * amr_.nCycle(level));
    }
    amr_.*& Protected::last_checkpoint = amr_.*& Protected::last_plotfile = amr_.levelSteps(0);
    if (amr_.RegridOnRestart()) (amr_.*&Protected::level_count)[0] = amr_.regridInt(0);
  }

  void settle() override {
    const int changed = take_first_change();
    for (int level = 0; level <= amr_.finestLevel(); ++level)
      amr_.getLevel(level).resetFillPatcher();
    for (int level = 0; changed != all_levels && level <= amr_.finestLevel(); ++level)
      amr_.getLevel(level).post_regrid(std::max(changed - 1, 0), amr_.finestLevel());
  }

 private:
  struct Protected : ::amrex::Amr {
    using Amr::checkInput, Amr::cumtime, Amr::dt_level, Amr::dt_min, Amr::last_checkpoint,
        Amr::last_plotfile, Amr::level_count, Amr::level_steps, Amr::levelbld, Amr::n_cycle;
#if !defined(AMREX_NO_PROBINIT)
    using Amr::probin_file, Amr::readProbinFile;
#endif
  };
  static constexpr std::size_t times_per_state = 4;  // The old interval, and the new.

  [[nodiscard]] std::span<double> times_of(int level, int type) {
    return std::span(times_[level]).subspan(times_per_state * type, times_per_state);
  }

  void make_level(int level) override {
    ::amrex::LevelBld& builder = *(amr_.*&Protected::levelbld);
    amr_.getAmrLevels()[level].reset(builder(amr_, level, amr_.Geom(level), amr_.boxArray(level),
                                             amr_.DistributionMap(level), amr_.cumTime()));
  }
  void clear_level(int level) override { amr_.getAmrLevels()[level].reset(); }

  ::amrex::Amr& amr_;
  std::vector<std::vector<double>> times_;
};

}  // namespace belay::amrex::detail
