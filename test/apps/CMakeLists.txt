find_package(nlohmann_json REQUIRED)
find_package(PNG REQUIRED)

belay_add_test(clamr_solver_test SOURCES clamr_solver_test.cpp RANKS 1 3 LINKS clamr_core)
belay_add_test(clamr_recovery_test SOURCES clamr_recovery_test.cpp RANKS 1 2 3 4 LINKS clamr_core)
belay_add_test(clamr_restart_test SOURCES clamr_restart_test.cpp RANKS 4
               LINKS clamr_core OpenSSL::Crypto)
belay_add_test(clamr_device_test SOURCES clamr_device_test.cpp RANKS 1 3
               LINKS clamr_parts belay_test_device)
belay_add_test(clamr_state_file_test SOURCES clamr_state_file_test.cpp RANKS 1 3
               LINKS clamr_core HDF5::HDF5 OpenSSL::Crypto)
belay_add_test(clamr_program_test SOURCES clamr_program_test.cpp SERIAL
               LINKS clamr_core belay_test_launch nlohmann_json::nlohmann_json PNG::PNG)
add_dependencies(clamr_program_test clamr_mini)
target_compile_definitions(clamr_program_test PRIVATE CLAMR_MINI="$<TARGET_FILE:clamr_mini>"
                           BELAY_MPIEXEC="${MPIEXEC_EXECUTABLE}")
# Its cases for a real GPU are a test of their own, so that CTest reports their skip.
set_property(TEST clamr_program_test APPEND PROPERTY ENVIRONMENT "GTEST_FILTER=-*OnGpu*")
add_test(NAME clamr_gpu_test COMMAND clamr_program_test --gtest_filter=*OnGpu*)
set_tests_properties(clamr_gpu_test PROPERTIES TIMEOUT 300 LABELS "quick;gpu"
                     ENVIRONMENT "${belay_test_environment}" SKIP_REGULAR_EXPRESSION "no GPU here")

belay_add_test(clamr_node_test SOURCES clamr_node_test.cpp SERIAL
               LINKS belay_test_node belay_test_launch nlohmann_json::nlohmann_json)
add_dependencies(clamr_node_test clamr_mini belay_tool)
target_compile_definitions(clamr_node_test PRIVATE CLAMR_MINI="$<TARGET_FILE:clamr_mini>"
                           BELAY_TOOL="$<TARGET_FILE:belay_tool>")
add_test(NAME clamr_node_test.thorough CONFIGURATIONS slow COMMAND clamr_node_test)
set_tests_properties(clamr_node_test.thorough PROPERTIES TIMEOUT 1200 LABELS slow
                     ENVIRONMENT "${belay_test_environment};BELAY_TEST_THOROUGH=1")

belay_add_test(storm_test SOURCES storm_test.cpp SERIAL LINKS belay_test_node belay_test_launch)
add_dependencies(storm_test clamr_mini belay_tool)
target_compile_definitions(storm_test PRIVATE CLAMR_MINI="$<TARGET_FILE:clamr_mini>"
                           BELAY_TOOL="$<TARGET_FILE:belay_tool>")
add_test(NAME storm_test.long CONFIGURATIONS slow COMMAND storm_test)
set_tests_properties(storm_test.long PROPERTIES TIMEOUT 3000 LABELS slow
                     ENVIRONMENT "${belay_test_environment};BELAY_STORM_FAULTS=1000")
