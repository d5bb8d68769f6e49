#pragma once

#include <AMReX_AmrCore.H>
#include <AMReX_AmrParticles.H>
#include <AMReX_FluxRegister.H>
#include <AMReX_MultiFab.H>

#include <memory>

/// A blob and tracers drift through a periodic box, with subcycling and refluxing. It runs on CPUs.
class Advection final : public amrex::AmrCore {
 public:
  using Tracers = amrex::AmrParticleContainer<0, 0>;
  static constexpr int substeps = 2;

  Advection();

  void initialise();
  /// Regrids every other step, and sets the time steps.
  void begin_step();
  /// From `phi_old` to `phi_new`, for one step of this level.
  void advance(int level);
  /// Once the next finer level has caught up.
  void synchronise(int level);

  amrex::Real cfl = 0.8F;
  int level_cap = INT_MAX;  ///< No cell of this level is tagged.
  amrex::Vector<amrex::MultiFab> phi_new;
  amrex::Vector<amrex::MultiFab> phi_old;
  /// Between each level and the one below.
  amrex::Vector<std::unique_ptr<amrex::FluxRegister>> fluxes;
  amrex::Vector<amrex::Real> time;
  amrex::Vector<amrex::Real> dt;
  amrex::Vector<int> steps;
  Tracers tracers;

 private:
  void MakeNewLevelFromScratch(int level, amrex::Real now, const amrex::BoxArray& boxes,
                               const amrex::DistributionMapping& owners) override;
  void MakeNewLevelFromCoarse(int level, amrex::Real now, const amrex::BoxArray& boxes,
                              const amrex::DistributionMapping& owners) override;
  void RemakeLevel(int level, amrex::Real now, const amrex::BoxArray& boxes,
                   const amrex::DistributionMapping& owners) override;
  void ClearLevel(int level) override;
  void ErrorEst(int level, amrex::TagBoxArray& tags, amrex::Real now, int margin) override;

  void install(int level, amrex::Real now, amrex::MultiFab phi);
  /// Takes what `fine` lacks from the level below, at this share of its step.
  void fill(amrex::MultiFab& phi, int level, const amrex::MultiFab* fine, amrex::Real share) const;
  void seed_tracers();
  void move_tracers(int level);
};
