find_package(CLI11 REQUIRED)
find_package(nlohmann_json REQUIRED)

add_executable(belay_tool
  convert.cpp
  diff.cpp
  fields.cpp
  flush.cpp
  list.cpp
  main.cpp
  node_commands.cpp
  numbers.cpp
  output.cpp
  run/account.cpp
  run/launch_watch.cpp
  run/process_tree.cpp
  run/slurm.cpp
  run/supervise.cpp
  show.cpp
  verify.cpp)
set_target_properties(belay_tool PROPERTIES OUTPUT_NAME belay)
target_link_libraries(belay_tool PRIVATE belay::belay CLI11::CLI11 fmt::fmt nlohmann_json::nlohmann_json)
target_include_directories(belay_tool PRIVATE .)
target_compile_definitions(belay_tool PRIVATE BELAY_VERSION="${PROJECT_VERSION}")
# Only numbers.cpp has loops over data; the rest is slow to optimise.
target_compile_options(belay_tool PRIVATE -O0)
set_source_files_properties(numbers.cpp PROPERTIES COMPILE_OPTIONS $<$<NOT:$<CONFIG:Debug>>:-O3>)
