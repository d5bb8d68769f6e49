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
  public :: belay_resize, belay_set_stream, belay_set_attribute, belay_get_attribute
  public :: belay_configure, belay_set_logger, belay_add_check, belay_conserve, belay_sum_add
  public :: belay_start, belay_resume, belay_try_resume, belay_finish_step, belay_check
  public :: belay_snapshot, belay_rollback, belay_begin_snapshot, belay_commit_snapshot
  public :: belay_check_group, belay_snapshot_group, belay_check_replay, belay_statistics_table
  public :: belay_step, belay_stop_reason, belay_restored_level
  public :: belay_fault_reason, belay_fault_place, belay_bad_cells
  public :: belay_bind_field, belay_bind_boxes, belay_box_of, belay_add_box, belay_want_boxes
  public :: belay_bind_patches, belay_add_patch, belay_want_patches
  public :: belay_conserve_sum, belay_on_fault, belay_on_rollback, belay_before_capture
  public :: belay_open, belay_list, belay_stored_boxes, belay_stored_patches, belay_read
  public :: belay_set_restorer, belay_restore
  public :: belay_box

  type, public :: belay_checkpoint
    private
    type(c_ptr) :: handle = c_null_ptr
  end type

  ! One name in a checkpoint. The shape is that of all ranks' rows, or of a field's domain.
  type, public :: belay_stored
    character(:), allocatable :: name
    integer :: kind = 0, type = 0, flags = 0, components = 0, level = 0
    integer(c_int64_t), allocatable :: shape(:)
  end type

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
    subroutine allocate_patches_subroutine(keys, shapes)
      import :: c_int64_t
      integer(c_int64_t), intent(in) :: keys(:)
      integer, intent(in) :: shapes(:, :)
    end subroutine
    subroutine restorer_subroutine(checkpoint)
      import :: belay_checkpoint
      type(belay_checkpoint), intent(in) :: checkpoint
    end subroutine
    subroutine log_subroutine(severity, message)
      integer, intent(in) :: severity
      character(*), intent(in) :: message
    end subroutine
  end interface

  type :: callback
    procedure(check_function), pointer, nopass :: check => null()
    procedure(terms_subroutine), pointer, nopass :: add_terms => null()
    procedure(event_subroutine), pointer, nopass :: event => null()
    procedure(list_subroutine), pointer, nopass :: list => null()
    procedure(allocate_subroutine), pointer, nopass :: allocate => null()
    procedure(allocate_patches_subroutine), pointer, nopass :: allocate_patches => null()
    procedure(restorer_subroutine), pointer, nopass :: restore => null()
    procedure(log_subroutine), pointer, nopass :: log => null()
    integer :: type = 0, dimensions = 0  ! Of a field or of patches.
    type(callback), pointer :: next => null()
  end type

  ! A service keeps the logger of options that have been destroyed.
  type(callback), pointer :: loggers => null()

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
    module procedure destroy_registry, destroy_options, destroy_service, destroy_checkpoint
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

  include 'generated_declarations.inc'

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
  include 'patch_procedures.inc'
  include 'checkpoint_procedures.inc'
  include 'generated_procedures.inc'
  include 'service_procedures.inc'
end module
