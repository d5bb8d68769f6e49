# Directory options: they reach all of belay's targets and none of a parent project's.
set(belay_warnings -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
                   -Wnon-virtual-dtor)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # g++ 12 raises this falsely inside std::string at -O3.
  list(APPEND belay_warnings -Wno-restrict)
endif()
if(CMAKE_CXX_COMPILER_ID STREQUAL "Clang")
  # clang 19 raises this inside the std::stable_sort of libstdc++ 12.
  list(APPEND belay_warnings -Wno-deprecated-declarations)
endif()
if(BELAY_WERROR)
  list(APPEND belay_warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${belay_warnings}>")

if(BELAY_SANITIZE)
  set(belay_sanitize -fsanitize=${BELAY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${belay_sanitize}>")
  add_link_options(-fsanitize=${BELAY_SANITIZE})
  # clang links its runtime into the program, and a C program would get only the part for C.
  add_link_options($<$<LINK_LANG_AND_ID:C,Clang>:--driver-mode=g++>)
endif()
if(BELAY_FUZZ)
  if(NOT CMAKE_CXX_COMPILER_ID STREQUAL "Clang" OR NOT BELAY_SANITIZE MATCHES address)
    message(FATAL_ERROR "BELAY_FUZZ needs clang, and BELAY_SANITIZE with address")
  endif()
  add_compile_options($<$<COMPILE_LANGUAGE:CXX>:-fsanitize=fuzzer-no-link>)
endif()
