# A file system with a cache per node, to preload. node_cache/settings.hpp lists its variables.
add_library(belay_node_cache SHARED
  node_cache/cached_file.cpp node_cache/data_calls.cpp node_cache/identity_calls.cpp
  node_cache/lock_calls.cpp node_cache/missing_names.cpp node_cache/name_calls.cpp
  node_cache/open_files.cpp node_cache/settings.cpp)
target_link_libraries(belay_node_cache PRIVATE ${CMAKE_DL_LIBS})
# Every file operation of a sweep goes through it, and not every program has a sanitizer's runtime.
target_compile_options(belay_node_cache PRIVATE -O1 -fno-sanitize=all)
target_link_options(belay_node_cache PRIVATE -fno-sanitize=all)

# belay_add_cached_test(NAME PROGRAM target RANKS n [FILTER tests] [WITH NAME=value ...])
#
# Runs a test program with the cache on its temporary folders.
function(belay_add_cached_test name)
  cmake_parse_arguments(ARG "" "PROGRAM;RANKS;FILTER" "WITH" ${ARGN})
  if(NOT ARG_FILTER)
    set(ARG_FILTER *)
  endif()
  add_test(NAME ${name}
           COMMAND sh -c [[NODE_CACHE_FOLDERS=${TMPDIR:-/tmp}:/dev/shm exec "$@"]] sh
                   ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ARG_RANKS}
                   env LD_PRELOAD=$<TARGET_FILE:belay_node_cache> NODE_CACHE_HOST=node%r ${ARG_WITH}
                   $<TARGET_FILE:${ARG_PROGRAM}> --gtest_filter=${ARG_FILTER})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 LABELS quick
                       ENVIRONMENT "${belay_test_environment}")
endfunction()

add_executable(node_cache_test node_cache_test.cpp)
target_link_libraries(node_cache_test PRIVATE belay_test_main belay_test_support belay::belay)
add_dependencies(node_cache_test belay_node_cache)
foreach(locks shared local 524)
  belay_add_cached_test(node_cache_test.${locks} PROGRAM node_cache_test RANKS 2
                        WITH NODE_CACHE_LOCKS=${locks} NODE_CACHE_NFS=1)
endforeach()

# The sweeps tell all ranks of a kill through a folder named "killed".
belay_add_cached_test(cluster_disk_sweep_test PROGRAM disk_store_test RANKS 2 FILTER *Sweep*
                      WITH NODE_CACHE_FRESH_NAME=killed NODE_CACHE_LOCKS=local
                           BELAY_TEST_THREADS=funneled)
belay_add_cached_test(cluster_node_sweep_test PROGRAM node_store_test RANKS 3 FILTER NodeSweep.*
                      WITH NODE_CACHE_FRESH_NAME=killed NODE_CACHE_LOCKS=local NODE_CACHE_NFS=1)

add_library(belay_test_job_state STATIC job_state.cpp)
target_link_libraries(belay_test_job_state PUBLIC belay::belay)
target_compile_options(belay_test_job_state PRIVATE -O1)

# Also for trying a real file system by hand. Without arguments it prints its usage.
add_executable(cluster_job job.cpp)
target_link_libraries(cluster_job PRIVATE belay_test_job_state)

find_package(nlohmann_json REQUIRED)
belay_add_test(cluster_test SERIAL TIMEOUT 600
               SOURCES cluster.cpp links_test.cpp missing_folder_test.cpp ownership_test.cpp
                       writes_test.cpp
               LINKS belay_test_job_state belay_test_launch nlohmann_json::nlohmann_json)
add_dependencies(cluster_test belay_node_cache belay_tool cluster_job)
target_compile_definitions(cluster_test PRIVATE
  BELAY_TOOL="$<TARGET_FILE:belay_tool>" CLUSTER_JOB="$<TARGET_FILE:cluster_job>"
  NODE_CACHE="$<TARGET_FILE:belay_node_cache>" POLITE_POLLING="$<TARGET_FILE:belay_polite_polling>")

belay_add_test(cluster_signals_test SERIAL SOURCES signals_test.cpp LINKS belay::belay)
