#pragma once

// The tiles of a particle container as patches, with one name for each of its arrays.

#include <AMReX_GpuAllocators.H>
#include <AMReX_REAL.H>

#include <set>

#include "belay/amrex/mesh.hpp"

namespace belay::amrex::detail {

class AnyParticles {
 public:
  virtual ~AnyParticles() = default;
  /// Before a capture.
  virtual void pack() = 0;
  /// Collective, after a restore. Tiles are then as they were saved, whoever has their boxes now.
  virtual void settle(bool has_mesh_moved) = 0;
};

template <class Container>
class Particles final : public AnyParticles {
 public:
  /// Of one level, or of all_levels. Appends the names that it binds to `names`.
  Particles(Registry& state, const std::string& group, Container& particles, int level, Flags flags,
            const Checks& checks, std::vector<std::string>& names)
      : particles_(particles),
        level_(level),
        reals_(particles.NumRealComps()),
        integers_(particles.NumIntComps()) {
    const auto bind = [&](const std::string& part, const ElementType& type,
                          const Checks& its_checks, auto address_in) {
      const bool is_first = part == "particles" || part == "idcpu";
      const auto list = [this, address_in](AnyPatchList& patches) {
        for_each_tile([&](std::uint64_t key, Tile& tile) {
          patches.add({key, tile.numParticles(), address_in(tile)});
        });
      };
      const auto allocate = [this, is_first](std::span<const PatchInfo> wanted) {
        if (is_first) make_tiles(wanted);
      };
      state.bind_patches(group + part, type, 1, list, allocate,
                         {.layout = group, .flags = flags | space(), .checks = its_checks});
      names.push_back(group + part);
    };
    if constexpr (Particle::is_soa_particle) {
      bind("idcpu", Scalar::uint64, {},
           [](Tile& tile) { return tile.GetStructOfArrays().GetIdCPUData().dataPtr(); });
    } else {
      bind("particles", struct_type(), checks,
           [](Tile& tile) { return tile.GetArrayOfStructs()().dataPtr(); });
    }
    for (int at = 0; at < reals_; ++at) {
      bind("real" + std::to_string(at), element_type<::amrex::ParticleReal>(), checks,
           [at](Tile& tile) { return tile.GetStructOfArrays().GetRealData(at).dataPtr(); });
    }
    for (int at = 0; at < integers_; ++at) {
      bind("int" + std::to_string(at), element_type<int>(), {},
           [at](Tile& tile) { return tile.GetStructOfArrays().GetIntData(at).dataPtr(); });
    }
    state.bind(group + "next_id", next_ids_, flags);
    names.push_back(group + "next_id");
    state.bind(group + "tile_size", tile_size_, flags | replicated);
    names.push_back(group + "tile_size");
  }

  void pack() override {
    next_ids_ = {Particle::NextID()};
    Particle::NextID(next_ids_[0]);
    tile_size_ = present_tile_size();
  }

  void settle(bool has_mesh_moved) override {
    ::amrex::Long next_id = next_ids_.empty() ? 1 : std::ranges::max(next_ids_);
    // No rank may use an id again that the former one of its number has used.
    if (has_mesh_moved) ::amrex::ParallelDescriptor::ReduceLongMax(next_id);
    Particle::NextID(next_id);
    if (has_mesh_moved || tile_size_ != present_tile_size()) particles_.Redistribute();
    pack();
  }

 private:
  using Particle = typename Container::ParticleType;
  using Tile = typename Container::ParticleTileType;
  static constexpr unsigned level_shift = 56;
  static constexpr unsigned grid_shift = 25;

  static Flags space() {
    return ::amrex::RunOnGpu<typename Container::template AllocatorType<int>>::value
               ? space_of(*::amrex::The_Arena())
               : Flags{};
  }

  static ElementType struct_type() {
    const Particle sample{};
    const auto member = [&](const char* name, const auto& first, int count) {
      const auto offset =
          reinterpret_cast<const char*>(&first) - reinterpret_cast<const char*>(&sample);
      return Field{name, element_type<std::remove_cvref_t<decltype(first)>>().scalar(),
                   static_cast<std::size_t>(offset), static_cast<std::size_t>(count)};
    };
    std::vector<Field> members{member("position", sample.m_pos[0], AMREX_SPACEDIM)};
    if constexpr (Particle::NReal > 0)
      members.push_back(member("reals", sample.m_rdata[0], Particle::NReal));
    members.push_back(member("idcpu", sample.m_idcpu, 1));
    if constexpr (Particle::NInt > 0)
      members.push_back(member("ints", sample.m_idata[0], Particle::NInt));
    return ElementType::compound(sizeof(Particle), std::move(members));
  }

  static std::array<int, AMREX_SPACEDIM> present_tile_size() {
    return (Container::do_tiling ? Container::tile_size : ::amrex::IntVect(0)).toArray();
  }

  [[nodiscard]] bool covers(std::size_t level) const {
    return level_ == all_levels || static_cast<int>(level) == level_;
  }

  static std::uint64_t key_of(std::uint64_t level,
                              std::pair<std::uint64_t, std::uint64_t> grid_and_tile) {
    return level << level_shift | grid_and_tile.first << grid_shift | grid_and_tile.second;
  }

  template <class Visit>
  void for_each_tile(const Visit& visit) const {
    if (particles_.NumRealComps() != reals_ || particles_.NumIntComps() != integers_)
      throw Error(ErrorCode::invalid_argument,
                  "add the runtime components before you give the particles to belay");
    auto& levels = particles_.GetParticles();
    for (int level = 0; level < levels.size(); ++level) {
      if (!covers(level)) continue;
      for (auto& [place, tile] : levels[level]) {
        if (tile.numParticles() != 0) visit(key_of(level, place), tile);
      }
    }
  }

  void make_tiles(std::span<const PatchInfo> wanted) {
    if (level_ == all_levels) particles_.resizeData();
    auto& levels = particles_.GetParticles();
    for (int level = 0; level < levels.size(); ++level) {
      if (!covers(level)) continue;
      std::erase_if(levels[level], [&](const auto& held) {
        return !std::ranges::binary_search(wanted, key_of(level, held.first), {}, &PatchInfo::key);
      });
    }
    for (const auto& [key, shape] : wanted) {
      const auto level = static_cast<int>(key >> level_shift);
      if (level >= levels.size()) levels.resize(level + 1);
      Tile& tile = particles_.DefineAndReturnParticleTile(
          level, static_cast<int>(key >> grid_shift & INT32_MAX),
          static_cast<int>(key & ((1U << grid_shift) - 1)));
      tile.setNumNeighbors(0);
      tile.resize(shape[0]);
    }
    wait_for_amrex();
  }

  Container& particles_;
  int level_;
  int reals_;
  int integers_;
  std::vector<::amrex::Long> next_ids_;  // One, or this rank's share of the former ranks'.
  std::array<int, AMREX_SPACEDIM> tile_size_{};
};

}  // namespace belay::amrex::detail
