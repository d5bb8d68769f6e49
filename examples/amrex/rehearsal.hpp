#pragma once

// What lets a run show that it recovers: built-in inputs, faults to order, and a digest.

#include <AMReX_MultiFab.H>
#include <AMReX_ParmParse.H>

#include <bit>
#include <limits>

#include "cells.hpp"

inline void add_default_inputs() {
  const auto add = [](const char* key, auto value, int count = 1) {
    amrex::ParmParse inputs;
    if (!inputs.contains(key)) inputs.addarr(key, std::vector(count, value));
  };
  add("amr.n_cell", 32, AMREX_SPACEDIM);
  add("amr.max_level", 2);
  add("amr.max_grid_size", 16);
  add("amr.blocking_factor", 4);
  add("amr.n_error_buf", 2);
  add("geometry.coord_sys", 0);
  add("geometry.prob_lo", 0.0, AMREX_SPACEDIM);
  add("geometry.prob_hi", 1.0, AMREX_SPACEDIM);
  add("geometry.is_periodic", 1, AMREX_SPACEDIM);
}

inline int input(const char* key, int otherwise = -1) {
  amrex::ParmParse().query(key, otherwise);
  return otherwise;
}

/// The finest level that this step may have.
inline int level_cap_at(int step) {
  return step >= input("cap_from", INT_MAX) || step < input("cap_until") ? 1 : INT_MAX;
}

/// Happens at the step that an input names, once or `times=N` times.
class Mishap {
 public:
  explicit Mishap(const char* key) : step_(input(key)), times_(input("times", 1)) {}
  bool strikes_at(int step) { return step == step_ && times_-- > 0; }

 private:
  int step_;
  int times_;
};

inline void spoil(amrex::MultiFab& data) {
  const int last = data.size() - 1;
  const amrex::Box box = data.box(last);
  if (data.localindex(last) >= 0)
    data[last](box.bigEnd()) = std::numeric_limits<amrex::Real>::quiet_NaN();
}

/// It depends on neither the order of what is added, nor on the rank that adds it.
class Digest {
 public:
  template <class... Number>
  void add(Number... numbers) {
    std::uint64_t hash = 0;
    ((hash = ((hash ^ (hash >> 29)) + std::bit_cast<std::uint64_t>(static_cast<double>(numbers))) *
             0x9e3779b97f4a7c15),
     ...);
    sum_ += static_cast<amrex::Long>((hash ^ (hash >> 32)) * 0x9e3779b97f4a7c15 >> 28);
  }
  void add_cells(int level, const amrex::MultiFab& data) {
    for (amrex::MFIter box(data); box.isValid(); ++box) {
      for_each_cell(box.validbox(), [&](const amrex::IntVect& cell) {
        for (int at = 0; at < data.nComp(); ++at)
          add(level, at, AMREX_D_DECL(cell[0], cell[1], cell[2]), data[box](cell, at));
      });
    }
  }
  void print() {
    amrex::ParallelDescriptor::ReduceLongSum(sum_);
    amrex::Print() << "digest " << std::hex << sum_ << '\n';
  }

 private:
  amrex::Long sum_ = 0;
};
