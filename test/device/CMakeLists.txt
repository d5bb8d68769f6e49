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

if(BELAY_CUDA)
  # It has the driver's name, by which the library looks for that, and a folder of its own.
  add_library(fake_cuda SHARED fake_cuda.cpp)
  set_target_properties(fake_cuda PROPERTIES OUTPUT_NAME cuda SOVERSION 1
                        LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/fake_cuda)
  target_include_directories(fake_cuda PUBLIC ${PROJECT_SOURCE_DIR}/test)
  target_include_directories(fake_cuda SYSTEM PUBLIC ${CUDAToolkit_INCLUDE_DIRS})
  belay_add_test(cuda_rules_test SERIAL LINKS belay_base fake_cuda ${CMAKE_DL_LIBS}
                 SOURCES cuda_rules_test.cpp ${PROJECT_SOURCE_DIR}/src/device/cuda_device.cpp)
  target_include_directories(cuda_rules_test PRIVATE ${PROJECT_SOURCE_DIR}/src)
endif()

if(BELAY_CUDA)
  add_library(headers_under_nvcc OBJECT headers_under_nvcc.cu)
  target_link_libraries(headers_under_nvcc PRIVATE belay_headers)
  set_target_properties(headers_under_nvcc PROPERTIES CUDA_ARCHITECTURES 75-virtual)
endif()
