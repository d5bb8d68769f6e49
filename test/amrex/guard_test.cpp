#include "belay/amrex.hpp"

#include <AMReX_AmrParticles.H>
#include <AMReX_FluxRegister.H>
#include <AMReX_iMultiFab.H>

#include "cells.hpp"
#include "support/support.hpp"

namespace belay::test {
namespace {

using ::amrex::Box;
using ::amrex::BoxArray;
using ::amrex::DistributionMapping;
using amrex::Guard;
using ::amrex::IntVect;
using ::amrex::MultiFab;
using ::amrex::Real;

// Level 1 covers `refined`, and all values follow from a number and their place.
class Code final : public ::amrex::AmrCore {
 public:
  explicit Code(int cells = 32, int box_size = 8)
      : AmrCore(::amrex::Geometry(Box(IntVect(0), IntVect(cells - 1)),
                                  {{AMREX_D_DECL(0, 0, 0)}, {AMREX_D_DECL(1, 1, 1)}}, 0,
                                  {AMREX_D_DECL(1, 1, 1)}),
                {.max_level = 1,
                 .blocking_factor = {IntVect(4)},
                 .max_grid_size = {IntVect(box_size)}}),
        mixed(this),
        pure(this) {
    mixed.AddRealComp(1);
    mixed.AddIntComp(1);
  }

  void protect(Guard& guard) {
    guard.lent_field("u", now, old, {.components = {{"rho", positive}, {"E"}}});
    guard.field("mask", masks);
    guard.field("B", faces, {.checks = finite});
    guard.field("phi", [this](int level) -> MultiFab& { return nodes[level]; });
    guard.per_level("made", made);
  }
  void begin() {
    InitFromScratch(0);
    set(1);
  }
  void set(int base) {
    for (int level = 0; level <= finest_level; ++level) amrex::write(now[level]);
    for_each_value([&](auto& value, int place) { value = base + place; });
  }
  [[nodiscard]] bool holds(int base) {
    bool is_right = true;
    for_each_value([&](auto& value, int place) { is_right = is_right && value == base + place; });
    return is_right;
  }

  // One of each kind in every fourth cell.
  void seed_particles() {
    const auto seed = [&](auto& container) {
      container.resizeData();
      for (const int box : now[0].IndexArray()) {
        auto& tile = container.DefineAndReturnParticleTile(0, box, 0);
        for_each_cell(grids[0][box], [&](const IntVect& cell) {
          if (cell.sum() % 4 != 0) return;
          const int at = tile.numParticles();
          tile.resize(at + 1);
          tile.id(at) = 1 + Geom(0).Domain().index(cell);
          for (int comp = 0; comp < container.NumRealComps(); ++comp)
            tile.GetStructOfArrays().GetRealData(comp)[at] = cell[0] + comp;
          for (int comp = 0; comp < container.NumIntComps(); ++comp)
            tile.GetStructOfArrays().GetIntData(comp)[at] = cell[0] - comp;
          for (int axis = 0; axis < AMREX_SPACEDIM; ++axis)
            tile.pos(at, axis) = Geom(0).CellCenter(cell[axis], axis);
        });
      }
      container.Redistribute();
    };
    seed(mixed);
    seed(pure);
  }
  [[nodiscard]] double particle_sum() {
    double sum = 0;
    const auto add = [&](auto& container) {
      EXPECT_TRUE(container.OK());
      for (auto& level : container.GetParticles()) {
        for (auto& [place, tile] : level) {
          for (int at = 0; at < tile.numParticles(); ++at) {
            const auto& arrays = tile.GetStructOfArrays();
            sum += static_cast<::amrex::Long>(tile.id(at)) *
                   (double{tile.pos(at, 0)} + arrays.GetRealData(container.NumRealComps() - 1)[at] +
                    arrays.GetIntData(container.NumIntComps() - 1)[at]);
          }
        }
      }
    };
    add(mixed);
    add(pure);
    MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
    return sum;
  }

  Box refined{IntVect(8), IntVect(15)};
  std::array<MultiFab, 2> now;
  std::array<MultiFab, 2> old;
  std::array<MultiFab, 2> nodes;
  std::array<std::unique_ptr<::amrex::iMultiFab>, 2> masks;
  std::array<std::array<MultiFab, AMREX_SPACEDIM>, 2> faces;
  std::vector<int> made{0, 0};
  std::vector<int> times_made{0, 0};
  ::amrex::AmrParticleContainer<1, 1, 1, 0> mixed;
  ::amrex::AmrParticleContainer_impl<::amrex::SoAParticle<AMREX_SPACEDIM + 1, 1>,
                                     AMREX_SPACEDIM + 1, 1>
      pure;

 private:
  template <class Visit>
  void for_each_value(const Visit& visit) {
    const auto go_through = [&](auto& data) {
      for (const int box : data.IndexArray()) {
        for_each_cell(data.box(box), [&](const IntVect& cell) {
          for (int at = 0; at < data.nComp(); ++at)
            visit(data[box](cell, at), (100 * cell[0]) + cell.sum() + (7 * at));
        });
      }
    };
    for (int level = 0; level <= finest_level; ++level) {
      go_through(now[level]);
      go_through(nodes[level]);
      go_through(*masks[level]);
      for (MultiFab& face : faces[level]) go_through(face);
    }
  }

  void MakeNewLevelFromScratch(int level, Real, const BoxArray& boxes,
                               const DistributionMapping& owners) override {
    for (auto* data : {&now, &old}) (*data)[level].define(boxes, owners, 2, 2);
    nodes[level].define(convert(boxes, IntVect(1)), owners, 1, 0);
    masks[level] = std::make_unique<::amrex::iMultiFab>(boxes, owners, 3, 1);
    for (int axis = 0; axis < AMREX_SPACEDIM; ++axis)
      faces[level][axis].define(convert(boxes, IntVect::TheDimensionVector(axis)), owners, 1, 1);
    made[level] = ++times_made[level];
  }
  void MakeNewLevelFromCoarse(int level, Real time, const BoxArray& boxes,
                              const DistributionMapping& owners) override {
    MakeNewLevelFromScratch(level, time, boxes, owners);
  }
  void RemakeLevel(int level, Real time, const BoxArray& boxes,
                   const DistributionMapping& owners) override {
    MakeNewLevelFromScratch(level, time, boxes, owners);
  }
  void ClearLevel(int level) override { now[level].clear(); }
  void ErrorEst(int, ::amrex::TagBoxArray& tags, Real, int) override {
    tags.setVal(BoxArray(refined), ::amrex::TagBox::SET);
  }
};

class AmrexGuard : public testing::Test {
 protected:
  AmrexGuard() {
    std::array<const char*, 5> words{"test", "amrex.verbose=0", "amrex.signal_handling=0",
                                     "particles.do_tiling=1", nullptr};
    int count = 4;
    char** arguments = const_cast<char**>(words.data());
    ::amrex::Initialize(count, arguments);
  }
  ~AmrexGuard() override { ::amrex::Finalize(); }

  Options options(Interval every = 1) {
    return {.memory = {.depth = 1},
            .disk = {.every = every, .directory = folder.path()},
            .logger = [](Severity, std::string_view) {}};
  }

  TempDir folder;
};

TEST_F(AmrexGuard, RemakesOnlyTheLevelsWhoseBoxesHaveChanged) {
  Code code;
  Guard guard(code, options(never));
  code.protect(guard);
  guard.resume_or([&] { code.begin(); });
  const std::vector<int> made = code.made;
  code.set(2);
  guard.rollback();
  EXPECT_TRUE(code.holds(1) && code.times_made == made);

  code.refined.shift(0, 8);
  code.regrid(0, 0);
  code.set(2);
  guard.rollback();
  EXPECT_TRUE(code.holds(1));
  EXPECT_EQ(code.times_made, (std::vector{made[0], made[1] + 2}));
  EXPECT_EQ(code.made, made) << "though making a level sets it";
  guard.close();
}

TEST_F(AmrexGuard, GivesLentMemoryBackAndNamesTheFinestFault) {
  Code code;
  Guard guard(code, options(never));
  code.protect(guard);
  bool saw_failed_state = false;
  guard.on_fault([&](const Fault&) { saw_failed_state = code.now[0].min(0) < 0; });
  guard.resume_or([&] { code.begin(); });
  const auto address = [&] {
    return code.now[0].local_size() != 0 ? code.now[0].atLocalIdx(0).dataPtr() : nullptr;
  };
  const Real* const lent = address();
  const auto fab_bytes = ::amrex::TotalBytesAllocatedInFabs();
  for (int attempt = 0; attempt < 2; ++attempt) {
    for (const int level : {0, 1}) {
      std::swap(code.now[level], code.old[level]);
      amrex::overwrite(code.now[level]).setVal(level == 0 ? -1 : 1);
    }
    code.now[1].setVal(-2, Box(IntVect(20), IntVect(20)), 0, 1);
    const Fault fault = guard.finish_step().value().fault;
    EXPECT_TRUE(fault.array == "level1/u" && fault.component == "rho" && fault.cell[0] == 20)
        << fault.reason;
    EXPECT_TRUE(saw_failed_state && code.holds(1) && address() == lent);
  }
  EXPECT_EQ(::amrex::TotalBytesAllocatedInFabs(), fab_bytes);
  guard.close();
}

TEST_F(AmrexGuard, FieldsOfAnyCentringAndParticlesRestartInOtherBoxes) {
  double sum = 0;
  for (const int box_size : {8, 16, 4}) {
    Code code(32, box_size);
    Guard guard(code, options());
    code.protect(guard);
    guard.particles("mixed", code.mixed);
    guard.particles("pure", code.pure, finite);
    const bool has_resumed = guard.resume_or([&] {
      code.begin();
      code.seed_particles();
      decltype(code.mixed)::ParticleType::NextID(500);
      sum = code.particle_sum();
    });
    EXPECT_EQ(has_resumed, box_size != 8);
    EXPECT_LE(code.boxArray(1)[0].longside(), box_size);
    EXPECT_TRUE(code.holds(1));
    EXPECT_EQ(code.particle_sum(), sum);
    EXPECT_EQ(decltype(code.mixed)::ParticleType::NextID(), 500);

    code.refined.shift(0, 8);
    code.regrid(0, 0);
    code.mixed.Redistribute();
    code.pure.clearParticles();
    guard.rollback();
    EXPECT_EQ(code.particle_sum(), sum);
    guard.close();
  }
  EXPECT_GT(sum, 0);
}

TEST_F(AmrexGuard, AnArrayOfMultiFabsIsProtectedWhateverItsSize) {
  Code code;
  Guard guard(code, options(never));
  code.protect(guard);
  std::array<std::array<MultiFab, 4>, 2> parts;
  guard.field("parts", parts);
  guard.resume_or([&] {
    code.begin();
    for (int level = 0; level < 2; ++level) {
      for (MultiFab& part : parts[level]) {
        part.define(code.boxArray(level), code.DistributionMap(level), 1, 0);
        part.setVal(8);
      }
    }
  });
  parts[1][3].setVal(9);
  guard.rollback();
  EXPECT_EQ(parts[1][3].max(0), 8);
}

TEST_F(AmrexGuard, AScopeFollowsSwappedPointersAndResizedVectors) {
  Code code;
  Guard guard(code, options(never));
  code.protect(guard);
  guard.resume_or([&] { code.begin(); });
  const auto filled = [&](Real value) {
    auto fabs = std::make_unique<MultiFab>(code.boxArray(0), code.DistributionMap(0), 1, 0);
    fabs->setVal(value);
    return fabs;
  };
  auto extra = filled(1);
  ::amrex::Vector<int> counts(rank() + 1, 3);
  auto scope = guard.level_scope(0, extra, counts);
  extra = filled(7);
  counts.assign(100, 5);
  EXPECT_TRUE(scope.rollback());
  EXPECT_EQ(extra->max(0), 1);
  EXPECT_EQ(counts, ::amrex::Vector<int>(rank() + 1, 3));
}

TEST_F(AmrexGuard, AScopePutsBackItsLevelAndExtrasAndLeavesNoTrace) {
  Code code;
  Guard guard(code, options(never));
  code.protect(guard);
  guard.resume_or([&] {
    code.begin();
    code.seed_particles();
  });
  const double sum = code.particle_sum();
  ::amrex::FluxRegister flux(code.boxArray(1), code.DistributionMap(1), IntVect(2), 1, 1);
  const std::unique_ptr<::amrex::FluxRegister> none;
  flux.setVal(3);
  int counter = 5;
  const std::size_t names = guard.registry().memory_report().arrays.size();
  {
    auto scope = guard.level_scope(1, flux, none, code.mixed, counter);
    EXPECT_TRUE(throws(ErrorCode::invalid_call, "already has a scope",
                       [&] { std::ignore = guard.level_scope(1); }));
    for (int attempt = 0; attempt < 2; ++attempt) {
      code.faces[1][0].setVal(NAN);
      flux.setVal(counter = 9);
      code.mixed.GetParticles(1).clear();
      EXPECT_EQ(scope.check().value().array, "level1/B_x");
      EXPECT_TRUE(scope.rollback());
      EXPECT_TRUE(code.holds(1));
      EXPECT_EQ(counter, 5);
      const MultiFab& face = flux[::amrex::Orientation(0, ::amrex::Orientation::high)].multiFab();
      for (const int box : face.IndexArray()) EXPECT_EQ(*face[box].dataPtr(), 3);
      EXPECT_EQ(code.particle_sum(), sum);
    }
  }
  EXPECT_EQ(guard.registry().memory_report().arrays.size(), names);
  code.faces[1][0].setVal(NAN);
  EXPECT_FALSE(guard.level_scope(1).rollback());
  guard.close();
}

TEST_F(AmrexGuard, TakesItsOptionsFromTheInputs) {
  Code code;
  ::amrex::ParmParse inputs("belay");
  inputs.addarr("disk.every", std::vector<std::string>{"10", "min"});
  Guard guard(code, options());
  EXPECT_EQ(guard.service().options().disk.every.seconds(), 600);
  guard.close();
  inputs.add("disk.often", 1);
  EXPECT_TRUE(throws(ErrorCode::invalid_argument, "disk.often", [&] { const Guard other(code); }));
}

TEST_F(AmrexGuard, RefusesAnotherDomainAndMisnamedComponents) {
  for (const int cells : {32, 64}) {
    Code code(cells);
    Guard guard(code, options());
    code.protect(guard);
    const auto begin = [&] { guard.resume_or([&] { code.begin(); }); };
    if (cells == 32) begin();
    if (cells == 64) {
      EXPECT_TRUE(throws(ErrorCode::schema_mismatch, "amr.n_cell", begin));
    }
    guard.close();
  }
  Code code;
  Guard guard(code);
  guard.field("u", code.now, {.components = {{"only"}}});
  EXPECT_TRUE(throws(ErrorCode::invalid_argument, "2 components, but 1",
                     [&] { guard.resume_or([&] { code.begin(); }); }));
  guard.close();
}

}  // namespace
}  // namespace belay::test
