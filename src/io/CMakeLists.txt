belay_add_layer(io
  SOURCES
    appender.cpp
    changed_pages.cpp
    claim.cpp
    claim_record.cpp
    claim_watch.cpp
    description.cpp
    file_system.cpp
    mpi_file.cpp
    node_memory.cpp
    posix_file.cpp
    shared_write.cpp
    store.cpp
  USES base comm encode)
