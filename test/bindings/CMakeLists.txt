belay_add_test(bindings_test SOURCES c_test.cpp fti_test.cpp RANKS 4 LINKS belay::belay belay::fti)
target_compile_options(bindings_test PRIVATE -Wno-missing-field-initializers)  # C's structs start from zeros.

belay_add_test(bindings_programs_test SERIAL SOURCES examples_test.cpp fti_heat_test.cpp
               LINKS belay_test_launch belay_test_support belay::belay)
add_executable(fti_counter fti_counter.c)
target_link_libraries(fti_counter PRIVATE belay::fti)
add_dependencies(bindings_programs_test belay_example_c belay_example_fti fti_counter)
target_compile_definitions(bindings_programs_test PRIVATE
  BELAY_EXAMPLE_C="$<TARGET_FILE:belay_example_c>"
  BELAY_EXAMPLE_FTI="$<TARGET_FILE:belay_example_fti>"
  BELAY_FTI_COUNTER="$<TARGET_FILE:fti_counter>"
  BELAY_GOLDEN_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/golden")

if(BELAY_BUILD_APPS)
  add_dependencies(bindings_programs_test belay_tool)
  target_compile_definitions(bindings_programs_test PRIVATE BELAY_TOOL="$<TARGET_FILE:belay_tool>")
endif()

if(BELAY_FORTRAN)
  add_executable(fortran_test fortran_test.f90)
  target_link_libraries(fortran_test PRIVATE belay::fortran)
  target_compile_options(fortran_test PRIVATE ${belay_fortran_options})
  add_dependencies(bindings_programs_test belay_example_fortran belay_example_heat3d fortran_test)
  target_compile_definitions(bindings_programs_test PRIVATE
    BELAY_EXAMPLE_FORTRAN="$<TARGET_FILE:belay_example_fortran>"
    BELAY_EXAMPLE_HEAT3D="$<TARGET_FILE:belay_example_heat3d>"
    BELAY_FORTRAN_TEST="$<TARGET_FILE:fortran_test>")
endif()
