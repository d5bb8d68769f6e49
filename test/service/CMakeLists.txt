belay_add_test(verdict_test SOURCES verdict_test.cpp RANKS 1 3)
