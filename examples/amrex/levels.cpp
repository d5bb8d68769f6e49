// Making and remaking the levels.

#include <AMReX_MultiFabUtil.H>
#include <AMReX_ParmParse.H>

#include "advection.hpp"
#include "cells.hpp"

using amrex::Real;

Advection::Advection()
    : phi_new(max_level + 1),
      phi_old(max_level + 1),
      fluxes(max_level + 2),
      time(max_level + 1),
      dt(max_level + 1),
      steps(max_level + 1),
      tracers(this) {
  amrex::ParmParse().query("cfl", cfl);
  tracers.AddRealComp(1);  // The distance that each has gone.
}

void Advection::initialise() {
  InitFromScratch(0);
  for (int level = finest_level; level > 0; --level)
    amrex::average_down(phi_new[level], phi_new[level - 1], 0, 1, refRatio(level - 1));
  seed_tracers();
}

void Advection::begin_step() {
  if (steps[0] % 2 == 0) {
    regrid(0, time[0]);
    tracers.Redistribute();
  }
  for (int level = 0; level <= max_level; ++level) {
    dt[level] = cfl * Geom(level).CellSize(0) / AMREX_SPACEDIM;
    time[level] = time[0];
  }
}

void Advection::install(int level, Real now, amrex::MultiFab phi) {
  phi_old[level].define(phi.boxArray(), phi.DistributionMap(), 1, 0);
  if (level > 0)
    fluxes[level] = std::make_unique<amrex::FluxRegister>(phi.boxArray(), phi.DistributionMap(),
                                                          refRatio(level - 1), level, 1);
  phi_new[level] = std::move(phi);
  time[level] = now;
}

void Advection::MakeNewLevelFromScratch(int level, Real now, const amrex::BoxArray& boxes,
                                        const amrex::DistributionMapping& owners) {
  amrex::MultiFab phi(boxes, owners, 1, 0);
  for (amrex::MFIter box(phi); box.isValid(); ++box) {
    for_each_cell(box.validbox(), [&](const amrex::IntVect& cell) {
      Real distance = 0;
      for (int axis = 0; axis < AMREX_SPACEDIM; ++axis)
        distance += amrex::Math::powi<2>(Geom(level).CellCenter(cell[axis], axis) - Real{0.4F});
      phi[box](cell) = 1 + std::exp(-80 * distance);
    });
  }
  install(level, now, std::move(phi));
}

void Advection::MakeNewLevelFromCoarse(int level, Real now, const amrex::BoxArray& boxes,
                                       const amrex::DistributionMapping& owners) {
  amrex::MultiFab phi(boxes, owners, 1, 0);
  fill(phi, level, nullptr, 1);
  install(level, now, std::move(phi));
}

void Advection::RemakeLevel(int level, Real now, const amrex::BoxArray& boxes,
                            const amrex::DistributionMapping& owners) {
  amrex::MultiFab phi(boxes, owners, 1, 0);
  fill(phi, level, &phi_new[level], 1);
  install(level, now, std::move(phi));
}

void Advection::ClearLevel(int level) {
  phi_new[level].clear();
  phi_old[level].clear();
  fluxes[level].reset();
}

void Advection::ErrorEst(int level, amrex::TagBoxArray& tags, Real /*now*/, int /*margin*/) {
  for (amrex::MFIter box(phi_new[level]); box.isValid() && level < level_cap; ++box) {
    for_each_cell(box.validbox(), [&](const amrex::IntVect& cell) {
      if (phi_new[level][box](cell) > Real{1.2F} + (Real{0.25F} * static_cast<Real>(level)))
        tags[box](cell) = amrex::TagBox::SET;
    });
  }
}

void Advection::fill(amrex::MultiFab& phi, int level, const amrex::MultiFab* fine,
                     Real share) const {
  if (level > 0) {
    const amrex::BoxArray boxes = amrex::coarsen(phi.boxArray(), refRatio(level - 1));
    amrex::MultiFab coarse(boxes, phi.DistributionMap(), 1, phi.nGrow());
    const auto fetch = [&](amrex::MultiFab& to, const amrex::MultiFab& from) {
      to.ParallelCopy(from, 0, 0, 1, 0, phi.nGrow(), Geom(level - 1).periodicity());
    };
    fetch(coarse, phi_new[level - 1]);
    if (share < 1) {
      amrex::MultiFab before(boxes, phi.DistributionMap(), 1, phi.nGrow());
      fetch(before, phi_old[level - 1]);
      amrex::MultiFab::LinComb(coarse, share, coarse, 0, 1 - share, before, 0, 0, 1, phi.nGrow());
    }
    for (amrex::MFIter box(phi); box.isValid(); ++box) {
      for_each_cell(box.fabbox(), [&](const amrex::IntVect& cell) {
        phi[box](cell) = coarse[box](amrex::coarsen(cell, refRatio(level - 1)));
      });
    }
  }
  if (fine != nullptr) phi.ParallelCopy(*fine, 0, 0, 1, 0, phi.nGrow(), Geom(level).periodicity());
}
