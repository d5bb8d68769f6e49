# What the library itself links. Programs and tests find their own.

# Where Debian has both MPIs, the plain names may be Open MPI's. Take MPICH unless told otherwise.
if(PROJECT_IS_TOP_LEVEL AND NOT DEFINED MPI_EXECUTABLE_SUFFIX AND NOT DEFINED MPI_CXX_COMPILER
   AND NOT DEFINED MPI_HOME AND NOT DEFINED ENV{MPI_HOME})
  find_program(BELAY_DEFAULT_MPICXX mpicxx)
  if(BELAY_DEFAULT_MPICXX MATCHES "^(/usr)?/bin/" AND EXISTS /usr/bin/mpicxx.mpich)
    set(MPI_EXECUTABLE_SUFFIX .mpich CACHE STRING "Suffix of the MPI programs")
  endif()
endif()

# A parent project shares the MPI targets and their cache entries, so they stay as it has them.
if(PROJECT_IS_TOP_LEVEL)
  set(MPI_CXX_SKIP_MPICXX ON)
else()
  add_compile_definitions(MPICH_SKIP_MPICXX OMPI_SKIP_MPICXX)
endif()
find_package(MPI 3.1 REQUIRED COMPONENTS C CXX)

# Debian's wrappers report the link-time optimisation with which MPICH itself was built.
function(belay_drop_mpi_lto language)
  get_target_property(options MPI::MPI_${language} INTERFACE_COMPILE_OPTIONS)
  if(options AND PROJECT_IS_TOP_LEVEL)
    list(FILTER options EXCLUDE REGEX "lto")
    set_target_properties(MPI::MPI_${language} PROPERTIES INTERFACE_COMPILE_OPTIONS "${options}")
  endif()
endfunction()
belay_drop_mpi_lto(C)
belay_drop_mpi_lto(CXX)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(OpenSSL REQUIRED COMPONENTS Crypto)
find_package(PkgConfig REQUIRED)
# The results are cached under these prefixes, where a parent project would meet them.
pkg_check_modules(BELAY_XXHASH REQUIRED IMPORTED_TARGET libxxhash>=0.8)
pkg_check_modules(BELAY_BLOSC REQUIRED IMPORTED_TARGET blosc)
pkg_check_modules(BELAY_ISAL REQUIRED IMPORTED_TARGET libisal)
pkg_check_modules(BELAY_INIH REQUIRED IMPORTED_TARGET inih)

if(MPI_C_LIBRARIES MATCHES "/libmpich\\.so" AND NOT DEFINED HDF5_ROOT AND NOT DEFINED ENV{HDF5_ROOT})
  find_program(HDF5_C_COMPILER_EXECUTABLE h5pcc.mpich)
endif()
set(HDF5_PREFER_PARALLEL ON)
find_package(HDF5 1.10 REQUIRED COMPONENTS C)
# HDF5_IS_PARALLEL is false for any HDF5 2, whose package has renamed what CMake's module reads.
include(CheckSymbolExists)
include(CMakePushCheckState)
cmake_push_check_state(RESET)
set(CMAKE_REQUIRED_LIBRARIES HDF5::HDF5 MPI::MPI_C)
set(CMAKE_REQUIRED_QUIET ON)
check_symbol_exists(H5Pset_fapl_mpio hdf5.h belay_hdf5_has_mpio)
cmake_pop_check_state()
set(hdf5_has_mpio ${belay_hdf5_has_mpio})
unset(belay_hdf5_has_mpio CACHE)
if(NOT hdf5_has_mpio)
  message(FATAL_ERROR "belay needs parallel HDF5 (Debian: libhdf5-mpich-dev), "
                      "but ${HDF5_INCLUDE_DIRS} is serial")
endif()

# Debian's HDF5 is found through a link to the system's folder. The link's own folder would get into
# the RPATH, where nothing needs it.
if(PROJECT_IS_TOP_LEVEL AND IS_SYMLINK "${HDF5_C_LIBRARY_hdf5}")
  file(READ_SYMLINK ${HDF5_C_LIBRARY_hdf5} hdf5_library)
  cmake_path(GET HDF5_C_LIBRARY_hdf5 PARENT_PATH hdf5_folder)
  cmake_path(ABSOLUTE_PATH hdf5_library BASE_DIRECTORY ${hdf5_folder} NORMALIZE)
  cmake_path(GET hdf5_library PARENT_PATH hdf5_folder)
  if(hdf5_folder IN_LIST CMAKE_C_IMPLICIT_LINK_DIRECTORIES AND EXISTS ${hdf5_library})
    get_target_property(hdf5_links HDF5::HDF5 INTERFACE_LINK_LIBRARIES)
    string(REPLACE ${HDF5_C_LIBRARY_hdf5} ${hdf5_library} hdf5_links "${hdf5_links}")
    set_target_properties(HDF5::HDF5 PROPERTIES INTERFACE_LINK_LIBRARIES "${hdf5_links}")
  endif()
endif()
