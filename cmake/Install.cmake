# Installed files find each other by relative paths, so the prefix can be moved.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
include(${CMAKE_CURRENT_LIST_DIR}/package/belayMpi.cmake)

set(templates ${CMAKE_CURRENT_LIST_DIR}/package)
set(generated ${PROJECT_BINARY_DIR}/package_files)
set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/belay)
# Not CMAKE_INSTALL_DOCDIR, which has the name of a parent project.
set(doc_folder ${CMAKE_INSTALL_DATAROOTDIR}/doc/belay)

add_custom_target(belay_installed)  # Builds just what is installed.

# belay_install(TARGET FOLDER [arguments of install(TARGETS)])
function(belay_install target folder)
  file(RELATIVE_PATH to_libraries ${folder} ${CMAKE_INSTALL_FULL_LIBDIR})
  string(REGEX REPLACE "/$" "" rpath "$ORIGIN/${to_libraries}")
  set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH ${rpath})
  # On a cluster, MPI and HDF5 are seldom where the loader looks.
  if(NOT DEFINED CMAKE_INSTALL_RPATH_USE_LINK_PATH)
    set_property(TARGET ${target} PROPERTY INSTALL_RPATH_USE_LINK_PATH ON)
  endif()
  install(TARGETS ${target} ${ARGN})
  add_dependencies(belay_installed ${target})
endfunction()

belay_install(belay ${CMAKE_INSTALL_FULL_LIBDIR} EXPORT belayTargets COMPONENT library
              INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/belay TYPE INCLUDE)
install(TARGETS belay_amrex EXPORT belayTargets)

# A real FTI has its fti.h in the include folder itself.
belay_install(belay_fti ${CMAKE_INSTALL_FULL_LIBDIR} EXPORT belayTargets
              INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/belay/fti ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/fti DESTINATION ${CMAKE_INSTALL_INCLUDEDIR}/belay)
install(EXPORT belayTargets NAMESPACE belay:: DESTINATION ${package_folder})

if(BELAY_FORTRAN)
  set(module_folder ${CMAKE_INSTALL_LIBDIR}/belay/fortran)
  # A real FTI has a module of the same name, which users of belay's own must not get by accident.
  set(module_folders ${module_folder} ${module_folder}/fti)
  set(module_libraries belay_fortran belay_fti_fortran)
  foreach(library folder IN ZIP_LISTS module_libraries module_folders)
    belay_install(${library} ${CMAKE_INSTALL_FULL_LIBDIR} EXPORT belayFortranTargets
                  INCLUDES DESTINATION ${folder})
    get_target_property(modules ${library} Fortran_MODULE_DIRECTORY)
    install(DIRECTORY ${modules}/ DESTINATION ${folder})
  endforeach()
  install(EXPORT belayFortranTargets NAMESPACE belay:: DESTINATION ${package_folder})
endif()

# Where Debian's Python looks if the prefix is /usr.
set(BELAY_PYTHON_DIR lib/python3/dist-packages CACHE STRING "Where to install the Python package")
cmake_path(ABSOLUTE_PATH BELAY_PYTHON_DIR BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE full_python)
get_target_property(soversion belay SOVERSION)
file(RELATIVE_PATH to_library ${full_python}/belay ${CMAKE_INSTALL_FULL_LIBDIR}/libbelay.so.${soversion})
file(MAKE_DIRECTORY ${generated}/python/belay)
file(CREATE_LINK ${to_library} ${generated}/python/belay/libbelay.so SYMBOLIC)
install(DIRECTORY python/belay ${generated}/python/belay DESTINATION ${BELAY_PYTHON_DIR}
        PATTERN __pycache__ EXCLUDE)

if(BELAY_BUILD_APPS)
  belay_install(belay_tool ${CMAKE_INSTALL_FULL_BINDIR})
  belay_install(clamr_mini ${CMAKE_INSTALL_FULL_BINDIR})
endif()

install(FILES CONTRIBUTING.md LICENSE README.md DESTINATION ${doc_folder})
install(DIRECTORY docs examples DESTINATION ${doc_folder} PATTERN CMakeLists.txt EXCLUDE)

# The manual links to the headers as ../include/belay.
cmake_path(ABSOLUTE_PATH doc_folder BASE_DIRECTORY ${CMAKE_INSTALL_PREFIX} OUTPUT_VARIABLE full_docs)
file(RELATIVE_PATH to_headers ${full_docs}/include ${CMAKE_INSTALL_FULL_INCLUDEDIR}/belay)
file(MAKE_DIRECTORY ${generated}/include)
file(CREATE_LINK ${to_headers} ${generated}/include/belay SYMBOLIC)
install(DIRECTORY ${generated}/include DESTINATION ${doc_folder})

belay_identify_mpi(C belay_MPI)
configure_file(${templates}/belayConfig.cmake.in ${generated}/belayConfig.cmake @ONLY)
write_basic_package_version_file(${generated}/belayConfigVersion.cmake
                                 COMPATIBILITY AnyNewerVersion)
install(FILES ${generated}/belayConfig.cmake ${generated}/belayConfigVersion.cmake
              ${templates}/belayMpi.cmake ${templates}/mpi_name.h
        DESTINATION ${package_folder})

# The name of an MPI's own pkg-config file differs from site to site, so its flags are spelled out.
file(RELATIVE_PATH pc_to_includes ${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig
     ${CMAKE_INSTALL_FULL_INCLUDEDIR})
list(TRANSFORM MPI_CXX_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE pc_mpi_cflags)
list(JOIN pc_mpi_cflags " " pc_mpi_cflags)
list(JOIN MPI_CXX_LIBRARIES " " pc_mpi_libs)
foreach(name belay belay-fti)
  configure_file(${templates}/${name}.pc.in ${generated}/${name}.pc @ONLY)
  install(FILES ${generated}/${name}.pc DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
endforeach()
