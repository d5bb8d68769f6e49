find_package(benchmark REQUIRED)

add_executable(belay_bench
  box_cases.cpp
  clamr_cases.cpp
  disk_cases.cpp
  fti_cases.cpp
  harness.cpp
  host_work_case.cpp
  main.cpp
  memory_cases.cpp
  node_cases.cpp
  patch_cases.cpp
  workload.cpp)
# device_host_work puts its own device behind the library.
target_link_libraries(belay_bench PRIVATE belay_internal belay::fti benchmark::benchmark fmt::fmt HDF5::HDF5)

if(BELAY_CUDA)
  target_sources(belay_bench PRIVATE device_cases.cpp device_kernels.cu)
  target_compile_definitions(belay_bench PRIVATE BELAY_BENCH_CUDA)
  target_link_libraries(belay_bench PRIVATE CUDA::cudart_static)
endif()

if(belay_has_amrex AND AMReX_MPI AND TARGET AMReX::amrex_3d)
  target_sources(belay_bench PRIVATE amrex_cases.cpp)
  set_source_files_properties(amrex_cases.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
  target_compile_definitions(belay_bench PRIVATE BELAY_BENCH_AMREX)
  target_link_libraries(belay_bench PRIVATE AMReX::amrex_3d)
endif()
