# Lists the dynamic symbols of LIBRARY. Each must match ALLOWED and name nothing internal, and every
# function that HEADER declares must be among them.
cmake_minimum_required(VERSION 3.22)

set(needed_by_public_templates "^belay::detail::place_interior\\(")

execute_process(COMMAND ${NM} --dynamic --defined-only --demangle ${LIBRARY}
                OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
string(REGEX MATCHALL "[^\n]+" symbols "${listing}")
list(TRANSFORM symbols REPLACE "^[0-9a-f]+ . (.*)" "\\1")
if(NOT symbols)
  message(FATAL_ERROR "${LIBRARY} exports nothing")
endif()

foreach(symbol IN LISTS symbols)
  if(NOT symbol MATCHES "${ALLOWED}" OR (symbol MATCHES "detail::|fmt::"
                                         AND NOT symbol MATCHES "${needed_by_public_templates}"))
    message(SEND_ERROR "exported, but not public: ${symbol}")
  endif()
endforeach()

if(HEADER)
  file(READ ${HEADER} header)
  string(REGEX MATCHALL "\n[a-zA-Z][a-zA-Z0-9_ *]*[ *](belay|FTI)_[a-zA-Z0-9_]+\\(" calls "${header}")
  list(FILTER calls EXCLUDE REGEX "^\n(static|typedef) ")
  list(TRANSFORM calls REPLACE "^.*[ *]([a-zA-Z0-9_]+)\\($" "\\1")
  list(LENGTH calls count)
  if(count LESS 20)
    message(FATAL_ERROR "found only ${count} functions in ${HEADER}")
  endif()
  list(REMOVE_ITEM calls ${symbols})
  if(calls)
    message(SEND_ERROR "declared, but not exported: ${calls}")
  endif()
endif()
