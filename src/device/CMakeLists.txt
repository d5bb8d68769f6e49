if(BELAY_CUDA)
  belay_add_layer(device SOURCES batch.cpp cuda_device.cpp cuda_kernels.cu
    USES base LINKS PkgConfig::BELAY_XXHASH CUDA::cudart_static)
else()
  belay_add_layer(device SOURCES batch.cpp no_cuda.cpp USES base LINKS PkgConfig::BELAY_XXHASH)
endif()
