#pragma once

// The adapter for codes built on AMReX: see docs/amrex.md. It is all headers, since AMReX is
// configured by macros. With an AMReX that lacks MPI, include it before mpi.h and belay's others.

#include "belay/amrex/guard.hpp"
