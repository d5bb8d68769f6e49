! The C functions that the module belay calls: those of belay.h and of module_*.cpp.
module belay_c_calls
  use, intrinsic :: iso_c_binding
  implicit none

  integer, parameter :: most_box_dimensions = 6

  ! ArrayBox of module_fields.cpp.
  type, bind(c) :: belay_box
    integer(c_int64_t), dimension(most_box_dimensions) :: origin = 0, extents = 0, strides = 1
    type(c_ptr) :: data = c_null_ptr
    real(c_double) :: weight = 1
    integer(c_int) :: type = 0, rank = 0, dimensions = 0, ghosts = 0
  end type

  ! belay_box and belay_terms of belay.h.
  type, bind(c) :: c_box
    integer(c_int64_t), dimension(most_box_dimensions) :: origin = 0, shape = 0
    type(c_ptr) :: data = c_null_ptr
    integer(c_int64_t), dimension(most_box_dimensions) :: ghosts = 0, strides = 0
    integer(c_int64_t) :: version = 0
    real(c_double) :: weight = 0
  end type

  type, bind(c) :: c_terms
    type(c_ptr) :: array, component, weights
    type(c_ptr) :: weight_table = c_null_ptr
    integer(c_size_t) :: table_size = 0
  end type

  interface
    integer(c_size_t) function c_length(text) bind(c, name='strlen')
      import
      type(c_ptr), value :: text
    end function

    type(c_ptr) function c_error_message() bind(c, name='belay_error_message')
      import
    end function

    type(c_ptr) function c_fault_reason(service) bind(c, name='belay_fault_reason')
      import
      type(c_ptr), value :: service
    end function

    integer(c_int) function c_registry_create(registry) &
        bind(c, name='belay_fortran_registry_create')
      import
      type(c_ptr), intent(out) :: registry
    end function

    subroutine c_registry_destroy(registry) bind(c, name='belay_fortran_registry_destroy')
      import
      type(c_ptr), value :: registry
    end subroutine

    integer(c_int) function c_allocate(registry, name, type, rank, extents, flags, details) &
        bind(c, name='belay_fortran_allocate')
      import
      type(c_ptr), value :: registry
      character(kind=c_char), intent(in) :: name(*), details(*)
      integer(c_int), value :: type, rank, flags
      integer(c_int64_t), intent(in) :: extents(*)
    end function

    integer(c_int) function c_bind(registry, name, type, rank, extents, address, has_options, &
        flags, details) bind(c, name='belay_fortran_bind')
      import
      type(c_ptr), value :: registry, address
      character(kind=c_char), intent(in) :: name(*), details(*)
      integer(c_int), value :: type, rank, has_options, flags
      integer(c_int64_t), intent(in) :: extents(*)
    end function

    integer(c_int) function c_bind_field(registry, name, dimensions, domain, box, flags, details) &
        bind(c, name='belay_fortran_bind_field')
      import
      type(c_ptr), value :: registry
      character(kind=c_char), intent(in) :: name(*), details(*)
      integer(c_int), value :: dimensions, flags
      integer(c_int64_t), intent(in) :: domain(*)
      type(belay_box), intent(in) :: box
    end function

    integer(c_int) function c_bind_boxes(registry, name, type, dimensions, domain, list, &
        allocate, context, flags, details) bind(c, name='belay_fortran_bind_boxes')
      import
      type(c_ptr), value :: registry, context
      character(kind=c_char), intent(in) :: name(*), details(*)
      integer(c_int), value :: type, dimensions, flags
      integer(c_int64_t), intent(in) :: domain(*)
      type(c_funptr), value :: list, allocate
    end function

    subroutine c_add_box(boxes, type, box) bind(c, name='belay_fortran_add_box')
      import
      type(c_ptr), value :: boxes
      integer(c_int), value :: type
      type(belay_box), intent(in) :: box
    end subroutine

    integer(c_int) function c_want_boxes(service, field, dimensions, boxes, count) &
        bind(c, name='belay_want_boxes')
      import
      type(c_ptr), value :: service
      character(kind=c_char), intent(in) :: field(*)
      integer(c_int), value :: dimensions
      type(c_box), intent(in) :: boxes(*)
      integer(c_size_t), value :: count
    end function

    integer(c_int) function c_conserve_sum(service, name, terms, count, relative, absolute) &
        bind(c, name='belay_conserve_sum')
      import
      type(c_ptr), value :: service
      character(kind=c_char), intent(in) :: name(*)
      type(c_terms), intent(in) :: terms(*)
      integer(c_size_t), value :: count
      real(c_double), value :: relative, absolute
    end function

    integer(c_int) function c_on_fault(service, event, context) bind(c, name='belay_on_fault')
      import
      type(c_ptr), value :: service, context
      type(c_funptr), value :: event
    end function

    integer(c_int) function c_before_capture(service, event, context) &
        bind(c, name='belay_before_capture')
      import
      type(c_ptr), value :: service, context
      type(c_funptr), value :: event
    end function

    integer(c_int) function c_fault_place(service, array, component, cell, value) &
        bind(c, name='belay_fault_place')
      import
      type(c_ptr), value :: service
      type(c_ptr), intent(out) :: array, component
      integer(c_int64_t), intent(inout) :: cell(*)
      real(c_double), intent(out) :: value
    end function

    integer(c_int) function c_bad_cells(service, name, count, first, last) &
        bind(c, name='belay_bad_cells')
      import
      type(c_ptr), value :: service
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int64_t), intent(out) :: count
      integer(c_int64_t), intent(inout) :: first(*), last(*)
    end function

    integer(c_int) function c_locate(registry, name, type, rank, for_writing, extents, &
        address, in_place) bind(c, name='belay_fortran_locate')
      import
      type(c_ptr), value :: registry
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: type, rank, for_writing
      integer(c_int64_t), intent(out) :: extents(*)
      type(c_ptr), intent(out) :: address
      integer(c_int), intent(out) :: in_place
    end function

    integer(c_int) function c_fetch(registry, name, address) bind(c, name='belay_fortran_fetch')
      import
      type(c_ptr), value :: registry, address
      character(kind=c_char), intent(in) :: name(*)
    end function

    integer(c_int) function c_resize(registry, name, rank, extents) &
        bind(c, name='belay_fortran_resize')
      import
      type(c_ptr), value :: registry
      character(kind=c_char), intent(in) :: name(*)
      integer(c_int), value :: rank
      integer(c_int64_t), intent(in) :: extents(*)
    end function

    integer(c_int) function c_swap(registry, first, second) bind(c, name='belay_fortran_swap')
      import
      type(c_ptr), value :: registry
      character(kind=c_char), intent(in) :: first(*), second(*)
    end function

    integer(c_int) function c_remove(registry, name) bind(c, name='belay_fortran_remove')
      import
      type(c_ptr), value :: registry
      character(kind=c_char), intent(in) :: name(*)
    end function

    integer(c_int) function c_set_stream(registry, stream) bind(c, name='belay_set_stream')
      import
      type(c_ptr), value :: registry, stream
    end function

    integer(c_int) function c_set_attribute_int(registry, array, name, value) &
        bind(c, name='belay_set_attribute_int')
      import
      type(c_ptr), value :: registry
      character(kind=c_char), intent(in) :: array(*), name(*)
      integer(c_int64_t), value :: value
    end function

    integer(c_int) function c_set_attribute_double(registry, array, name, value) &
        bind(c, name='belay_set_attribute_double')
      import
      type(c_ptr), value :: registry
      character(kind=c_char), intent(in) :: array(*), name(*)
      real(c_double), value :: value
    end function

    integer(c_int) function c_set_attribute_text(registry, array, name, value) &
        bind(c, name='belay_set_attribute_text')
      import
      type(c_ptr), value :: registry
      character(kind=c_char), intent(in) :: array(*), name(*), value(*)
    end function

    integer(c_int) function c_get_attribute_int(registry, array, name, value) &
        bind(c, name='belay_get_attribute_int')
      import
      type(c_ptr), value :: registry
      character(kind=c_char), intent(in) :: array(*), name(*)
      integer(c_int64_t), intent(out) :: value
    end function

    integer(c_int) function c_get_attribute_double(registry, array, name, value) &
        bind(c, name='belay_get_attribute_double')
      import
      type(c_ptr), value :: registry
      character(kind=c_char), intent(in) :: array(*), name(*)
      real(c_double), intent(out) :: value
    end function

    integer(c_int) function c_get_attribute_text(registry, array, name, value) &
        bind(c, name='belay_get_attribute_text')
      import
      type(c_ptr), value :: registry
      character(kind=c_char), intent(in) :: array(*), name(*)
      type(c_ptr), intent(out) :: value
    end function

    integer(c_int) function c_options_create(options) bind(c, name='belay_options_create')
      import
      type(c_ptr), intent(out) :: options
    end function

    subroutine c_options_destroy(options) bind(c, name='belay_options_destroy')
      import
      type(c_ptr), value :: options
    end subroutine

    integer(c_int) function c_set_option(options, key, value) bind(c, name='belay_set_option')
      import
      type(c_ptr), value :: options
      character(kind=c_char), intent(in) :: key(*), value(*)
    end function

    integer(c_int) function c_configure(options, comm, file) bind(c, name='belay_fortran_configure')
      import
      type(c_ptr), value :: options
      integer(c_int), value :: comm
      character(kind=c_char), intent(in) :: file(*)
    end function

    integer(c_int) function c_service_create(comm, registry, options, service) &
        bind(c, name='belay_fortran_service_create')
      import
      integer(c_int), value :: comm
      type(c_ptr), value :: registry, options
      type(c_ptr), intent(out) :: service
    end function

    subroutine c_service_destroy(service) bind(c, name='belay_service_destroy')
      import
      type(c_ptr), value :: service
    end subroutine

    integer(c_int) function c_add_check(service, name, check, context) &
        bind(c, name='belay_add_check')
      import
      type(c_ptr), value :: service, context
      character(kind=c_char), intent(in) :: name(*)
      type(c_funptr), value :: check
    end function

    integer(c_int) function c_conserve(service, name, add_terms, context, relative, absolute) &
        bind(c, name='belay_conserve')
      import
      type(c_ptr), value :: service, context
      character(kind=c_char), intent(in) :: name(*)
      type(c_funptr), value :: add_terms
      real(c_double), value :: relative, absolute
    end function

    integer(c_int) function c_sum_add(sum, terms, count) bind(c, name='belay_sum_add')
      import
      type(c_ptr), value :: sum
      real(c_double), intent(in) :: terms(*)
      integer(c_size_t), value :: count
    end function

    integer(c_int) function c_rebase(service, name) bind(c, name='belay_rebase')
      import
      type(c_ptr), value :: service
      character(kind=c_char), intent(in) :: name(*)
    end function

    integer(c_int) function c_track_time(service, name) bind(c, name='belay_track_time')
      import
      type(c_ptr), value :: service
      character(kind=c_char), intent(in) :: name(*)
    end function

    integer(c_int) function c_start(service, step) bind(c, name='belay_start')
      import
      type(c_ptr), value :: service
      integer(c_int64_t), value :: step
    end function

    integer(c_int) function c_resume(service, resumed) bind(c, name='belay_resume')
      import
      type(c_ptr), value :: service
      integer(c_int), intent(out) :: resumed
    end function

    integer(c_int) function c_try_resume(service, resumed) bind(c, name='belay_try_resume')
      import
      type(c_ptr), value :: service
      integer(c_int), intent(out) :: resumed
    end function

    integer(c_int) function c_restart(service, path) bind(c, name='belay_restart')
      import
      type(c_ptr), value :: service
      character(kind=c_char), intent(in) :: path(*)
    end function

    integer(c_int) function c_finish_step(service, passed, attempt) &
        bind(c, name='belay_finish_step')
      import
      type(c_ptr), value :: service
      integer(c_int), value :: passed
      integer(c_int), intent(out) :: attempt
    end function

    integer(c_int) function c_check(service, passed, good) bind(c, name='belay_check')
      import
      type(c_ptr), value :: service
      integer(c_int), value :: passed
      integer(c_int), intent(out) :: good
    end function

    integer(c_int) function c_snapshot(service, level, step, id) bind(c, name='belay_snapshot')
      import
      type(c_ptr), value :: service
      integer(c_int), value :: level
      integer(c_int64_t), value :: step
      integer(c_int64_t), intent(out) :: id
    end function

    integer(c_int) function c_begin_snapshot(service, level, step) &
        bind(c, name='belay_begin_snapshot')
      import
      type(c_ptr), value :: service
      integer(c_int), value :: level
      integer(c_int64_t), value :: step
    end function

    integer(c_int) function c_add_to_snapshot(service, name) bind(c, name='belay_add_to_snapshot')
      import
      type(c_ptr), value :: service
      character(kind=c_char), intent(in) :: name(*)
    end function

    integer(c_int) function c_commit_snapshot(service, id) bind(c, name='belay_commit_snapshot')
      import
      type(c_ptr), value :: service
      integer(c_int64_t), intent(out) :: id
    end function

    integer(c_int) function c_rollback(service, id) bind(c, name='belay_rollback')
      import
      type(c_ptr), value :: service
      integer(c_int64_t), value :: id
    end function

    integer(c_int) function c_wait(service) bind(c, name='belay_wait')
      import
      type(c_ptr), value :: service
    end function

    integer(c_int) function c_close(service) bind(c, name='belay_close')
      import
      type(c_ptr), value :: service
    end function

    integer(c_int) function c_suspend(service) bind(c, name='belay_suspend')
      import
      type(c_ptr), value :: service
    end function

    integer(c_int) function c_step(service, step) bind(c, name='belay_step')
      import
      type(c_ptr), value :: service
      integer(c_int64_t), intent(out) :: step
    end function

    integer(c_int) function c_restored_level(service, level) bind(c, name='belay_restored_level')
      import
      type(c_ptr), value :: service
      integer(c_int), intent(out) :: level
    end function

    integer(c_int) function c_stop_reason(service, reason) bind(c, name='belay_stop_reason')
      import
      type(c_ptr), value :: service
      integer(c_int), intent(out) :: reason
    end function

    integer(c_int) function c_clear_stop(service) bind(c, name='belay_clear_stop')
      import
      type(c_ptr), value :: service
    end function
  end interface
end module
