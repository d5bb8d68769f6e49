add_library(belay_headers INTERFACE)
target_include_directories(belay_headers INTERFACE ${PROJECT_SOURCE_DIR}/include)
target_link_libraries(belay_headers INTERFACE MPI::MPI_CXX)

# belay_add_layer(NAME SOURCES ... USES <layers> LINKS <private libraries>)
#
# A layer's headers are reachable only through a link in an include folder of its own, so including
# a layer that USES does not lead to fails to compile.
function(belay_add_layer name)
  cmake_parse_arguments(ARG "" "" "SOURCES;USES;LINKS" ${ARGN})
  set(include_root ${PROJECT_BINARY_DIR}/layers/${name})
  file(MAKE_DIRECTORY ${include_root})
  file(CREATE_LINK ${CMAKE_CURRENT_SOURCE_DIR} ${include_root}/${name} SYMBOLIC)
  list(TRANSFORM ARG_USES PREPEND belay_)

  add_library(belay_${name} OBJECT ${ARG_SOURCES})
  set_target_properties(belay_${name} PROPERTIES POSITION_INDEPENDENT_CODE ON
                        CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden
                        VISIBILITY_INLINES_HIDDEN ON)
  # A parent project's -ffast-math would optimise the checks for NaN and the exact sums away.
  target_compile_options(belay_${name} PRIVATE
                         "$<$<COMPILE_LANGUAGE:CXX>:-fno-fast-math;-ffp-contract=off>")
  target_include_directories(belay_${name} PUBLIC ${include_root})
  target_link_libraries(belay_${name} PUBLIC belay_headers fmt::fmt Threads::Threads ${ARG_USES}
                                      PRIVATE ${ARG_LINKS})
  set_property(GLOBAL APPEND PROPERTY belay_layers belay_${name})
endfunction()

add_subdirectory(base)
add_subdirectory(comm)
add_subdirectory(encode)
add_subdirectory(boxes)
add_subdirectory(io)
add_subdirectory(device)
add_subdirectory(mallocplus)
add_subdirectory(memory)
add_subdirectory(disk)
add_subdirectory(node)
add_subdirectory(restore)
add_subdirectory(levels)
add_subdirectory(service)
add_subdirectory(bindings)

get_property(layers GLOBAL PROPERTY belay_layers)

add_library(belay SHARED)
belay_publish(belay AS belay EXPORTS exports.map)
target_link_libraries(belay PUBLIC $<BUILD_INTERFACE:belay_headers> PRIVATE ${layers})
target_compile_features(belay PUBLIC cxx_std_20)

# The same objects with nothing hidden, for tests of the insides.
add_library(belay_internal STATIC EXCLUDE_FROM_ALL)
target_link_libraries(belay_internal PUBLIC ${layers})
