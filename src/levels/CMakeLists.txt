belay_add_layer(levels
  SOURCES
    levels.cpp
    rings.cpp
    rings_budget.cpp
    stored_level.cpp
  USES base comm mallocplus memory io disk node)
