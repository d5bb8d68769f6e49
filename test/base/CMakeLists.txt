belay_add_test(base_test SOURCES configure_test.cpp exact_sum_test.cpp types_test.cpp RANKS 1 3)
