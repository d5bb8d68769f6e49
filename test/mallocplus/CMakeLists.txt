belay_add_test(registry_test SERIAL SOURCES registry_test.cpp)
