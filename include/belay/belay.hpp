#pragma once

// All that a simulation needs.

#include "belay/agree.hpp"
#include "belay/checkpoint.hpp"
#include "belay/configure.hpp"
#include "belay/error.hpp"
#include "belay/limits.hpp"
#include "belay/registry.hpp"
#include "belay/service.hpp"
