# Checks that adding belay gives a parent project the libraries and nothing else.

# Sets `result` to the settings that shape the parent's build, as NAME=value.
function(list_settings result)
  get_cmake_property(cached CACHE_VARIABLES)
  get_cmake_property(variables VARIABLES)
  list(FILTER variables INCLUDE REGEX "^(CMAKE|CPACK|BUILD)_")
  list(FILTER variables EXCLUDE REGEX "^CMAKE_(CURRENT_|MATCH_|PARENT_LIST_FILE)")
  set(settings "")
  foreach(name IN LISTS cached variables)
    string(REGEX REPLACE "[][;]" "," value "${${name}}")
    list(APPEND settings "${name}=${value}")
  endforeach()
  foreach(name COMPILE_DEFINITIONS COMPILE_OPTIONS INCLUDE_DIRECTORIES LINK_OPTIONS)
    get_directory_property(value ${name})
    list(APPEND settings "${name}=${value}")
  endforeach()
  set(${result} ${settings} PARENT_SCOPE)
endfunction()

macro(note_settings)
  list_settings(settings_before)
endmacro()

function(expect_only_libraries folder)
  get_directory_property(targets DIRECTORY ${folder} BUILDSYSTEM_TARGETS)
  foreach(target IN LISTS targets)
    get_target_property(type ${target} TYPE)
    get_target_property(options ${target} INTERFACE_COMPILE_OPTIONS)
    if(NOT type MATCHES "_LIBRARY$" OR NOT target MATCHES "^belay" OR options)
      message(SEND_ERROR "belay has added the ${type} ${target}, with the options ${options}")
    endif()
  endforeach()
  get_directory_property(folders DIRECTORY ${folder} SUBDIRECTORIES)
  foreach(below IN LISTS folders)
    expect_only_libraries(${below})
  endforeach()
endfunction()

function(expect_untouched belay_folder)
  if(BELAY_INSTALL)  # It has asked for more.
    return()
  endif()
  expect_only_libraries(${belay_folder})

  list_settings(changed)
  list(REMOVE_ITEM changed ${settings_before})
  list(FILTER changed EXCLUDE REGEX "^(BELAY|belay|FETCHCONTENT)_|^[^=]*_BELAY_")
  # What CMake's own modules note when they find a dependency.
  list(FILTER changed EXCLUDE REGEX "^(FIND_PACKAGE_MESSAGE_DETAILS|HDF5|MPI|MPIEXEC|OPENSSL|_OPENSSL|\
PKG_CONFIG|pkgcfg_lib|__pkg_config|fmt|CMAKE_HAVE|THREADS)_|^prefix_result=")
  if(changed OR MPI_CXX_COMPILE_DEFINITIONS MATCHES "SKIP_MPICXX")
    message(SEND_ERROR "belay has changed its parent's settings: ${changed} "
                       "${MPI_CXX_COMPILE_DEFINITIONS}")
  endif()
endfunction()
