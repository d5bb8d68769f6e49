# It uses no layer, so only the public headers are within its reach.
belay_add_layer(bindings
  SOURCES
    c/array_details.cpp
    c/checkpoint_calls.cpp
    c/errors.cpp
    c/field_calls.cpp
    c/listing.cpp
    c/option_calls.cpp
    c/registry_calls.cpp
    c/service_calls.cpp
    c/statistics_calls.cpp
    fortran/module_calls.cpp
    fortran/module_fields.cpp
    fortran/module_reading.cpp
    fortran/reshaping.cpp
    fortran/section.cpp
    fortran/shaped_registry.cpp)

if(BELAY_FORTRAN)
  add_subdirectory(fortran)
endif()
add_subdirectory(fti)
