// A code on Amr and AmrLevel that takes the same mishaps as belay_example_amrex. Its cells grow and
// take from their left neighbours, and its refined levels move.

#include <belay/amrex.hpp>
#include <csignal>

#include "rehearsal.hpp"

#include <AMReX_Interpolater.H>
#include <AMReX_MultiFabUtil.H>

namespace {

using amrex::Real;

enum StateType { cells, work };

struct Run {
  Real cfl = 0.5;
  belay::amrex::Guard* guard = nullptr;
  Mishap spoil_level{"spoil_level"};
  int step = 0;
};

class Level final : public amrex::AmrLevel {
 public:
  Level(Run& run, amrex::Amr& amr, int number, const amrex::Geometry& geometry,
        const amrex::BoxArray& boxes, const amrex::DistributionMapping& owners, Real time)
      : AmrLevel(amr, number, geometry, boxes, owners, time), run_(run) {}

  static void declare_states() {
    const amrex::BCRec periodic(AMREX_D_DECL(0, 0, 0), AMREX_D_DECL(0, 0, 0));
    const amrex::StateDescriptor::BndryFunc nothing(
        [](const amrex::Box&, amrex::FArrayBox&, int, int, const amrex::Geometry&, Real,
           const amrex::Vector<amrex::BCRec>&, int, int) {});
    desc_lst.addDescriptor(cells, amrex::IndexType::TheCellType(), amrex::StateDescriptor::Point, 1,
                           2, &amrex::pc_interp);
    desc_lst.addDescriptor(work, amrex::IndexType::TheCellType(), amrex::StateDescriptor::Interval,
                           0, 1, &amrex::pc_interp);
    desc_lst.setComponent(cells, 0, "density", periodic, nothing);
    desc_lst.setComponent(cells, 1, "age", periodic, nothing);
    desc_lst.setComponent(work, 0, "work", periodic, nothing);
  }
  static void forget_states() { desc_lst.clear(); }

  void initData() override {
    for_all_cells(get_new_data(cells), [&](int box, const amrex::IntVect& cell) {
      get_new_data(cells)[box](cell, 0) = 2 + std::sin(6 * geom.CellCenter(cell[0], 0));
      get_new_data(cells)[box](cell, 1) = 0;
    });
    get_new_data(work).setVal(0);
  }
  void init(AmrLevel& old) override {
    take_times_from(old);
    FillPatch(old, get_new_data(cells), 0, state[cells].curTime(), cells, 0, 2);
  }
  void init() override {
    take_times_from(parent->getLevel(level - 1));
    FillCoarsePatch(get_new_data(cells), 0, state[cells].curTime(), cells, 0, 2);
  }

  Real advance(Real time, Real dt, int /*iteration*/, int /*iterations*/) override {
    auto scope = run_.guard->level_scope(level);
    do {
      for (const int type : {cells, work}) {
        state[type].allocOldData();
        state[type].swapTimeLevels(dt);
      }
      amrex::MultiFab& now = belay::amrex::overwrite(get_new_data(cells));
      amrex::MultiFab old(grids, dmap, 2, 1);
      FillPatch(*this, old, 1, time, cells, 0, 2);
      for_all_cells(now, [&](int box, const amrex::IntVect& cell) {
        const amrex::IntVect left = cell - amrex::IntVect::TheDimensionVector(0);
        now[box](cell, 0) =
            old[box](cell, 0) + (run_.cfl * (old[box](left, 0) - old[box](cell, 0)));
        now[box](cell, 1) = old[box](cell, 1) + state[cells].curTime();
        get_new_data(work)[box](cell) = get_old_data(work)[box](cell) + state[work].curTime();
      });
      if (level == parent->finestLevel() && run_.spoil_level.strikes_at(run_.step)) {
        spoil(now);
        amrex::Print() << "level " << level << " tries again\n";
      }
    } while (scope.check() && scope.rollback());
    return dt;
  }

  void post_timestep(int /*iteration*/) override {
    if (level < parent->finestLevel())
      amrex::average_down(parent->getLevel(level + 1).get_new_data(cells), get_new_data(cells), 0,
                          2, fine_ratio);
  }
  void post_regrid(int /*base*/, int /*finest*/) override {}
  void post_init(Real /*stop*/) override {}

  void errorEst(amrex::TagBoxArray& tags, int /*clear*/, int tag, Real time, int /*margin*/,
                int /*grown*/) override {
    if (level >= level_cap_at(run_.step)) return;
    for_all_cells(get_new_data(cells), [&](int box, const amrex::IntVect& cell) {
      if (std::abs(geom.CellCenter(cell[0], 0) - 0.3 - (3 * time)) < 0.1 / (1 + level))
        tags[box](cell) = static_cast<char>(tag);
    });
  }

  void computeInitialDt(int finest, int /*subcycles*/, amrex::Vector<int>& /*cycles*/,
                        const amrex::Vector<amrex::IntVect>& /*ratios*/, amrex::Vector<Real>& dt,
                        Real /*stop*/) override {
    for (int at = 0; at <= finest; ++at) dt[at] = run_.cfl * parent->Geom(at).CellSize(0);
  }
  void computeNewDt(int finest, int subcycles, amrex::Vector<int>& cycles,
                    const amrex::Vector<amrex::IntVect>& ratios, amrex::Vector<Real>& /*least*/,
                    amrex::Vector<Real>& dt, Real stop, int /*after_regrid*/) override {
    computeInitialDt(finest, subcycles, cycles, ratios, dt, stop);
  }

 private:
  template <class Visit>
  static void for_all_cells(const amrex::MultiFab& data, const Visit& visit) {
    for (const int box : data.IndexArray()) {
      for_each_cell(data.box(box), [&](const amrex::IntVect& cell) { visit(box, cell); });
    }
  }
  void take_times_from(AmrLevel& other) {
    setTimeLevel(other.get_state_data(cells).curTime(), parent->dtLevel(0), 0);
    get_new_data(work).setVal(0);
  }

  Run& run_;
};

struct Builder final : amrex::LevelBld {
  void variableSetUp() override { Level::declare_states(); }
  void variableCleanUp() override { Level::forget_states(); }
  amrex::AmrLevel* operator()() override { return nullptr; }
  amrex::AmrLevel* operator()(amrex::Amr& amr, int level, const amrex::Geometry& geometry,
                              const amrex::BoxArray& boxes,
                              const amrex::DistributionMapping& owners, Real time) override {
    return new Level(run, amr, level, geometry, boxes, owners, time);
  }
  Run run;
};

void simulate() {
  for (const char* off : {"amr.plot_files_output", "amr.checkpoint_files_output"})
    amrex::ParmParse().add(off, 0);
  amrex::ParmParse().addarr("amr.regrid_int", std::vector{2, 1000});
  Builder builder;
  Run& run = builder.run;
  amrex::ParmParse().query("cfl", run.cfl);
  amrex::Amr amr(&builder);
  Mishap inject_nan("inject_nan");

  belay::amrex::Guard guard(amr, {.memory = {.depth = 1}});
  run.guard = &guard;
  guard.state_data(cells, "u", {.components = {{"density", belay::positive}}}, true);
  guard.remedy("cfl", run.cfl);
  guard.resume_or([&] { amr.init(0, -1); });
  amrex::Print() << "from step " << amr.levelSteps(0) << '\n';
  while (amr.levelSteps(0) < input("max_step")) {
    run.step = amr.levelSteps(0) + 1;
    if (run.step == input("kill")) std::raise(SIGKILL);
    if (run.step == input("halve_cfl")) run.cfl /= 2;
    amr.coarseTimeStep(-1);
    if (inject_nan.strikes_at(run.step)) spoil(amr.getLevel(amr.finestLevel()).get_new_data(cells));
    if (auto fall = guard.finish_step(); fall && fall->attempt > 1) run.cfl /= 2;
  }
  guard.close();

  Digest digest;
  for (int level = 0; level <= amr.finestLevel(); ++level) {
    for (const int type : {cells, work})
      digest.add_cells(level, amr.getLevel(level).get_new_data(type));
  }
  digest.print();
}

}  // namespace

int main(int argc, char** argv) {
  amrex::Initialize(argc, argv);
  amrex::ParmParse().addarr("amr.n_cell", std::vector{AMREX_D_DECL(32, 4, 4)});
  add_default_inputs();
  simulate();
  amrex::Finalize();
}
