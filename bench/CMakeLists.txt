find_package(benchmark REQUIRED)

add_executable(belay_bench
  box_cases.cpp
  clamr_cases.cpp
  disk_cases.cpp
  fti_cases.cpp
  harness.cpp
  main.cpp
  memory_cases.cpp
  node_cases.cpp
  patch_cases.cpp
  workload.cpp)
target_link_libraries(belay_bench PRIVATE belay::belay belay::fti benchmark::benchmark fmt::fmt HDF5::HDF5)

if(BELAY_CUDA)
  target_sources(belay_bench PRIVATE device_cases.cpp device_kernels.cu)
  target_compile_definitions(belay_bench PRIVATE BELAY_BENCH_CUDA)
  target_link_libraries(belay_bench PRIVATE CUDA::cudart_static)
endif()
