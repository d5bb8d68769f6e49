add_executable(belay_tutorial_1 tutorial_1_rollback.cpp)
target_link_libraries(belay_tutorial_1 PRIVATE belay::belay)
add_executable(belay_tutorial_2 tutorial_2_restart.cpp)
target_link_libraries(belay_tutorial_2 PRIVATE belay::belay)

add_executable(belay_blocks blocks/hierarchy.cpp blocks/main.cpp)
target_link_libraries(belay_blocks PRIVATE belay::belay)

# Strict C99, which also shows that the headers are.
function(belay_add_c_example name source library)
  add_executable(${name} ${source})
  target_link_libraries(${name} PRIVATE ${library})
  set_target_properties(${name} PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
  target_compile_options(${name} PRIVATE -pedantic-errors -Wall -Wextra -Wstrict-prototypes
                         $<$<BOOL:${BELAY_WERROR}>:-Werror>)
endfunction()
belay_add_c_example(belay_example_c drift.c belay::belay)
belay_add_c_example(belay_example_fti fti_heat.c belay::fti)
belay_add_c_example(belay_example_fti_resize fti_resize.c belay::fti)

if(BELAY_FORTRAN)
  add_executable(belay_example_fortran plate.f90)
  add_executable(belay_example_heat3d heat3d.f90)
  foreach(name belay_example_fortran belay_example_heat3d)
    target_link_libraries(${name} PRIVATE belay::fortran)
    target_compile_options(${name} PRIVATE ${belay_fortran_options})
  endforeach()
endif()

if(belay_has_amrex)
  add_executable(belay_example_amrex amrex/levels.cpp amrex/main.cpp amrex/transport.cpp)
  target_link_libraries(belay_example_amrex PRIVATE belay::amrex AMReX::amrex)
endif()
