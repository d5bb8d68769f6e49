add_subdirectory(clamr_mini)
add_subdirectory(belay)
