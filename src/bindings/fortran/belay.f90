! belay for Fortran 2008; see docs/c_and_fortran.md. Each call means what its namesake in belay.h
! means. With `stat` it reports 0 or an error code there. Without, an error ends the program.
module belay
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env, only: error_unit
  use mpi_f08, only: MPI_Comm
  use belay_c_calls
  implicit none
  private

  public :: belay_error_message, belay_create, belay_destroy
  public :: belay_allocate, belay_bind, belay_bind_address, belay_get, belay_get_address
  public :: belay_resize, belay_swap, belay_remove, belay_set_stream
  public :: belay_set_attribute, belay_get_attribute, belay_set_option, belay_configure
  public :: belay_add_check, belay_conserve, belay_sum_add, belay_rebase, belay_track_time
  public :: belay_start, belay_resume, belay_try_resume, belay_restart
  public :: belay_finish_step, belay_check, belay_snapshot, belay_rollback
  public :: belay_begin_snapshot, belay_add_to_snapshot, belay_commit_snapshot
  public :: belay_wait, belay_close, belay_suspend
  public :: belay_step, belay_stop_reason, belay_clear_stop, belay_restored_level
  public :: belay_fault_reason, belay_fault_place, belay_bad_cells
  public :: belay_bind_field, belay_bind_boxes, belay_box_of, belay_add_box, belay_want_boxes
  public :: belay_conserve_sum, belay_on_fault, belay_before_capture
  public :: belay_box

  integer, parameter, public :: belay_ok = 0, belay_invalid_argument = 1, belay_invalid_call = 2, &
    belay_duplicate_name = 3, belay_unknown_name = 4, belay_type_mismatch = 5, &
    belay_size_mismatch = 6, belay_limit_exceeded = 7, belay_out_of_memory = 8, &
    belay_ranks_disagree = 9, belay_callback_failed = 10, belay_check_failed = 11, &
    belay_nothing_to_restore = 12, belay_damaged = 13, belay_gave_up = 14, &
    belay_state_invalid = 15, belay_mpi_failed = 16, belay_io_failed = 17, belay_no_space = 18, &
    belay_unknown_format = 19, belay_too_new = 20, belay_schema_mismatch = 21, &
    belay_in_use = 22, belay_device_failed = 23
  integer, parameter, public :: belay_byte = 0, belay_int8 = 1, belay_int16 = 3, belay_int32 = 5, &
    belay_int64 = 7, belay_float32 = 9, belay_float64 = 10, belay_complex64 = 64, &
    belay_complex128 = 65
  ! Combine with ior or +.
  integer, parameter, public :: belay_scratch = 2, belay_replicated = 8, belay_rank_local = 16, &
    belay_kept = 32, belay_zeroed = 64, belay_by_reference = 128, belay_local_index = 256, &
    belay_global_index = 512, belay_on_device = 1024
  integer, parameter, public :: belay_level_device = 0, belay_level_memory = 1, &
    belay_level_node = 2, belay_level_disk = 3
  integer, parameter, public :: belay_stop_none = 0, belay_stop_wall_time = 1, &
    belay_stop_file = 2, belay_stop_signal = 3

  type, public :: belay_options
    private
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, public :: belay_sum
    private
    type(c_ptr) :: handle = c_null_ptr
  end type

  type, public :: belay_boxes
    private
    type(c_ptr) :: handle = c_null_ptr
    integer(c_int) :: type = 0
  end type

  abstract interface
    logical function check_function()
    end function
    subroutine terms_subroutine(sum)
      import :: belay_sum
      type(belay_sum), intent(in) :: sum
    end subroutine
    subroutine event_subroutine()
    end subroutine
    subroutine list_subroutine(boxes)
      import :: belay_boxes
      type(belay_boxes), intent(in) :: boxes
    end subroutine
    ! Each column is one box.
    subroutine allocate_subroutine(origins, shapes)
      integer, intent(in) :: origins(:, :), shapes(:, :)
    end subroutine
  end interface

  type :: callback
    procedure(check_function), pointer, nopass :: check => null()
    procedure(terms_subroutine), pointer, nopass :: add_terms => null()
    procedure(event_subroutine), pointer, nopass :: event => null()
    procedure(list_subroutine), pointer, nopass :: list => null()
    procedure(allocate_subroutine), pointer, nopass :: allocate => null()
    integer :: type = 0, dimensions = 0  ! Of a field.
    type(callback), pointer :: next => null()
  end type

  type, public :: belay_registry
    private
    type(c_ptr) :: handle = c_null_ptr
    type(callback), pointer :: callbacks => null()
  end type

  type, public :: belay_service
    private
    type(c_ptr) :: handle = c_null_ptr
    type(callback), pointer :: callbacks => null()
  end type

  interface belay_create
    module procedure create_registry, create_options, create_service, create_service_f08
  end interface
  interface belay_destroy
    module procedure destroy_registry, destroy_options, destroy_service
  end interface
  interface belay_configure
    module procedure configure, configure_f08
  end interface
  interface belay_allocate
    module procedure allocate_32, allocate_64
  end interface
  interface belay_resize
    module procedure resize_32, resize_64
  end interface
  interface belay_bind_address
    module procedure bind_storage_32, bind_storage
  end interface
  interface belay_set_attribute
    module procedure set_int32, set_int64, set_double, set_text
  end interface
  interface belay_get_attribute
    module procedure get_int64, get_double, get_text
  end interface
  interface belay_sum_add
    module procedure add_term, add_terms
  end interface
  interface belay_bind_field
    module procedure bind_box
  end interface

  include 'array_generics.inc'

contains

  function belay_error_message() result(message)
    character(:), allocatable :: message
    call copy_text(c_error_message(), message)
  end function

  subroutine report(code, stat)
    integer(c_int), intent(in) :: code
    integer, intent(out), optional :: stat
    if (present(stat)) then
      stat = code
    else if (code /= belay_ok) then
      write (error_unit, '(2a)') 'belay: ', belay_error_message()
      error stop 1
    end if
  end subroutine

  pure function c_text(text)
    character(*), intent(in) :: text
    character(len_trim(text) + 1, kind=c_char) :: c_text
    c_text = trim(text)//c_null_char
  end function

  function c_text_or_empty(text)
    character(*), intent(in), optional :: text
    character(:, kind=c_char), allocatable :: c_text_or_empty
    c_text_or_empty = c_null_char
    if (present(text)) c_text_or_empty = c_text(text)
  end function

  subroutine copy_text(address, text)
    type(c_ptr), intent(in) :: address
    character(:), allocatable, intent(out) :: text
    character(kind=c_char), pointer :: letters(:)
    integer :: at
    call c_f_pointer(address, letters, [c_length(address)])
    allocate (character(size(letters)) :: text)
    do at = 1, size(letters)
      text(at:at) = letters(at)
    end do
  end subroutine

  pure integer(c_int) function int_or(value, otherwise)
    integer, intent(in), optional :: value
    integer, intent(in) :: otherwise
    int_or = otherwise
    if (present(value)) int_or = value
  end function

  pure integer(c_int64_t) function long_or(value, otherwise)
    integer(c_int64_t), intent(in), optional :: value
    integer, intent(in) :: otherwise
    long_or = otherwise
    if (present(value)) long_or = value
  end function

  pure integer(c_int) function truth_or(value, otherwise)
    logical, intent(in), optional :: value
    logical, intent(in) :: otherwise
    truth_or = merge(1, 0, otherwise)
    if (present(value)) truth_or = merge(1, 0, value)
  end function

  subroutine add_callback(callbacks)
    type(callback), pointer, intent(inout) :: callbacks
    type(callback), pointer :: added

    allocate (added)
    added%next => callbacks
    callbacks => added
  end subroutine

  subroutine free_callbacks(callbacks)
    type(callback), pointer, intent(inout) :: callbacks
    type(callback), pointer :: first

    do while (associated(callbacks))
      first => callbacks
      callbacks => first%next
      deallocate (first)
    end do
  end subroutine

  include 'registry_procedures.inc'
  include 'field_procedures.inc'
  include 'array_procedures.inc'
  include 'service_procedures.inc'
end module
