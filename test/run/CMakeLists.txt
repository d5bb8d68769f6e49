find_package(nlohmann_json REQUIRED)

add_executable(supervised_job supervised_job.cpp)
target_link_libraries(supervised_job PRIVATE belay::belay belay::fti)

belay_add_test(run_test SOURCES flush_test.cpp supervise_test.cpp SERIAL
               LINKS belay_test_node belay_test_launch nlohmann_json::nlohmann_json)
add_dependencies(run_test clamr_mini belay_tool supervised_job)
target_compile_definitions(run_test PRIVATE CLAMR_MINI="$<TARGET_FILE:clamr_mini>"
                           BELAY_TOOL="$<TARGET_FILE:belay_tool>"
                           SUPERVISED_JOB="$<TARGET_FILE:supervised_job>")

# They need root, or else skip themselves.
foreach(name hosts_test slurm_test)
  add_test(NAME ${name} CONFIGURATIONS slow
           COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/${name} $<TARGET_FILE_DIR:belay_tool> ${MPIEXEC_EXECUTABLE})
  set_tests_properties(${name} PROPERTIES TIMEOUT 600 LABELS slow SKIP_RETURN_CODE 77
    ENVIRONMENT "${belay_test_environment};POLITE=$<TARGET_FILE:belay_polite_polling>")
endforeach()
