belay_add_layer(memory
  SOURCES
    capture.cpp
    device_pass.cpp
    pass.cpp
    restore.cpp
    ring.cpp
    snapshot.cpp
    spill.cpp
    state_change.cpp
    stream_storage.cpp
    streams.cpp
    thread_team.cpp
  USES base encode device mallocplus)
