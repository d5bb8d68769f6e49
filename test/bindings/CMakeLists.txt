belay_add_test(bindings_test SOURCES c_test.cpp RANKS 2 LINKS belay::belay)

belay_add_test(bindings_programs_test SERIAL SOURCES examples_test.cpp
               LINKS belay_test_launch belay_test_support belay::belay)
add_dependencies(bindings_programs_test belay_example_c)
target_compile_definitions(bindings_programs_test PRIVATE
  BELAY_EXAMPLE_C="$<TARGET_FILE:belay_example_c>")
