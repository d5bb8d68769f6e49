# Run by CPack on the staged files. Debian's tools look for the licence under another name.
if(CPACK_GENERATOR STREQUAL "DEB")
  set(docs "${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/${CPACK_BELAY_DOC_FOLDER}")
  file(RENAME "${docs}/LICENSE" "${docs}/copyright")
endif()
