belay_add_layer(mallocplus
  SOURCES
    array.cpp
    buffer.cpp
    buffer_pool.cpp
    device_context.cpp
    entry.cpp
    entry_table.cpp
    field_boxes.cpp
    live_patches.cpp
    loan.cpp
    memory_report.cpp
    owned_patches.cpp
    registry.cpp
    reorder.cpp
    spaces.cpp
    system_allocator.cpp
  USES base encode device)
