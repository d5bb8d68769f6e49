# Fortran 2008 has no procedure for arrays of any type and rank, so one is written for each.
set(types int8 int32 int64 float32 float64 complex64 complex128)
set(declarations "integer(c_int8_t)" "integer(c_int32_t)" "integer(c_int64_t)" "real(c_float)"
                 "real(c_double)" "complex(c_float_complex)" "complex(c_double_complex)")
set(highest_rank 15)
set(highest_box_rank 6)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             array_procedures.f90.in box_procedures.f90.in scalar_procedures.f90.in)
file(READ array_procedures.f90.in for_arrays)
file(READ box_procedures.f90.in for_boxes)
file(READ scalar_procedures.f90.in for_scalars)
set(procedures "")
set(generics "")
foreach(type declared IN ZIP_LISTS types declarations)
  string(CONFIGURE "${for_scalars}" text @ONLY)
  string(APPEND procedures "${text}")
  string(APPEND generics "interface belay_bind\n module procedure bind_${type}_0\nend interface\n")
  set(colons ":")
  set(first "low(1)")
  set(bounds "low(1):high(1)")
  foreach(rank RANGE 1 ${highest_rank})
    if(rank GREATER 1)
      string(APPEND colons ",:")
      string(APPEND first ", &\n low(${rank})")
      string(APPEND bounds ", &\n low(${rank}):high(${rank})")
    endif()
    set(suffix ${type}_${rank})
    string(CONFIGURE "${for_arrays}" text @ONLY)
    string(APPEND procedures "${text}")
    string(APPEND generics
      "interface belay_bind\n module procedure bind_${suffix}\nend interface\n"
      "interface belay_get\n module procedure point_${suffix}, fetch_${suffix}\nend interface\n")
    if(rank LESS_EQUAL highest_box_rank)
      string(CONFIGURE "${for_boxes}" text @ONLY)
      string(APPEND procedures "${text}")
      string(APPEND generics
        "interface belay_box_of\n module procedure box_${suffix}\nend interface\n"
        "interface belay_bind_field\n module procedure bind_field_${suffix}\nend interface\n")
    endif()
  endforeach()
endforeach()
file(CONFIGURE OUTPUT array_procedures.inc CONTENT "${procedures}" @ONLY)
file(CONFIGURE OUTPUT array_generics.inc CONTENT "${generics}" @ONLY)

add_library(belay_fortran SHARED belay_c_calls.f90 belay.f90)
belay_publish(belay_fortran AS fortran)
set(modules ${PROJECT_BINARY_DIR}/fortran_modules)
set_target_properties(belay_fortran PROPERTIES Fortran_MODULE_DIRECTORY ${modules})
target_include_directories(belay_fortran PUBLIC $<BUILD_INTERFACE:${modules}>
                                         PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(belay_fortran PUBLIC MPI::MPI_Fortran PRIVATE belay::belay)
# The procedures only pass addresses on, and optimising so many would take long.
target_compile_options(belay_fortran PRIVATE -O0 ${belay_fortran_options})
