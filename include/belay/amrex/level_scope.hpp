#pragma once

#include <AMReX_Orientation.H>

#include "belay/amrex/particles.hpp"

namespace belay::amrex {

/// Lets one level try its advance again, inside a step. Get it from Guard::level_scope. All calls
/// are collective, and the level's boxes must not change while it lives.
class LevelScope {
 public:
  LevelScope(const LevelScope&) = delete;
  LevelScope& operator=(const LevelScope&) = delete;
  ~LevelScope() { service_.drop_group(group_); }

  /// Runs the checks of the level's fields.
  [[nodiscard]] std::optional<Fault> check(const CheckResult& own_check = {}) {
    detail::wait_for_amrex();
    return service_.check_group(group_, own_check);
  }

  /// Puts everything back as it was when the scope began. Does nothing and returns false if the
  /// level was bad even then: go on to finish_step, which takes back the whole step.
  bool rollback() {
    if (!is_saved_) return false;
    detail::wait_for_amrex();
    service_.rollback_group(group_);
    mesh_.unpack_level(level_);
    for (const auto& particles : particles_) particles->settle(false);
    return true;
  }

 private:
  friend class Guard;

  /// Removes them even if the scope's constructor throws.
  struct Names {
    Registry& state;
    std::vector<std::string> bound{};
    ~Names() {
      for (const std::string& name : bound) state.remove(name);
    }
  };

  template <class... Extra>
  LevelScope(Registry& state, Service& service, detail::Mesh& mesh, int level, Extra&&... extras)
      : service_(service),
        mesh_(mesh),
        level_(level),
        group_(detail::level_group(level)),
        names_{state} {
    agree(detail::communicator(), [&] {
      if (level < 0 || level > mesh.amr().finestLevel())
        throw Error(ErrorCode::invalid_argument, "there is no level " + std::to_string(level));
      if (state.contains(next_name()))
        throw Error(ErrorCode::invalid_call,
                    "level " + std::to_string(level) + " already has a scope");
      add(finder_of(level_));
      (add(finder_of(std::forward<Extra>(extras))), ...);
      mesh.pack_level(level);
    });
    detail::wait_for_amrex();
    is_saved_ = !service.snapshot_group(group_);
  }

  [[nodiscard]] std::string next_name() const {
    return group_ + "scope/" + std::to_string(names_.bound.size());
  }

  // Pointers are followed anew each time, since codes swap them.
  template <class Held>
  static auto finder_of(Held&& held) {
    if constexpr (std::is_lvalue_reference_v<Held>) {
      return [&held] { return detail::pointer_to(held); };
    } else {
      return [fixed = detail::pointer_to(held)] { return fixed; };
    }
  }

  template <class Find>
  void add(const Find& find) {
    using T = std::remove_pointer_t<decltype(find())>;
    T* const extra = find();
    if (extra == nullptr) return;
    const std::string name = next_name();
    const auto add_part = [&](const auto& part_of) {
      add([find, part_of] { return find() != nullptr ? part_of(*find()) : nullptr; });
    };
    if constexpr (requires { extra->GetParticles(); }) {
      particles_.push_back(std::make_unique<detail::Particles<T>>(
          names_.state, name + "/", *extra, level_, group_only, Checks{}, names_.bound));
      particles_.back()->pack();
    } else if constexpr (requires { extra->getCrseData(); }) {
      add_part([](T& fluxes) { return &fluxes.getCrseData(); });
      add_part([](T& fluxes) { return &fluxes.getFineData(); });
    } else if constexpr (requires { extra->operator[](::amrex::Orientation()).multiFab(); }) {
      for (::amrex::OrientationIter face; face; ++face)
        add_part([side = face()](T& fluxes) { return &fluxes[side].multiFab(); });
    } else if constexpr (requires { extra->atLocalIdx(0); }) {
      add_whole_fabs<T>(name, find);
    } else if constexpr (requires {
                           requires std::is_arithmetic_v<typename T::value_type> && Container<T>;
                         } || (Element<T> && !Container<T>)) {
      names_.state.bind(name, *extra, group_only | rank_local);
      names_.bound.push_back(name);
    } else {
      for (std::ptrdiff_t at = 0; at < std::ssize(*extra); ++at) {
        add_part([at](T& all) {
          return at < std::ssize(all) ? detail::pointer_to(*std::next(std::begin(all), at))
                                      : nullptr;
        });
      }
    }
  }

  // Not as a field, since the boxes of a flux register overlap, and sums lie in ghost cells too.
  template <class Fabs>
  void add_whole_fabs(const std::string& name, const std::function<Fabs*()>& find) {
    const auto list = [find](PatchList<typename Fabs::value_type>& patches) {
      if (find() == nullptr) return;
      Fabs& fabs = *find();
      for (int at = 0; fabs.isDefined() && at < fabs.local_size(); ++at)
        patches.add({static_cast<std::uint64_t>(fabs.IndexArray()[at]), fabs.atLocalIdx(at).size(),
                     fabs.atLocalIdx(at).dataPtr()});
    };
    names_.state.bind_patches<typename Fabs::value_type>(
        name, 1, list, {}, group_only | detail::space_of(*find()->arena()));
    names_.bound.push_back(name);
  }

  Service& service_;
  detail::Mesh& mesh_;
  int level_;
  std::string group_;
  std::vector<std::unique_ptr<detail::AnyParticles>> particles_;
  Names names_;
  bool is_saved_ = false;
};

}  // namespace belay::amrex
