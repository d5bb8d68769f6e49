#pragma once

// The levels of an AmrCore, with their boxes and the ranks that have them.

#include <AMReX_AmrCore.H>

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include "belay/amrex/environment.hpp"

namespace belay::amrex::detail {

inline constexpr int all_levels = -1;

using Corners = std::array<int, 2UL * AMREX_SPACEDIM>;

struct SavedBox {
  int level;
  int rank;
  Corners corners;
  bool operator==(const SavedBox&) const = default;
};

/// With which one level was made.
struct Settings {
  int ranks;
  Corners domain;
  std::array<int, AMREX_SPACEDIM> max_grid_size;
  std::array<double, 2UL * AMREX_SPACEDIM> extent;  ///< In space.
};

}  // namespace belay::amrex::detail

template <>
struct belay::ElementTraits<belay::amrex::detail::SavedBox> {
  static ElementType type() {
    using Box = belay::amrex::detail::SavedBox;
    return ElementType::compound(
        sizeof(Box),
        {field("level", &Box::level), field("rank", &Box::rank), field("corners", &Box::corners)});
  }
};

template <>
struct belay::ElementTraits<belay::amrex::detail::Settings> {
  static ElementType type() {
    using Level = belay::amrex::detail::Settings;
    return ElementType::compound(
        sizeof(Level),
        {field("ranks", &Level::ranks), field("domain", &Level::domain),
         field("max_grid_size", &Level::max_grid_size), field("extent", &Level::extent)});
  }
};

namespace belay::amrex::detail {

/// It is saved under "mesh/". This class serves codes that derive from AmrCore.
class Mesh {
 public:
  Mesh(::amrex::AmrCore& amr, Registry& state) : amr_(amr), settings_(present_settings()) {
    state.bind("mesh/boxes", boxes_, replicated);
    state.bind("mesh/settings", settings_, replicated);
    state.bind("mesh/time", time);
  }
  virtual ~Mesh() = default;

  [[nodiscard]] ::amrex::AmrCore& amr() const { return amr_; }

  /// Before a capture.
  void pack() {
    bool is_same = static_cast<int>(packed_.size()) == amr_.finestLevel() + 1;
    for (int level = 0; is_same && level <= amr_.finestLevel(); ++level) {
      is_same = ::amrex::BoxArray::SameRefs(packed_[level].first, amr_.boxArray(level)) &&
                ::amrex::DistributionMapping::SameRefs(packed_[level].second,
                                                       amr_.DistributionMap(level));
    }
    if (is_same) return;
    packed_.clear();
    boxes_.clear();
    for (int level = 0; level <= amr_.finestLevel(); ++level) {
      append(boxes_, level, amr_.boxArray(level), amr_.DistributionMap(level));
      packed_.emplace_back(amr_.boxArray(level), amr_.DistributionMap(level));
    }
  }

  struct Adapted {
    int stored_levels;  ///< That the writer's max_level allowed.
    bool has_moved;     ///< Whether any box has gone, or has another extent or rank.
  };

  /// After a restart has read it: fits it to this launch's ranks, max_grid_size and max_level.
  Adapted adapt() {
    const std::vector<Settings> stored = std::exchange(settings_, present_settings());
    const std::vector<SavedBox> before = boxes_;
    std::vector<SavedBox> adapted;
    for (int level = 0; level < static_cast<int>(std::min(stored.size(), settings_.size()));
         ++level) {
      const Settings& now = settings_[level];
      if (box_of(stored[level].domain) != box_of(now.domain)) {
        throw Error(ErrorCode::schema_mismatch,
                    "level " + std::to_string(level) +
                        " had another domain, so amr.n_cell or amr.ref_ratio has changed");
      }
      if (stored[level].extent != now.extent)
        throw Error(ErrorCode::schema_mismatch,
                    "it had another geometry.prob_lo or geometry.prob_hi");
      const auto rows = saved(level);
      const bool is_resized = stored[level].max_grid_size != now.max_grid_size;
      if (rows.empty() || (!is_resized && stored[level].ranks == now.ranks)) {
        adapted.insert(adapted.end(), rows.begin(), rows.end());
        continue;
      }
      const ::amrex::BoxArray boxes = level == 0   ? amr_.MakeBaseGrids()
                                      : is_resized ? cut_anew(level)
                                                   : box_array(rows);
      append(adapted, level, boxes, amr_.MakeDistributionMap(level, boxes));
    }
    boxes_ = std::move(adapted);
    return {static_cast<int>(stored.size()), boxes_ != before};
  }

  /// Collective. Remakes the levels that differ from what has been restored.
  void rebuild() {
    packed_.clear();
    const int finest = boxes_.empty() ? -1 : boxes_.back().level;
    for (int level = amr_.finestLevel(); level > finest; --level) {
      note_change(level);
      clear_level(level);
      amr_.ClearBoxArray(level);
      amr_.ClearDistributionMap(level);
      amr_.SetFinestLevel(level - 1);
    }
    for (int level = 0; level <= finest; ++level) {
      if (level <= amr_.finestLevel()) {
        std::vector<SavedBox> present;
        append(present, level, amr_.boxArray(level), amr_.DistributionMap(level));
        if (std::ranges::equal(present, saved(level))) continue;
        clear_level(level);
      }
      note_change(level);
      ::amrex::Vector<int> owners;
      for (const SavedBox& box : saved(level)) owners.push_back(box.rank);
      amr_.SetBoxArray(level, box_array(saved(level)));
      amr_.SetDistributionMap(level, ::amrex::DistributionMapping(std::move(owners)));
      amr_.SetFinestLevel(std::max(level, amr_.finestLevel()));
      make_level(level);
    }
  }

  /// Of what else the levels hold: before a capture, and once they have been rebuilt.
  virtual void pack_level(int /*level*/) {}
  virtual void unpack_level(int /*level*/) {}
  /// Before a restart rebuilds it, and after the values of its levels have been read.
  virtual void begin_restart() {}
  virtual void end_restart(int /*stored_levels*/) {}
  /// Collective, once the levels have their data back.
  virtual void settle() {}

  double time = 0;

 protected:
  virtual void make_level(int level) {
    static_cast<::amrex::AmrMesh&>(amr_).MakeNewLevelFromScratch(
        level, static_cast<::amrex::Real>(time), amr_.boxArray(level), amr_.DistributionMap(level));
  }
  virtual void clear_level(int level) { (amr_.*&Protected::ClearLevel)(level); }

  /// The coarsest that has been remade or removed since the last call, or all_levels for none.
  int take_first_change() { return std::exchange(first_change_, all_levels); }

 private:
  struct Protected : ::amrex::AmrCore {
    using AmrCore::ClearLevel;
  };

  static Corners corners_of(const ::amrex::Box& box) {
    return {AMREX_D_DECL(box.smallEnd(0), box.smallEnd(1), box.smallEnd(2)),
            AMREX_D_DECL(box.bigEnd(0), box.bigEnd(1), box.bigEnd(2))};
  }
  static ::amrex::Box box_of(const Corners& corners) {
    return {::amrex::IntVect(corners.data()), ::amrex::IntVect(corners.data() + AMREX_SPACEDIM)};
  }
  static ::amrex::BoxArray box_array(std::span<const SavedBox> rows) {
    ::amrex::BoxList list;
    for (const SavedBox& row : rows) list.push_back(box_of(row.corners));
    return ::amrex::BoxArray(std::move(list));
  }
  static void append(std::vector<SavedBox>& rows, int level, const ::amrex::BoxArray& boxes,
                     const ::amrex::DistributionMapping& owners) {
    for (int at = 0; at < boxes.size(); ++at)
      rows.push_back({level, owners[at], corners_of(boxes[at])});
  }

  [[nodiscard]] std::span<const SavedBox> saved(int level) const {
    return std::ranges::equal_range(boxes_, level, {}, &SavedBox::level);
  }

  [[nodiscard]] std::vector<Settings> present_settings() const {
    const ::amrex::RealBox& space = amr_.Geom(0).ProbDomain();
    std::vector<Settings> all;
    for (int level = 0; level <= amr_.maxLevel(); ++level)
      all.push_back({::amrex::ParallelDescriptor::NProcs(),
                     corners_of(amr_.Geom(level).Domain()),
                     amr_.maxGridSize(level).toArray(),
                     {AMREX_D_DECL(space.lo(0), space.lo(1), space.lo(2)),
                      AMREX_D_DECL(space.hi(0), space.hi(1), space.hi(2))}});
    return all;
  }

  // The same cells. Cuts follow the blocking factor if the old boxes did, and else the coarse
  // cells.
  [[nodiscard]] ::amrex::BoxArray cut_anew(int level) const {
    const ::amrex::BoxArray boxes = box_array(saved(level));
    const ::amrex::IntVect unit = boxes.coarsenable(amr_.blockingFactor(level))
                                      ? amr_.blockingFactor(level)
                                      : amr_.refRatio(level - 1);
    ::amrex::BoxList list = boxes.boxList().coarsen(unit);
    list.simplify(true);
    list.maxSize(::amrex::max(amr_.maxGridSize(level) / unit, ::amrex::IntVect(1)));
    return ::amrex::BoxArray(list.refine(unit));
  }

  void note_change(int level) {
    first_change_ = first_change_ == all_levels ? level : std::min(first_change_, level);
  }

  ::amrex::AmrCore& amr_;
  std::vector<SavedBox> boxes_;  // By level.
  std::vector<Settings> settings_;
  std::vector<std::pair<::amrex::BoxArray, ::amrex::DistributionMapping>> packed_;
  int first_change_ = all_levels;
};

}  // namespace belay::amrex::detail
