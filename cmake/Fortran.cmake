# The module is built where there is a Fortran compiler, and an MPI with mpi_f08 for it.
include(CheckLanguage)
if(NOT DEFINED BELAY_FORTRAN AND PROJECT_IS_TOP_LEVEL)  # A parent that wants it has a compiler.
  check_language(Fortran)
endif()
if(BELAY_FORTRAN OR (NOT DEFINED BELAY_FORTRAN AND CMAKE_Fortran_COMPILER))
  enable_language(Fortran)
  find_package(MPI 3.1 QUIET COMPONENTS Fortran)
endif()
if(MPI_Fortran_FOUND AND MPI_Fortran_HAVE_F08_MODULE)
  option(BELAY_FORTRAN "Build the Fortran module" ON)
elseif(BELAY_FORTRAN)
  message(FATAL_ERROR "BELAY_FORTRAN needs an MPI with the module mpi_f08 for "
                      "${CMAKE_Fortran_COMPILER}")
else()
  option(BELAY_FORTRAN "Build the Fortran module" OFF)
endif()

if(BELAY_FORTRAN)
  belay_drop_mpi_lto(Fortran)
  set(belay_fortran_options "")
  if(CMAKE_Fortran_COMPILER_ID STREQUAL "GNU")
    set(belay_fortran_options -std=f2008 -Wall $<$<BOOL:${BELAY_WERROR}>:-Werror>)
  endif()
  # The modules use what mpi_f08 needs too: the extensions of 2012 for working with C.
  string(REPLACE f2008 f2018 belay_fortran_library_options "${belay_fortran_options}")
endif()
