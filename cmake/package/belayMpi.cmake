# Handles such as MPI_Comm differ between MPIs, so a program must use the one that belay was built
# with. belay's build and its installed package both read this file.

# Sets `result` to the name and version of the MPI behind MPI::MPI_<language>, for C or CXX.
function(belay_identify_mpi language result)
  set(folder ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/belay_mpi_${language})
  set(source ${folder}/mpi_name.c)
  if(language STREQUAL "CXX")
    string(APPEND source pp)
  endif()
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/mpi_name.h ${source} COPYONLY)
  try_compile(belay_mpi_compiles ${folder} ${source} LINK_LIBRARIES MPI::MPI_${language}
              COPY_FILE ${folder}/mpi_name OUTPUT_VARIABLE log)
  if(NOT belay_mpi_compiles)
    message(FATAL_ERROR "belay cannot compile a ${language} program with this MPI:\n${log}")
  endif()
  unset(belay_mpi_compiles CACHE)
  file(STRINGS ${folder}/mpi_name line REGEX "INFO:mpi\\[" LIMIT_COUNT 1)
  string(REGEX REPLACE ".*INFO:mpi\\[([^]]*)\\].*" "\\1" name "${line}")
  set(${result} "${name}" PARENT_SCOPE)
endfunction()

# Sets `result` to what is wrong with the MPI found for `languages`, or to nothing. The first of
# them is C or CXX. Another version of the expected MPI only gets a warning.
function(belay_compare_mpi expected languages result)
  set(${result} "" PARENT_SCOPE)
  string(REGEX REPLACE " [^ ]+$" "" expected_kind "${expected}")
  list(GET languages 0 first)
  foreach(language IN LISTS languages)
    if(language STREQUAL "Fortran")
      # It has no macros to ask, but its library rests on the one for C.
      set(others ${MPI_Fortran_LIBRARIES})
      list(REMOVE_ITEM others "" ${MPI_${first}_LIBRARIES})
      if(MPI_${first}_LIBRARIES AND others AND others STREQUAL MPI_Fortran_LIBRARIES)
        set(${result} "belay was built with ${expected}, but this project's MPI for Fortran is \
another (${MPI_Fortran_COMPILER})." PARENT_SCOPE)
      endif()
      continue()
    endif()
    belay_identify_mpi(${language} found)
    string(REGEX REPLACE " [^ ]+$" "" found_kind "${found}")
    set(difference "belay was built with ${expected}, but this project's MPI for ${language} is \
${found} (${MPI_${language}_COMPILER}).")
    if(NOT found_kind STREQUAL expected_kind)
      set(${result} "${difference}" PARENT_SCOPE)
      return()
    elseif(NOT found STREQUAL expected)
      message(WARNING "${difference} That works only if the two have one binary interface.")
    endif()
  endforeach()
endfunction()
