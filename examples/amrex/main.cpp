// belay_example_amrex max_step=N [MISHAP=STEP...] [belay.KEY=VALUE...] [any input of AmrCore]
//
//   inject_nan    spoils the finest level at the end of that step, once or `times=N` times
//   spoil_level   does so inside the step, where the level can be retried alone
//   kill          ends the job at that step
//   halve_cfl     does without a fall what a second attempt would do
//   cap_from, cap_until   keep the mesh to two levels from or until that step

#include <belay/amrex.hpp>
#include <csignal>

#include "advection.hpp"
#include "rehearsal.hpp"

namespace {

void step_level(Advection& amr, int level, belay::amrex::Guard& guard, Mishap& spoil_level,
                int step) {
  {
    auto scope = guard.level_scope(level, amr.fluxes[level], amr.tracers);
    for (int tries = 1; true; ++tries) {
      std::swap(amr.phi_new[level], amr.phi_old[level]);
      belay::amrex::overwrite(amr.phi_new[level]);
      amr.advance(level);
      if (level == amr.finestLevel() && spoil_level.strikes_at(step)) spoil(amr.phi_new[level]);
      if (!scope.check() || tries == 3 || !scope.rollback()) break;
      amrex::Print() << "level " << level << " tries again\n";
    }
  }
  for (int substep = 0; level < amr.finestLevel() && substep < Advection::substeps; ++substep)
    step_level(amr, level + 1, guard, spoil_level, step);
  amr.synchronise(level);
}

void print_digest(Advection& amr) {
  Digest digest;
  for (int level = 0; level <= amr.finestLevel(); ++level) {
    digest.add_cells(level, amr.phi_new[level]);
    for (Advection::Tracers::ParIterType tile(amr.tracers, level); tile.isValid(); ++tile) {
      for (int at = 0; const auto& tracer : tile.GetArrayOfStructs())
        digest.add(amrex::Long{tracer.id()}, tracer.pos(0),
                   tile.GetStructOfArrays().GetRealData(0)[at++]);
    }
  }
  digest.print();
}

void run() {
  Advection amr;
  amr.level_cap = level_cap_at(0);
  Mishap inject_nan("inject_nan");
  Mishap spoil_level("spoil_level");

  belay::amrex::Guard guard(amr, {.memory = {.depth = 1}});
  guard.lent_field("phi", amr.phi_new, amr.phi_old, {.checks = belay::positive});
  guard.particles("tracers", amr.tracers);
  guard.per_level("time", amr.time);
  guard.per_level("steps", amr.steps);
  guard.remedy("cfl", amr.cfl);
  guard.resume_or([&] { amr.initialise(); });
  amrex::Print() << "from step " << amr.steps[0] << '\n';

  while (amr.steps[0] < input("max_step", 20) && !guard.service().stop_reason()) {
    const int step = amr.steps[0] + 1;
    if (step == input("kill")) std::raise(SIGKILL);
    if (step == input("halve_cfl")) amr.cfl /= 2;
    amr.level_cap = level_cap_at(step);
    amr.begin_step();
    step_level(amr, 0, guard, spoil_level, step);
    if (inject_nan.strikes_at(step)) spoil(amr.phi_new[amr.finestLevel()]);
    if (auto fall = guard.finish_step(); fall && fall->attempt > 1) amr.cfl /= 2;
  }
  guard.close();
  print_digest(amr);
}

}  // namespace

int main(int argc, char** argv) {
  amrex::Initialize(argc, argv);
  add_default_inputs();
  int exit_code = 0;
  try {
    run();
  } catch (const belay::Error& error) {
    amrex::Print(amrex::ErrorStream()) << error.what() << '\n';
    exit_code = 1;
  }
  amrex::Finalize();
  return exit_code;
}
