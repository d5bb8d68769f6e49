find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(PNG REQUIRED)

# All but main and belay itself, so that tests can reach it, and can link belay's insides instead.
add_library(clamr_parts STATIC
  gpu/device.cpp
  gpu/device_stepper.cpp
  io/backup.cpp
  io/crx_file.cpp
  io/digest.cpp
  io/frame.cpp
  io/hdf5_file.cpp
  io/initial_state.cpp
  io/report.cpp
  mesh/cell_hash.cpp
  mesh/footprint.cpp
  mesh/halo.cpp
  mesh/partition.cpp
  mesh/state.cpp
  mesh/team.cpp
  mesh/tiling.cpp
  mesh/topology.cpp
  run/console.cpp
  run/injection.cpp
  run/options.cpp
  run/origin.cpp
  run/progress.cpp
  run/settings.cpp
  run/simulation.cpp
  solver/host_stepper.cpp
  solver/kernels.cpp
  solver/problems.cpp
  solver/regrid.cpp
  solver/solver.cpp)
target_include_directories(clamr_parts PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(clamr_parts
  PUBLIC belay_headers
  PRIVATE CLI11::CLI11 fmt::fmt HDF5::HDF5 nlohmann_json::nlohmann_json OpenSSL::Crypto PNG::PNG)
# A fused multiply-add in one copy of a formula and not in another would make the results depend on
# the rank count. The other two let loops with roots and choices be vectorised, and change no value.
target_compile_options(clamr_parts PUBLIC
  "$<$<COMPILE_LANGUAGE:CXX>:-ffp-contract=off;-fno-math-errno;-fno-trapping-math>")
set_source_files_properties(run/settings.cpp PROPERTIES
  COMPILE_DEFINITIONS BELAY_VERSION="${PROJECT_VERSION}")
# These run once, and are slow to optimise.
set_source_files_properties(run/settings.cpp io/report.cpp PROPERTIES COMPILE_OPTIONS -O0)
# These loops vectorise only when all is inlined, which must not depend on the size of a batch.
set_source_files_properties(solver/kernels.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(BELAY_SANITIZE AND CMAKE_CXX_COMPILER_ID STREQUAL "Clang")  # Instrumented, they cannot be.
  set_source_files_properties(solver/kernels.cpp PROPERTIES COMPILE_OPTIONS -Wno-pass-failed)
endif()

if(BELAY_CUDA)
  target_sources(clamr_parts PRIVATE gpu/cuda_backend.cpp gpu/cuda_launch.cu)
  target_compile_options(clamr_parts PRIVATE "$<$<COMPILE_LANGUAGE:CUDA>:-fmad=false>")
  target_link_libraries(clamr_parts PRIVATE CUDA::cudart_static)
else()
  target_sources(clamr_parts PRIVATE gpu/no_cuda.cpp)
endif()

add_library(clamr_core INTERFACE)
target_link_libraries(clamr_core INTERFACE clamr_parts belay::belay)

add_executable(clamr_mini main.cpp)
target_link_libraries(clamr_mini PRIVATE clamr_core)
