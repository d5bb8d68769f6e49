# The adapter is only headers, and a code that uses it links its own AMReX.
add_library(belay_amrex INTERFACE)
add_library(belay::amrex ALIAS belay_amrex)
set_target_properties(belay_amrex PROPERTIES EXPORT_NAME amrex)
target_link_libraries(belay_amrex INTERFACE belay)

# Its example, tests and benchmarks are built wherever CMake finds an AMReX that can run them.
if(BELAY_BUILD_APPS OR BELAY_BUILD_TESTS OR BELAY_BUILD_BENCH)
  find_package(AMReX 24.10 CONFIG QUIET)
endif()
if(AMReX_FOUND AND AMReX_PARTICLES AND NOT AMReX_GPU_BACKEND MATCHES "CUDA|HIP|SYCL")
  set(belay_has_amrex ON)
  message(STATUS "Building the AMReX example and tests with ${AMReX_DIR}")
endif()
