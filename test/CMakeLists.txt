find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)

set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/test/bin)
# Tests are quicker to build this way, and spend their time in the library anyway.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-O0;-Wno-conversion>")
if(BELAY_FUZZ)  # Only the coverage of the product guides the fuzzer.
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fno-sanitize=fuzzer-no-link>)
endif()

include(support/Support.cmake)

add_subdirectory(base)
add_subdirectory(comm)
add_subdirectory(encode)
add_subdirectory(mallocplus)
add_subdirectory(memory)
add_subdirectory(disk)
add_subdirectory(genericio)
add_subdirectory(node)
add_subdirectory(service)
add_subdirectory(fields)
add_subdirectory(device)
add_subdirectory(apps)
add_subdirectory(tool)
add_subdirectory(cluster)
add_subdirectory(bindings)
add_subdirectory(exports)
add_subdirectory(fuzz)
