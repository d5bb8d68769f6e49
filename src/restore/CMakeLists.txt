belay_add_layer(restore
  SOURCES
    checkpoint.cpp
    device_reader.cpp
    in_place_read.cpp
    open_checkpoint.cpp
    partition.cpp
    patch_directory.cpp
    patch_reader.cpp
    process_grid.cpp
    restore_plan.cpp
    staged_read.cpp
  USES base comm encode boxes mallocplus memory io disk)
