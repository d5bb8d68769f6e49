belay_add_test(snapshot_test SOURCES lending_test.cpp patch_test.cpp snapshot_test.cpp RANKS 1 4 LINKS belay::belay)
belay_add_test(float_env_test SOURCES float_env_test.cpp)
belay_add_test(model_test SOURCES model_test.cpp LINKS belay::belay rapidcheck)
belay_add_test(steady_state_test SOURCES steady_state_test.cpp ../support/collective_counter.cpp RANKS 2 LINKS belay::belay)
# It counts page faults, and ASan's spare stacks would add their own.
set_property(TEST steady_state_test.2 APPEND PROPERTY ENVIRONMENT
             ASAN_OPTIONS=detect_stack_use_after_return=0)
belay_add_test(large_snapshot_test SLOW SOURCES large_snapshot_test.cpp RANKS 2 LINKS belay::belay)
