include(${PROJECT_SOURCE_DIR}/cmake/FortranFromC.cmake)
belay_read_headers(headers ${PROJECT_SOURCE_DIR}/include/belay/belay.h
                   ${PROJECT_SOURCE_DIR}/include/belay/inspect.h
                   ${CMAKE_CURRENT_SOURCE_DIR}/module_calls.h)
belay_fortran_constants(constants "${headers}")
belay_fortran_structs(structs "${headers}" belay)
set(struct_for_belay_array_box "type(belay_box), intent(in) :: @")
belay_find_functions("${headers}" belay)
belay_fortran_interfaces(interfaces)
configure_file(belay_c_calls.f90.in belay_c_calls.f90 @ONLY)
belay_fortran_subroutines(procedures constants belay "integer, intent(out), optional :: stat"
  "call report(@, stat)" swap remove set_option rebase track_time restart add_to_snapshot wait close
  suspend clear_stop rollback_group drop_group want_rows statistic)

# A pointer or an allocatable has one type and rank, so a procedure is written for each.
set(numbers int8 int32 int64 float32 float64 complex64 complex128)
set(types ${numbers} int32 int8)
set(labels ${numbers} logical bool)
set(declarations "integer(c_int8_t)" "integer(c_int32_t)" "integer(c_int64_t)" "real(c_float)"
                 "real(c_double)" "complex(c_float_complex)" "complex(c_double_complex)"
                 "logical" "logical(c_bool)")
set(highest_rank 15)
set(highest_box_rank 6)

set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS
             array_procedures.f90.in box_procedures.f90.in scalar_procedures.f90.in)
file(READ array_procedures.f90.in for_arrays)
file(READ box_procedures.f90.in for_boxes)
file(READ scalar_procedures.f90.in for_scalars)
set(generics "${constants}")
foreach(type label declared IN ZIP_LISTS types labels declarations)
  string(CONFIGURE "${for_scalars}" text @ONLY)
  string(APPEND procedures "${text}")
  string(APPEND generics "interface belay_bind\n module procedure bind_${label}_0\nend interface\n"
                         "interface belay_read\n module procedure read_${label}\nend interface\n")
  set(colons ":")
  set(first "low(1)")
  set(bounds "low(1):high(1)")
  foreach(rank RANGE 1 ${highest_rank})
    if(rank GREATER 1)
      string(APPEND colons ",:")
      string(APPEND first ", &\n low(${rank})")
      string(APPEND bounds ", &\n low(${rank}):high(${rank})")
    endif()
    set(suffix ${label}_${rank})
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
file(CONFIGURE OUTPUT generated_procedures.inc CONTENT "${procedures}" @ONLY)
file(CONFIGURE OUTPUT generated_declarations.inc CONTENT "${generics}" @ONLY)

add_library(belay_fortran SHARED ${CMAKE_CURRENT_BINARY_DIR}/belay_c_calls.f90 belay.f90)
belay_publish(belay_fortran AS fortran)
set(modules ${PROJECT_BINARY_DIR}/fortran_modules)
set_target_properties(belay_fortran PROPERTIES Fortran_MODULE_DIRECTORY ${modules})
target_include_directories(belay_fortran PUBLIC $<BUILD_INTERFACE:${modules}>
                                         PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(belay_fortran PUBLIC MPI::MPI_Fortran PRIVATE belay::belay)
# The procedures only pass addresses on, and optimising so many would take long.
target_compile_options(belay_fortran PRIVATE -O0 ${belay_fortran_library_options})
