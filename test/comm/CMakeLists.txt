belay_add_test(comm_test SOURCES comm_test.cpp RANKS 3)
