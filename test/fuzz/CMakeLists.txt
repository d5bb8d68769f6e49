add_library(belay_test_fuzz STATIC belay_target.cpp crx_target.cpp genericio_target.cpp
            node_target.cpp target.cpp)
target_link_libraries(belay_test_fuzz PUBLIC belay_internal belay_test_genericio
                      PRIVATE clamr_parts PkgConfig::BELAY_BLOSC)
target_compile_definitions(belay_test_fuzz PRIVATE BELAY_TEST_FOLDER="${PROJECT_SOURCE_DIR}/test")

belay_add_test(fuzz_test SOURCES fuzz_test.cpp LINKS belay_test_fuzz)

if(BELAY_FUZZ)
  add_executable(belay_fuzzer fuzzer.cpp)
  target_link_libraries(belay_fuzzer PRIVATE belay_test_fuzz)
  target_link_options(belay_fuzzer PRIVATE -fsanitize=fuzzer)
endif()
