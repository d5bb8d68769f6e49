belay_add_layer(mallocplus
  SOURCES
    array.cpp
    buffer.cpp
    buffer_pool.cpp
    entry.cpp
    entry_table.cpp
    memory_report.cpp
    registry.cpp
    reorder.cpp
    system_allocator.cpp
  USES base encode)
