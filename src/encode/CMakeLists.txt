belay_add_layer(encode
  SOURCES
    block_kernel_avx2.cpp
    block_kernel_baseline.cpp
    block_pass.cpp
    compression.cpp
    convert.cpp
    md5.cpp
    parity.cpp
    range_check.cpp
    sum_terms.cpp
  USES base
  LINKS PkgConfig::BELAY_XXHASH PkgConfig::BELAY_BLOSC PkgConfig::BELAY_ISAL OpenSSL::Crypto)

# Each is the same code for another instruction set, and its inlining must not depend on a batch.
set_source_files_properties(block_kernel_avx2.cpp block_kernel_baseline.cpp PROPERTIES
                            SKIP_UNITY_BUILD_INCLUSION ON)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set_source_files_properties(block_kernel_avx2.cpp PROPERTIES COMPILE_OPTIONS -mavx2)
endif()
