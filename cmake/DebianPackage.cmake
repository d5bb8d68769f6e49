set(CPACK_GENERATOR DEB)
set(CPACK_SOURCE_GENERATOR "")
set(CPACK_PACKAGE_VENDOR "The belay authors")
# Debian requires an address. This one is reserved for reaching nobody; see docs/install.md.
set(CPACK_PACKAGE_CONTACT "The belay authors <nobody@belay.invalid>")
set(CPACK_PACKAGE_DESCRIPTION
"belay checks every step of a simulation, keeps snapshots in memory, and rolls
back when a step goes bad. It also saves to node-local storage, and to shared
files that restart on any number of ranks.

This package has the libraries, their headers, the programs and the manual.")
set(CPACK_RESOURCE_FILE_LICENSE ${PROJECT_SOURCE_DIR}/LICENSE)
set(CPACK_STRIP_FILES ON)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_VERBATIM_VARIABLES ON)

set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS_POLICY ">=")
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${CMAKE_CURRENT_LIST_DIR}/debian/triggers)

set(CPACK_BELAY_MPI_FILES ${MPI_C_HEADER_DIR}/mpi.h ${MPIEXEC_EXECUTABLE})
set(CPACK_BELAY_DOC_FOLDER ${doc_folder})
set(CPACK_BELAY_ARCHITECTURE ${CMAKE_LIBRARY_ARCHITECTURE})
set(CPACK_PROJECT_CONFIG_FILE ${CMAKE_CURRENT_LIST_DIR}/debian/MpiPackages.cmake)
set(CPACK_PRE_BUILD_SCRIPTS ${CMAKE_CURRENT_LIST_DIR}/debian/Layout.cmake)
include(CPack)
