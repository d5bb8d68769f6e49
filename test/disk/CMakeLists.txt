# Tests of other layers can link this for disk/memory_view.hpp and disk/faulty_file_system.hpp.
add_library(belay_test_disk STATIC faulty_file_system.cpp sample.cpp)
target_link_libraries(belay_test_disk PUBLIC belay_internal belay_test_support)

belay_add_test(disk_round_trip_test SOURCES round_trip_test.cpp RANKS 1 7 LINKS belay_test_disk)
# Makes MPI see three nodes.
set_property(TEST disk_round_trip_test.7 APPEND PROPERTY ENVIRONMENT MPIR_CVAR_NUM_CLIQUES=3)

belay_add_test(disk_file_test SOURCES bad_input_test.cpp golden_test.cpp
               LINKS belay_test_disk HDF5::HDF5)
target_compile_definitions(disk_file_test PRIVATE
                           BELAY_GOLDEN_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/golden")

belay_add_test(disk_store_test SOURCES store_test.cpp sweep_test.cpp RANKS 2 3 LINKS belay_test_disk)
set_property(TEST disk_store_test.2 APPEND PROPERTY ENVIRONMENT BELAY_TEST_THREADS=funneled)

belay_add_test(disk_ending_test SERIAL SOURCES ending_test.cpp
               LINKS belay_test_disk belay_test_launch)
belay_add_test(disk_large_test SLOW SOURCES large_test.cpp RANKS 4 TIMEOUT 900 LINKS belay_test_disk)
belay_add_test(disk_differential_test SOURCES differential_test.cpp RANKS 3 LINKS belay_test_disk)
