! The keyed patches' part of the module belay. C has their dimensions in reverse order.

  subroutine unpack_patches(patches, dimensions, keys, shapes)
    type(c_patch), intent(in) :: patches(:)
    integer, intent(in) :: dimensions
    integer(c_int64_t), allocatable, intent(out) :: keys(:)
    integer, allocatable, intent(out) :: shapes(:, :)
    integer :: at
    allocate (keys(size(patches)), shapes(dimensions, size(patches)))
    do at = 1, size(patches)
      keys(at) = patches(at)%key
      shapes(:, at) = int(patches(at)%shape(dimensions:1:-1))
    end do
  end subroutine

  integer(c_int) function run_allocate_patches(patches, count, context) bind(c, name='')
    integer(c_size_t), value :: count
    type(c_patch), intent(in) :: patches(count)
    type(c_ptr), value :: context
    type(callback), pointer :: own
    integer(c_int64_t), allocatable :: keys(:)
    integer, allocatable :: shapes(:, :)
    call c_f_pointer(context, own)
    call unpack_patches(patches, own%dimensions, keys, shapes)
    call own%allocate_patches(keys, shapes)
    run_allocate_patches = 0
  end function

  subroutine belay_bind_patches(registry, name, type, rank, list, allocate, flags, details, stat)
    type(belay_registry), intent(inout) :: registry
    character(*), intent(in) :: name
    integer, intent(in) :: type, rank
    procedure(list_subroutine) :: list
    procedure(allocate_patches_subroutine), optional :: allocate
    integer, intent(in), optional :: flags
    character(*), intent(in), optional :: details
    integer, intent(out), optional :: stat
    type(c_funptr) :: allocating
    call add_callback(registry%callbacks)
    registry%callbacks%type = type
    registry%callbacks%dimensions = rank
    registry%callbacks%list => list
    allocating = c_null_funptr
    if (present(allocate)) then
      registry%callbacks%allocate_patches => allocate
      allocating = c_funloc(run_allocate_patches)
    end if
    call report(c_bind_patches(registry%handle, c_text(name), type, rank, c_funloc(run_list), &
                               allocating, c_loc(registry%callbacks), int_or(flags, 0), &
                               c_text_or_empty(details)), stat)
  end subroutine

  ! A patch that does not fit fails the call of belay that asked for it.
  subroutine belay_add_patch(patches, key, box, version)
    type(belay_boxes), intent(in) :: patches
    integer(c_int64_t), intent(in) :: key
    type(belay_box), intent(in) :: box
    integer(c_int64_t), intent(in), optional :: version
    call c_add_patch(patches%handle, patches%type, key, box, long_or(version, 0))
  end subroutine

  subroutine belay_want_patches(service, layout, keys, stat)
    type(belay_service), intent(in) :: service
    character(*), intent(in) :: layout
    integer(c_int64_t), intent(in) :: keys(:)
    integer, intent(out), optional :: stat
    call report(c_want_patches(service%handle, c_text(layout), keys, size(keys, kind=c_size_t)), stat)
  end subroutine
