# Directory options: they reach all of belay's targets and none of a parent project's.
set(belay_warnings -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Wno-sign-conversion
                   -Wnon-virtual-dtor)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU" AND CMAKE_CXX_COMPILER_VERSION VERSION_LESS 13)
  # g++ 12 raises this falsely inside std::string at -O3.
  list(APPEND belay_warnings -Wno-restrict)
endif()
if(BELAY_WERROR)
  list(APPEND belay_warnings -Werror)
endif()
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${belay_warnings}>")

if(BELAY_SANITIZE)
  set(belay_sanitize -fsanitize=${BELAY_SANITIZE} -fno-sanitize-recover=all -fno-omit-frame-pointer)
  add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:${belay_sanitize}>")
  add_link_options(-fsanitize=${BELAY_SANITIZE})
endif()
