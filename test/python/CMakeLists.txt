add_executable(python_sample python_sample.cpp)
target_link_libraries(python_sample PRIVATE belay::belay)

function(has_test_modules result python)
  execute_process(COMMAND ${python} -c "import numpy, pytest" RESULT_VARIABLE failed ERROR_QUIET)
  if(failed)
    set(${result} FALSE PARENT_SCOPE)
  endif()
endfunction()
if(CMAKE_VERSION VERSION_GREATER_EQUAL 3.25)
  find_program(BELAY_TEST_PYTHON python3 VALIDATOR has_test_modules)
endif()

# Python would have to be started with a sanitizer's runtime.
if(BELAY_TEST_PYTHON AND NOT BELAY_SANITIZE)
  add_test(NAME python_test COMMAND ${BELAY_TEST_PYTHON} -B -m pytest -q -p no:cacheprovider
                                    ${CMAKE_CURRENT_SOURCE_DIR})
  set(variables PYTHONPATH=${PROJECT_BINARY_DIR}/python BELAY_BUILD_DIR=${PROJECT_BINARY_DIR}
                BELAY_MPIEXEC=${MPIEXEC_EXECUTABLE})
  set_tests_properties(python_test PROPERTIES TIMEOUT 300 LABELS quick
                       ENVIRONMENT "${belay_test_environment};${variables}")
endif()
