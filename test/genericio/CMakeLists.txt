add_library(belay_test_genericio STATIC gio_sample.cpp)
target_link_libraries(belay_test_genericio PUBLIC belay_test_support PRIVATE PkgConfig::BELAY_BLOSC)

belay_add_test(genericio_test SOURCES reading_test.cpp writing_test.cpp RANKS 1 3
               LINKS belay_test_genericio belay_internal)
