include(CheckLinkerFlag)
# A version script may name symbols that another standard library spells differently.
check_linker_flag(CXX LINKER:--undefined-version belay_linker_has_undefined_version)

# belay_publish(TARGET AS <name> [EXPORTS <version script>])
#
# Makes a shared library known as belay::<name>, both here and in the installed package. Raise
# SOVERSION with the first change of a public layout after a release. All libraries share it, or an
# old program could load a new binding beside the old libbelay.
function(belay_publish target)
  cmake_parse_arguments(ARG "" "AS;EXPORTS" "" ${ARGN})
  add_library(belay::${ARG_AS} ALIAS ${target})
  set_target_properties(${target} PROPERTIES EXPORT_NAME ${ARG_AS} VERSION ${PROJECT_VERSION}
                        SOVERSION 2)
  if(NOT PROJECT_IS_TOP_LEVEL AND NOT BELAY_INSTALL AND NOT target STREQUAL "belay")
    set_target_properties(${target} PROPERTIES EXCLUDE_FROM_ALL ON)  # Built if the parent links it.
  endif()
  if(ARG_EXPORTS)
    set(script ${CMAKE_CURRENT_SOURCE_DIR}/${ARG_EXPORTS})
    set_property(TARGET ${target} APPEND PROPERTY LINK_DEPENDS ${script})
    target_link_options(${target} PRIVATE "LINKER:--version-script=${script}")
    if(belay_linker_has_undefined_version)
      target_link_options(${target} PRIVATE LINKER:--undefined-version)
    endif()
  endif()
endfunction()
