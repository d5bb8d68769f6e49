# Linked into the tests, and preloaded into the programs that they launch.
add_library(belay_polite_polling SHARED support/polite_polling.cpp)
target_link_libraries(belay_polite_polling PRIVATE ${CMAKE_DL_LIBS})
if(BELAY_SANITIZE)  # Not every such program has a sanitizer's runtime.
  target_compile_options(belay_polite_polling PRIVATE -fno-sanitize=all)
  target_link_options(belay_polite_polling PRIVATE -fno-sanitize=all)
endif()

add_library(belay_test_support STATIC support/support.cpp)
target_include_directories(belay_test_support PUBLIC ${PROJECT_SOURCE_DIR}/test)
target_link_libraries(belay_test_support PUBLIC belay_headers GTest::gtest GTest::gmock fmt::fmt)

add_library(belay_test_main OBJECT support/mpi_main.cpp support/polite_polling.cpp)
target_link_libraries(belay_test_main PUBLIC belay_test_support ${CMAKE_DL_LIBS})

add_library(belay_failing_allocations OBJECT support/failing_allocations.cpp)
target_link_libraries(belay_failing_allocations PUBLIC belay_test_support)

set(belay_test_environment
  HWLOC_PLUGINS_PATH=/nonexistent  # hwloc's plugins leak.
  UCX_MEM_EVENTS=no                # UCX's hooks fight the sanitizers.
  ASAN_OPTIONS=verify_asan_link_order=0  # It would refuse to come after the preloaded library.
  OMPI_MCA_btl=^tcp                # All ranks are local, and it warns of odd interfaces.
  OMPI_ALLOW_RUN_AS_ROOT=1 OMPI_ALLOW_RUN_AS_ROOT_CONFIRM=1
  OMPI_MCA_rmaps_base_oversubscribe=1 PRTE_MCA_rmaps_default_mapping_policy=:oversubscribe
  # What polite_polling.cpp does for MPICH. A rank's background thread may use any core.
  OMPI_MCA_mpi_yield_when_idle=1 OMPI_MCA_threads_pthreads_yield_strategy=nanosleep
  PRTE_MCA_hwloc_default_binding_policy=none)

# belay_add_test(NAME SOURCES ... [RANKS 1 2 ...] [LINKS ...] [TIMEOUT s] [SLOW] [SERIAL]
#                [UNDER command that starts mpiexec ...])
#
# One program, launched once per rank count. With SERIAL it runs without MPI, and so may launch
# mpiexec itself. SLOW ones run only under `ctest -C slow`. LINKS defaults to belay_internal.
function(belay_add_test name)
  cmake_parse_arguments(ARG "SLOW;SERIAL" "TIMEOUT" "SOURCES;RANKS;LINKS;UNDER" ${ARGN})
  if(NOT ARG_LINKS)
    set(ARG_LINKS belay_internal)
  endif()
  if(NOT ARG_RANKS)
    set(ARG_RANKS 1)
  endif()
  if(NOT ARG_TIMEOUT)
    set(ARG_TIMEOUT 300)
  endif()
  set(only_if "")
  set(label quick)
  if(ARG_SLOW)
    set(only_if CONFIGURATIONS slow)
    set(label slow)
  endif()

  add_executable(${name} ${ARG_SOURCES})
  target_link_libraries(${name} PRIVATE ${ARG_LINKS} belay_test_support)
  if(ARG_SERIAL)
    target_link_libraries(${name} PRIVATE GTest::gtest_main)
    add_test(NAME ${name} COMMAND ${name} ${only_if})
    set(tests ${name})
  else()
    target_link_libraries(${name} PRIVATE belay_test_main)
    set(tests "")
    foreach(ranks IN LISTS ARG_RANKS)
      add_test(NAME ${name}.${ranks} ${only_if}
               COMMAND ${ARG_UNDER} ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks}
                       $<TARGET_FILE:${name}>)
      list(APPEND tests ${name}.${ranks})
    endforeach()
  endif()
  set_tests_properties(${tests} PROPERTIES TIMEOUT ${ARG_TIMEOUT} LABELS ${label}
                       ENVIRONMENT "${belay_test_environment}")
endfunction()

# Lets a SERIAL test use support/launch.hpp on the programs in build/bin.
add_library(belay_test_launch STATIC support/launch.cpp)
target_link_libraries(belay_test_launch PUBLIC belay_test_support)
add_dependencies(belay_test_launch belay_polite_polling)
target_compile_definitions(belay_test_launch PRIVATE
  BELAY_MPIEXEC="${MPIEXEC_EXECUTABLE}"
  BELAY_PRELOAD="$<TARGET_FILE:belay_polite_polling>")
