belay_add_layer(restore
  SOURCES
    checkpoint.cpp
    device_reader.cpp
    open_checkpoint.cpp
    partition.cpp
    patch_directory.cpp
    patch_reader.cpp
    restore_plan.cpp
    staged_read.cpp
  USES base comm encode mallocplus memory io disk)
