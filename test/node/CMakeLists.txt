add_library(belay_test_node STATIC node_job.cpp)
target_link_libraries(belay_test_node PUBLIC belay_test_disk)

belay_add_test(node_placement_test SERIAL SOURCES placement_test.cpp)
belay_add_test(node_loss_test SOURCES loss_test.cpp RANKS 7 LINKS belay_test_node)
# Makes MPI see three nodes.
set_property(TEST node_loss_test.7 APPEND PROPERTY ENVIRONMENT MPIR_CVAR_NUM_CLIQUES=3)

belay_add_test(node_store_test SOURCES golden_test.cpp service_test.cpp store_test.cpp sweep_test.cpp
               RANKS 3 4 LINKS belay_test_node)
set_property(TEST node_store_test.3 APPEND PROPERTY ENVIRONMENT BELAY_TEST_THREADS=funneled)
target_compile_definitions(node_store_test PRIVATE
                           BELAY_GOLDEN_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/golden")

foreach(threads multiple funneled)
  add_test(NAME node_sweep_test.${threads} CONFIGURATIONS slow
           COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 4 $<TARGET_FILE:node_store_test>
                   --gtest_filter=NodeSweep.*)
  set_tests_properties(node_sweep_test.${threads} PROPERTIES TIMEOUT 600 LABELS slow ENVIRONMENT
                       "${belay_test_environment};BELAY_TEST_THOROUGH=1;BELAY_TEST_THREADS=${threads}")
endforeach()
