# belay_test_exports(LIBRARY ALLOWED <regular expression> [DECLARED_IN <C header>])
function(belay_test_exports library)
  cmake_parse_arguments(ARG "" "ALLOWED;DECLARED_IN" "" ${ARGN})
  add_test(NAME exports_test.${library}
           COMMAND ${CMAKE_COMMAND} -DNM=${CMAKE_NM} -DLIBRARY=$<TARGET_FILE:${library}>
                   "-DALLOWED=${ARG_ALLOWED}" "-DHEADER=${ARG_DECLARED_IN}"
                   -P ${CMAKE_CURRENT_SOURCE_DIR}/exports_test.cmake)
  set_tests_properties(exports_test.${library} PROPERTIES TIMEOUT 60 LABELS quick)
endfunction()

set(error_type "(typeinfo|typeinfo name|vtable) for belay::Error$")
belay_test_exports(belay ALLOWED "^(belay_|belay::|${error_type})"
                   DECLARED_IN ${PROJECT_SOURCE_DIR}/include/belay/belay.h)
belay_test_exports(belay_fti ALLOWED "^(FTI_|${error_type})"
                   DECLARED_IN ${PROJECT_SOURCE_DIR}/include/fti/fti.h)
if(BELAY_FORTRAN AND CMAKE_Fortran_COMPILER_ID STREQUAL "GNU")
  belay_test_exports(belay_fortran ALLOWED "^__belay_(MOD_|c_calls_MOD___)")
endif()
