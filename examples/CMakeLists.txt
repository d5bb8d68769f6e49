add_executable(belay_tutorial_1 tutorial_1_rollback.cpp)
target_link_libraries(belay_tutorial_1 PRIVATE belay::belay)
add_executable(belay_tutorial_2 tutorial_2_restart.cpp)
target_link_libraries(belay_tutorial_2 PRIVATE belay::belay)
