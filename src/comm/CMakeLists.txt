belay_add_layer(comm
  SOURCES
    agreement.cpp
    ballot.cpp
    comm.cpp
    configure.cpp
    exchange.cpp
    phased_job.cpp
    post.cpp
    request.cpp
    total.cpp
    transfer.cpp
  USES base)
