belay_add_test(field_test RANKS 1 4 LINKS belay_internal HDF5::HDF5
               SOURCES bad_input_test.cpp declared_sum_test.cpp fault_test.cpp in_place_test.cpp
                       recut_test.cpp stored_test.cpp ../support/collective_counter.cpp)
target_compile_definitions(field_test PRIVATE BELAY_GOLDEN_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}/golden")

# It measures the peak of its whole process.
if(NOT BELAY_SANITIZE)
  belay_add_test(full_node_test SOURCES full_node_test.cpp LINKS belay::belay)
endif()
