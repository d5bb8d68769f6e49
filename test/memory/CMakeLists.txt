belay_add_test(snapshot_test SOURCES patch_test.cpp snapshot_test.cpp RANKS 1 4 LINKS belay::belay)
belay_add_test(model_test SOURCES model_test.cpp LINKS belay::belay rapidcheck)
belay_add_test(steady_state_test SOURCES steady_state_test.cpp ../support/collective_counter.cpp RANKS 2 LINKS belay::belay)
belay_add_test(large_snapshot_test SLOW SOURCES large_snapshot_test.cpp RANKS 2 LINKS belay::belay)
