belay_add_test(registry_test SERIAL SOURCES registry_test.cpp)
belay_add_test(clamr_idioms_test SOURCES clamr_idioms_test.cpp RANKS 2 LINKS belay::belay)
