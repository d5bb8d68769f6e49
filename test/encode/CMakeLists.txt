belay_add_test(kernel_test SERIAL SOURCES kernel_test.cpp LINKS belay_internal PkgConfig::BELAY_XXHASH)
belay_add_test(compression_test SERIAL SOURCES compression_test.cpp)
belay_add_test(parity_test SERIAL SOURCES parity_test.cpp)
