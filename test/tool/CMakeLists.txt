find_package(nlohmann_json REQUIRED)

# Writes the checkpoints that the tool is tried on, since a test that launches programs has no MPI.
foreach(sample tool_sample tool_grid_sample)
  add_executable(${sample} ${sample}.cpp)
  target_link_libraries(${sample} PRIVATE belay::belay)
endforeach()

belay_add_test(tool_test SERIAL SOURCES tool_test.cpp
               LINKS belay_test_genericio belay_test_launch belay_test_support belay::belay
                     nlohmann_json::nlohmann_json)
add_dependencies(tool_test belay_tool tool_sample tool_grid_sample)
target_compile_definitions(tool_test PRIVATE BELAY_TOOL="$<TARGET_FILE:belay_tool>"
                           TOOL_SAMPLE="$<TARGET_FILE:tool_sample>"
                           TOOL_GRID_SAMPLE="$<TARGET_FILE:tool_grid_sample>")
