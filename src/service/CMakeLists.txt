belay_add_layer(service
  SOURCES
    ballot.cpp
    checkpoint.cpp
    consistency.cpp
    engine.cpp
    engine_beginning.cpp
    engine_recovery.cpp
    engine_saving.cpp
    judge.cpp
    lower_levels.cpp
    open_checkpoint.cpp
    partition.cpp
    restore_plan.cpp
    retry_policy.cpp
    service.cpp
  USES base encode mallocplus memory)
if(TARGET belay_disk)
  target_link_libraries(belay_service PUBLIC belay_disk)
endif()
target_sources(belay_service PRIVATE disk_scaffold.cpp)
target_include_directories(belay_service PUBLIC ${PROJECT_SOURCE_DIR}/src)
