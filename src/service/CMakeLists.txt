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
  USES base encode mallocplus memory disk)
