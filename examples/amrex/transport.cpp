// Upwind transport at a speed of 1 along each axis.

#include <AMReX_MultiFabUtil.H>

#include "advection.hpp"
#include "cells.hpp"

using amrex::Real;

void Advection::advance(int level) {
  amrex::MultiFab phi(grids[level], dmap[level], 1, 1);
  const bool is_first_substep =
      level == 0 || time[level] < time[level - 1] - (Real{1.5} * dt[level]);
  fill(phi, level, &phi_old[level], is_first_substep ? 0 : Real{0.5});
  amrex::MultiFab::Copy(phi_new[level], phi, 0, 0, 1, 0);
  const Real width = Geom(level).CellSize(0);
  const Real area = amrex::Math::powi<AMREX_SPACEDIM - 1>(width);
  for (int axis = 0; axis < AMREX_SPACEDIM; ++axis) {
    const amrex::IntVect unit = amrex::IntVect::TheDimensionVector(axis);
    amrex::MultiFab flux(amrex::convert(grids[level], unit), dmap[level], 1, 0);
    for (amrex::MFIter box(phi); box.isValid(); ++box) {
      for_each_cell(flux[box].box(),
                    [&](const amrex::IntVect& face) { flux[box](face) = phi[box](face - unit); });
      for_each_cell(box.validbox(), [&](const amrex::IntVect& cell) {
        phi_new[level][box](cell) += dt[level] / width * (flux[box](cell) - flux[box](cell + unit));
      });
    }
    if (level < finest_level) fluxes[level + 1]->CrseInit(flux, axis, 0, 0, 1, -dt[level] * area);
    if (level > 0) fluxes[level]->FineAdd(flux, axis, 0, 0, 1, dt[level] * area);
  }
  move_tracers(level);
  time[level] += dt[level];
  ++steps[level];
}

void Advection::synchronise(int level) {
  if (level < finest_level) {
    fluxes[level + 1]->Reflux(phi_new[level], 1, 0, 0, 1, Geom(level));
    amrex::average_down(phi_new[level + 1], phi_new[level], 0, 1, refRatio(level));
  }
  if (level == 0) tracers.Redistribute();
}

void Advection::seed_tracers() {
  tracers.resizeData();
  for (amrex::MFIter box(phi_new[0]); box.isValid(); ++box) {
    auto& tile = tracers.DefineAndReturnParticleTile(0, box.index(), 0);
    for_each_cell(box.validbox(), [&](const amrex::IntVect& cell) {
      if (cell.sum() % 7 != 0) return;
      Tracers::ParticleType tracer{};
      tracer.id() = 1 + Geom(0).Domain().index(cell);
      for (int axis = 0; axis < AMREX_SPACEDIM; ++axis)
        tracer.pos(axis) = static_cast<amrex::ParticleReal>(Geom(0).CellCenter(cell[axis], axis));
      tile.push_back(tracer);
      tile.push_back_real(0, 0);
    });
  }
  tracers.Redistribute();
}

void Advection::move_tracers(int level) {
  const auto step = static_cast<amrex::ParticleReal>(dt[level]);
  for (Tracers::ParIterType tile(tracers, level); tile.isValid(); ++tile) {
    for (int at = 0; at < tile.numParticles(); ++at) {
      for (int axis = 0; axis < AMREX_SPACEDIM; ++axis)
        tile.GetArrayOfStructs()[at].pos(axis) += step;
      tile.GetStructOfArrays().GetRealData(0)[at] += step;
    }
  }
}
