#pragma once

// MultiFabs as fields.

#include <AMReX_AmrCore.H>

#include "belay/amrex/loans.hpp"

namespace belay::amrex::detail {

inline CellIndex index_of(const ::amrex::IntVect& cell) {
  return {AMREX_D_DECL(cell[0], cell[1], cell[2])};
}
inline Shape shape_of(const ::amrex::IntVect& size) {
  return {AMREX_D_DECL(size[0], size[1], size[2])};
}

/// A function from a level to its data, for a container of all levels or for such a function.
template <class Levels>
auto by_level(Levels&& levels) {
  if constexpr (std::is_invocable_v<Levels, int>) {
    return [levels](int level) { return pointer_to(levels(level)); };
  } else {
    static_assert(std::is_lvalue_reference_v<Levels>, "the container must outlive the guard");
    return [&levels](int level) {
      return level < static_cast<int>(levels.size()) ? pointer_to(levels[level]) : nullptr;
    };
  }
}

/// One quantity on all levels.
class AnyLevelFields {
 public:
  virtual ~AnyLevelFields() = default;
  /// Once level 0 exists, which tells the components and the centring.
  virtual void bind(Registry& state) = 0;
  /// Adds the boxes that this rank has now, on the levels below `levels`.
  virtual void want_boxes(int levels, RestoreOptions& options) const = 0;
};

template <class Fabs>
class LevelFields final : public AnyLevelFields {
 public:
  using Getter = std::function<Fabs*(int level)>;

  /// If `old` is set, the fields are lent.
  LevelFields(const ::amrex::AmrCore& amr, std::string name, FieldOptions options, Getter now,
              Getter old)
      : amr_(amr),
        name_(std::move(name)),
        options_(std::move(options)),
        now_(std::move(now)),
        old_(std::move(old)) {}

  void bind(Registry& state) override {
    const Fabs* const base = defined(now_, 0);
    if (base == nullptr) refuse(0, "it must be defined whenever level 0 is");
    components_ = base->nComp();
    type_ = base->ixType();
    if (options_.components.empty() && components_ > 1) {
      for (int at = 0; at < components_; ++at) options_.components.push_back({std::to_string(at)});
    }
    if (std::max<std::size_t>(options_.components.size(), 1) !=
        static_cast<std::size_t>(components_))
      refuse(0, "it has " + std::to_string(components_) + " components, but " +
                    std::to_string(options_.components.size()) + " are named");
    options_.flags = options_.flags | space_of(*base->arena());
    for (int level = bound_levels_; level <= amr_.maxLevel(); ++level) {
      const std::string name = level_group(level) + name_;
      // Guard remakes whole levels, before belay fills them.
      state.bind_field<Value>(
          name, options_for(level), [this, level](FieldBoxes<Value>& boxes) { list(level, boxes); },
          [](std::span<const BoxInfo>) {});
      bound_levels_ = level + 1;
      if (old_) lend(state, name, level);
    }
  }

  void want_boxes(int levels, RestoreOptions& options) const override {
    for (int level = 0; level < levels; ++level) {
      std::vector<BoxInfo>& wanted = options.boxes[level_group(level) + name_];
      const Fabs* const fabs = defined(now_, level);
      for (int at = 0; fabs != nullptr && at < fabs->local_size(); ++at) {
        const ::amrex::Box box = fabs->box(fabs->IndexArray()[at]);
        wanted.push_back({index_of(box.smallEnd()), shape_of(box.length())});
      }
    }
  }

 private:
  using Value = typename Fabs::value_type;

  [[noreturn]] void refuse(int level, const std::string& cause) const {
    throw Error(ErrorCode::invalid_argument, cause, {.array = level_group(level) + name_});
  }

  [[nodiscard]] Fabs* defined(const Getter& getter, int level) const {
    Fabs* const fabs = level <= amr_.finestLevel() ? getter(level) : nullptr;
    return fabs != nullptr && fabs->isDefined() && !fabs->boxArray().empty() ? fabs : nullptr;
  }

  [[nodiscard]] FieldOptions options_for(int level) const {
    const ::amrex::Geometry& geometry = amr_.Geom(level);
    const ::amrex::Box domain = ::amrex::convert(geometry.Domain(), type_);
    FieldOptions options = options_;
    options.domain = shape_of(domain.length());
    options.first_cell = index_of(domain.smallEnd());
    options.interleaved = false;
    options.column_major = true;
    options.has_gaps = options.has_gaps || level > 0;
    options.nodal = {
        AMREX_D_DECL(type_.nodeCentered(0), type_.nodeCentered(1), type_.nodeCentered(2))};
    options.level = level;
    options.cell_size.assign(geometry.CellSize(), geometry.CellSize() + AMREX_SPACEDIM);
    options.lower_corner.assign(geometry.ProbLo(), geometry.ProbLo() + AMREX_SPACEDIM);
    return options;
  }

  void list(int level, FieldBoxes<Value>& boxes) const {
    Fabs* const fabs = defined(now_, level);
    if (fabs == nullptr) return;
    if (fabs->nComp() != components_ || fabs->ixType() != type_)
      refuse(level, "it has other components or another centring than level 0 had at the start");
    const ::amrex::Geometry& geometry = amr_.Geom(level);
    const double volume =
        AMREX_D_TERM(geometry.CellSize(0), *geometry.CellSize(1), *geometry.CellSize(2));
    const ::amrex::IntVect ghosts = fabs->nGrowVect();
    for (int at = 0; at < fabs->local_size(); ++at) {
      auto& fab = fabs->atLocalIdx(at);
      const ::amrex::Box box = ::amrex::grow(fab.box(), -ghosts);
      boxes.add({index_of(box.smallEnd()),
                 shape_of(box.length()),
                 fab.dataPtr(),
                 shape_of(ghosts),
                 {},
                 0,
                 volume});
    }
  }

  void lend(Registry& state, const std::string& name, int level) const {
    const auto keeper = [this, level]() -> std::shared_ptr<void> {
      Fabs* const now = defined(now_, level);
      LendingArena* const arena = now != nullptr ? LendingArena::put_under(*now) : nullptr;
      return arena != nullptr ? arena->keeper() : nullptr;
    };
    const auto take_back = [this, level](const std::shared_ptr<void>& lent) {
      Fabs* const now = defined(now_, level);
      Fabs* const old = defined(old_, level);
      if (now == nullptr || LendingArena::of(*now) == lent.get()) return;
      const bool has_it = old != nullptr && LendingArena::of(*old) == lent.get() &&
                          old->boxArray() == now->boxArray() &&
                          old->DistributionMap() == now->DistributionMap();
      has_it ? std::swap(*now, *old) : void(overwrite(*now));
    };
    state.lend(name, keeper, take_back);
  }

  const ::amrex::AmrCore& amr_;
  std::string name_;
  FieldOptions options_;
  Getter now_;
  Getter old_;
  int components_ = 0;
  ::amrex::IndexType type_;
  int bound_levels_ = 0;
};

}  // namespace belay::amrex::detail
