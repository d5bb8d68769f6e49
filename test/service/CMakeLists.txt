belay_add_test(verdict_test SOURCES verdict_test.cpp RANKS 1 3)
belay_add_test(restart_test SOURCES patch_restart_test.cpp restart_test.cpp RANKS 1 7)
target_compile_definitions(restart_test PRIVATE
                           BELAY_GOLDEN_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/golden")
belay_add_test(escalation_test SOURCES escalation_test.cpp lineage_test.cpp restorer_test.cpp
               seams_test.cpp RANKS 1 3 LINKS belay_test_disk)

belay_add_test(allocation_sweep_test RANKS 2
               SOURCES allocation_sweep_test.cpp LINKS belay_internal belay_failing_allocations)
foreach(threads multiple funneled)
  add_test(NAME allocation_sweep_test.${threads} CONFIGURATIONS slow
           COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 2 $<TARGET_FILE:allocation_sweep_test>)
  set_tests_properties(allocation_sweep_test.${threads} PROPERTIES TIMEOUT 3600 LABELS slow ENVIRONMENT
                       "${belay_test_environment};BELAY_TEST_THOROUGH=1;BELAY_TEST_THREADS=${threads}")
endforeach()

find_package(nlohmann_json REQUIRED)
belay_add_test(production_test RANKS 1 3 LINKS belay_test_disk nlohmann_json::nlohmann_json
               SOURCES interval_test.cpp observation_test.cpp replay_test.cpp stop_test.cpp)
set_property(TEST production_test.3 APPEND PROPERTY ENVIRONMENT BELAY_TEST_THREADS=funneled)

belay_add_test(budget_test SOURCES budget_test.cpp scale_test.cpp ../support/collective_counter.cpp
               RANKS 4 LINKS belay_internal HDF5::HDF5)
add_test(NAME scale_test.32 CONFIGURATIONS slow
         COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 32 $<TARGET_FILE:budget_test>
                 --gtest_filter=Scale.*)
set_tests_properties(scale_test.32 PROPERTIES TIMEOUT 600 LABELS slow
                     ENVIRONMENT "${belay_test_environment}")

# MPICH on UCX loses 64 bytes per datatype if bit 31 of the heap's address is set (docs/limits.md).
# It is clear when addresses are not randomised.
execute_process(COMMAND setarch -R true RESULT_VARIABLE setarch_failed OUTPUT_QUIET ERROR_QUIET)
if(NOT setarch_failed)
  set(fixed_addresses UNDER setarch -R)
endif()
belay_add_test(soak_test SLOW SOURCES soak_test.cpp RANKS 2 TIMEOUT 1200 LINKS belay::belay
               ${fixed_addresses})

belay_add_test(tutorial_test SERIAL SOURCES blocks_example_test.cpp tutorial_test.cpp
               LINKS belay_test_launch belay_test_support belay::belay)
add_dependencies(tutorial_test belay_blocks belay_tutorial_1 belay_tutorial_2)
target_compile_definitions(tutorial_test PRIVATE
  BELAY_SOURCE_DIR="${PROJECT_SOURCE_DIR}"
  BELAY_BLOCKS="$<TARGET_FILE:belay_blocks>"
  BELAY_TUTORIAL_1="$<TARGET_FILE:belay_tutorial_1>"
  BELAY_TUTORIAL_2="$<TARGET_FILE:belay_tutorial_2>")
