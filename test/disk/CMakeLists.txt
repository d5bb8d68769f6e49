# What tests of other layers can use too: disk/memory_view.hpp, disk/faulty_file_system.hpp.
add_library(belay_test_disk STATIC faulty_file_system.cpp sample.cpp)
target_link_libraries(belay_test_disk PUBLIC belay_internal belay_test_support)

belay_add_test(disk_round_trip_test SOURCES round_trip_test.cpp RANKS 1 7 LINKS belay_test_disk)
# Makes MPICH see three nodes.
set_property(TEST disk_round_trip_test.7 APPEND PROPERTY ENVIRONMENT MPIR_CVAR_NUM_CLIQUES=3)
