add_library(belay_fti SHARED
  catalog.cpp
  config.cpp
  config_file.cpp
  dataset_calls.cpp
  describing_calls.cpp
  fortran/module_calls.cpp
  levels.cpp
  packer.cpp
  run_calls.cpp
  session.cpp
  session_recovery.cpp
  single_file.cpp
  staging.cpp
  topology.cpp)
belay_publish(belay_fti AS fti EXPORTS exports.map)
target_include_directories(belay_fti PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include/fti>)
target_link_libraries(belay_fti PUBLIC $<BUILD_INTERFACE:belay_headers>
                                PRIVATE belay::belay fmt::fmt PkgConfig::BELAY_INIH Threads::Threads)
set_target_properties(belay_fti PROPERTIES CXX_VISIBILITY_PRESET hidden VISIBILITY_INLINES_HIDDEN ON)

if(BELAY_FORTRAN)
  add_subdirectory(fortran)
endif()
