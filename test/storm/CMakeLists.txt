belay_add_test(api_storm_test RANKS 3 LINKS belay_test_disk belay_failing_allocations
               SOURCES api_storm_test.cpp storm_launch.cpp storm_state.cpp)
target_compile_options(api_storm_test PRIVATE -O1)
add_dependencies(api_storm_test belay_node_cache)

set(cached NODE_CACHE_FRESH_NAME=killed NODE_CACHE_LOCKS=local BELAY_TEST_THREADS=funneled)
belay_add_cached_test(api_storm_test.cached PROGRAM api_storm_test RANKS 2
                      WITH ${cached} BELAY_STORM_SEED=500 BELAY_STORM_FAULTS=120)

foreach(campaign RANGE 1 8)
  add_test(NAME api_storm_test.long${campaign} CONFIGURATIONS slow
           COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} 3 $<TARGET_FILE:api_storm_test>)
  set_tests_properties(api_storm_test.long${campaign} PROPERTIES TIMEOUT 1200 LABELS slow ENVIRONMENT
                       "${belay_test_environment};BELAY_STORM_FAULTS=1000;BELAY_STORM_SEED=${campaign}000")
endforeach()
