belay_add_test(bindings_test SOURCES c_blocks_test.cpp c_test.cpp fti_datasets_test.cpp fti_test.cpp
               RANKS 4 LINKS belay::belay belay::fti)
target_compile_options(bindings_test PRIVATE -Wno-missing-field-initializers)  # C's structs start from zeros.

belay_add_test(bindings_programs_test SERIAL SOURCES examples_test.cpp fti_heat_test.cpp fti_programs_test.cpp
               LINKS belay_test_launch belay_test_support belay::belay)
foreach(program fti_counter fti_extents)
  add_executable(${program} ${program}.c)
  target_link_libraries(${program} PRIVATE belay::fti)
endforeach()
add_dependencies(bindings_programs_test belay_example_c belay_example_fti belay_example_fti_resize
                 fti_counter fti_extents)
target_compile_definitions(bindings_programs_test PRIVATE
  BELAY_EXAMPLE_C="$<TARGET_FILE:belay_example_c>"
  BELAY_EXAMPLE_FTI="$<TARGET_FILE:belay_example_fti>"
  BELAY_EXAMPLE_FTI_RESIZE="$<TARGET_FILE:belay_example_fti_resize>"
  BELAY_FTI_EXTENTS="$<TARGET_FILE:fti_extents>"
  BELAY_FTI_COUNTER="$<TARGET_FILE:fti_counter>"
  BELAY_GOLDEN_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/golden")

if(BELAY_BUILD_APPS)
  add_dependencies(bindings_programs_test belay_tool)
  target_compile_definitions(bindings_programs_test PRIVATE BELAY_TOOL="$<TARGET_FILE:belay_tool>")
endif()

if(BELAY_FORTRAN)
  foreach(program fortran_test fortran_blocks_test fti_fortran_test)
    add_executable(${program} ${program}.f90)
    target_link_libraries(${program} PRIVATE belay::fortran belay::fti_fortran)
    target_compile_options(${program} PRIVATE ${belay_fortran_options})
    string(TOUPPER ${program} upper)
    target_compile_definitions(bindings_programs_test PRIVATE BELAY_${upper}="$<TARGET_FILE:${program}>")
    add_dependencies(bindings_programs_test ${program})
  endforeach()
  add_dependencies(bindings_programs_test belay_example_fortran belay_example_heat3d)
  target_compile_definitions(bindings_programs_test PRIVATE
    BELAY_EXAMPLE_FORTRAN="$<TARGET_FILE:belay_example_fortran>"
    BELAY_EXAMPLE_HEAT3D="$<TARGET_FILE:belay_example_heat3d>")
endif()
