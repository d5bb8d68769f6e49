# The adapter's own tests take the lowest dimension there is, and the example takes the highest.
foreach(dimensions 3 2 1)
  if(TARGET AMReX::amrex_${dimensions}d)
    set(lowest_amrex AMReX::amrex_${dimensions}d)
  endif()
endforeach()
set(amrex_ranks 1)
if(AMReX_MPI)
  set(amrex_ranks 1 3)
endif()
include_directories(${PROJECT_SOURCE_DIR}/examples/amrex)

belay_add_test(amrex_guard_test SOURCES guard_test.cpp RANKS ${amrex_ranks} LINKS belay::amrex ${lowest_amrex})

belay_add_test(amrex_programs_test SERIAL SOURCES programs_test.cpp
               LINKS belay_test_launch belay_test_support belay::belay)
add_dependencies(amrex_programs_test belay_example_amrex)
target_compile_definitions(amrex_programs_test PRIVATE AMREX_HAS_MPI=$<BOOL:${AMReX_MPI}>
                           BELAY_EXAMPLE_AMREX="$<TARGET_FILE:belay_example_amrex>")

if(AMReX_AMRLEVEL)
  add_executable(amr_level_app amr_level_app.cpp)
  target_link_libraries(amr_level_app PRIVATE belay::amrex ${lowest_amrex})
  add_dependencies(amrex_programs_test amr_level_app)
  target_compile_definitions(amrex_programs_test PRIVATE BELAY_AMR_LEVEL_APP="$<TARGET_FILE:amr_level_app>")
endif()
