add_library(belay_test_device STATIC delayed_device.cpp)
target_link_libraries(belay_test_device PUBLIC belay_internal belay_test_support)

belay_add_test(device_test SOURCES device_arrays_test.cpp device_boxes_test.cpp device_levels_test.cpp
                       device_order_test.cpp device_patches_test.cpp
               RANKS 1 3
               LINKS belay_test_device PkgConfig::BELAY_XXHASH)
# The same cases on a real GPU, as tests of their own, so that CTest reports their skip.
foreach(ranks 1 3)
  set_property(TEST device_test.${ranks} APPEND PROPERTY ENVIRONMENT "GTEST_FILTER=-*cuda*")
  add_test(NAME gpu_test.${ranks} COMMAND ${MPIEXEC_EXECUTABLE} ${MPIEXEC_NUMPROC_FLAG} ${ranks}
                                          $<TARGET_FILE:device_test> --gtest_filter=*cuda*)
  set_tests_properties(gpu_test.${ranks} PROPERTIES TIMEOUT 300 LABELS "quick;gpu"
                       ENVIRONMENT "${belay_test_environment}" SKIP_REGULAR_EXPRESSION "no GPU here")
endforeach()
