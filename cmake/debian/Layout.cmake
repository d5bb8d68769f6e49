# Run by CPack on the staged files, to put them where Debian's tools look.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()

set(prefix "${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}")
set(docs "${prefix}/${CPACK_BELAY_DOC_FOLDER}")
file(RENAME "${docs}/LICENSE" "${docs}/copyright")
file(READ "${docs}/README.md" text)
string(REPLACE "](LICENSE)" "](copyright)" text "${text}")
file(WRITE "${docs}/README.md" "${text}")

string(TIMESTAMP now "%a, %d %b %Y %H:%M:%S +0000" UTC)
file(WRITE "${docs}/changelog" "belay (${CPACK_PACKAGE_VERSION}) unstable; urgency=medium

  * Build of belay ${CPACK_PACKAGE_VERSION}.

 -- ${CPACK_PACKAGE_CONTACT}  ${now}
")
file(CHMOD "${docs}/changelog" PERMISSIONS OWNER_READ OWNER_WRITE GROUP_READ WORLD_READ)
execute_process(COMMAND gzip -9n "${docs}/changelog" COMMAND_ERROR_IS_FATAL ANY)

# They have the flags of this architecture's MPI. One folder deeper, their paths need one more "..".
if(CPACK_BELAY_ARCHITECTURE AND IS_DIRECTORY "${prefix}/lib/pkgconfig")
  set(folder "${prefix}/lib/${CPACK_BELAY_ARCHITECTURE}")
  file(COPY "${prefix}/lib/pkgconfig" DESTINATION "${folder}")
  file(REMOVE_RECURSE "${prefix}/lib/pkgconfig")
  file(CHMOD "${folder}" PERMISSIONS ${CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS})
  file(GLOB files "${folder}/pkgconfig/*.pc")
  foreach(file IN LISTS files)
    file(READ "${file}" text)
    string(REPLACE [[${pcfiledir}/]] [[${pcfiledir}/../]] text "${text}")
    file(WRITE "${file}" "${text}")
  endforeach()
endif()
