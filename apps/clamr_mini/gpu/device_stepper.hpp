#pragma once

#include "solver/stepper.hpp"

namespace clamr {

/// For a state whose water is on a GPU. The cells' positions and the search for neighbours stay on
/// the host, and the GPU gets a copy of the links whenever they change.
std::unique_ptr<Stepper> make_device_stepper(State& state, Topology& topology);

}  // namespace clamr
