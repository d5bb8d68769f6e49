! The part of the module belay that lists and reads a checkpoint, or restores it in stages.

  subroutine belay_open(checkpoint, path, stat)
    type(belay_checkpoint), intent(out) :: checkpoint
    character(*), intent(in) :: path
    integer, intent(out), optional :: stat
    call report(c_open(c_text(path), checkpoint%handle), stat)
  end subroutine

  subroutine destroy_checkpoint(checkpoint)
    type(belay_checkpoint), intent(inout) :: checkpoint
    call c_checkpoint_destroy(checkpoint%handle)
    checkpoint%handle = c_null_ptr
  end subroutine

  subroutine belay_list(checkpoint, stored, step, time, ranks, failed, schema_version, stat)
    type(belay_checkpoint), intent(in) :: checkpoint
    type(belay_stored), allocatable, intent(out), optional :: stored(:)
    integer(c_int64_t), intent(out), optional :: step
    real(c_double), intent(out), optional :: time
    integer, intent(out), optional :: ranks, schema_version, stat
    logical, intent(out), optional :: failed
    type(c_contents), pointer :: contents
    type(c_stored), pointer :: one
    type(c_ptr) :: address
    integer(c_size_t) :: at
    integer(c_int) :: code
    code = c_get_contents(checkpoint%handle, address)
    call report(code, stat)
    if (code /= belay_ok) return
    call c_f_pointer(address, contents)
    if (present(step)) step = contents%step
    if (present(time)) time = contents%time
    if (present(ranks)) ranks = contents%ranks
    if (present(failed)) failed = contents%failed /= 0
    if (present(schema_version)) schema_version = contents%schema_version
    if (.not. present(stored)) return
    allocate (stored(contents%names))
    do at = 1, contents%names
      call report(c_get_stored(checkpoint%handle, at - 1, address))
      call c_f_pointer(address, one)
      call copy_text(one%name, stored(at)%name)
      stored(at)%kind = one%kind
      stored(at)%type = one%type
      stored(at)%flags = one%flags
      stored(at)%components = int(one%component_count)
      stored(at)%level = one%level
      stored(at)%shape = in_our_order(one%shape, one%dimensions, one%column_major == 0)
    end do
  end subroutine

  pure function in_our_order(indices, dimensions, is_reversed) result(ordered)
    integer(c_int64_t), intent(in) :: indices(:)
    integer(c_int), intent(in) :: dimensions
    logical, intent(in) :: is_reversed
    integer(c_int64_t) :: ordered(dimensions)
    ordered = indices(:dimensions)
    if (is_reversed) ordered = indices(dimensions:1:-1)
  end function

  subroutine belay_stored_boxes(checkpoint, field, origins, shapes, stat)
    type(belay_checkpoint), intent(in) :: checkpoint
    character(*), intent(in) :: field
    integer, allocatable, intent(out) :: origins(:, :), shapes(:, :)
    integer, intent(out), optional :: stat
    type(c_box), pointer :: boxes(:)
    type(c_ptr) :: address
    integer(c_size_t) :: count, at
    integer(c_int) :: code, dimensions, is_reversed
    code = c_stored_boxes(checkpoint%handle, c_text(field), address, count)
    if (code == belay_ok) code = c_stored_order(checkpoint%handle, c_text(field), dimensions, is_reversed)
    call report(code, stat)
    if (code /= belay_ok) return
    allocate (origins(dimensions, count), shapes(dimensions, count))
    if (count == 0) return
    call c_f_pointer(address, boxes, [count])
    do at = 1, count
      origins(:, at) = int(in_our_order(boxes(at)%origin, dimensions, is_reversed /= 0))
      shapes(:, at) = int(in_our_order(boxes(at)%shape, dimensions, is_reversed /= 0))
    end do
  end subroutine

  subroutine belay_stored_patches(checkpoint, name, keys, shapes, stat)
    type(belay_checkpoint), intent(in) :: checkpoint
    character(*), intent(in) :: name
    integer(c_int64_t), allocatable, intent(out) :: keys(:)
    integer, allocatable, intent(out) :: shapes(:, :)
    integer, intent(out), optional :: stat
    type(c_patch), pointer :: patches(:)
    type(c_patch), target :: none(0)
    type(c_ptr) :: address
    integer(c_size_t) :: count
    integer(c_int) :: code, dimensions, is_reversed
    code = c_stored_patches(checkpoint%handle, c_text(name), address, count)
    if (code == belay_ok) code = c_stored_order(checkpoint%handle, c_text(name), dimensions, is_reversed)
    call report(code, stat)
    if (code /= belay_ok) return
    patches => none
    if (count > 0) call c_f_pointer(address, patches, [count])
    call unpack_patches(patches, dimensions, keys, shapes)
  end subroutine

  subroutine read_into(checkpoint, name, type, address, shape, first, key, stat)
    type(belay_checkpoint), intent(in) :: checkpoint
    character(*), intent(in) :: name
    integer, intent(in) :: type
    type(c_ptr), intent(in) :: address
    integer(c_int64_t), intent(in) :: shape(:)
    integer, intent(in), optional :: first(:)
    integer(c_int64_t), intent(in), optional :: key
    integer, intent(out), optional :: stat
    integer(c_int64_t), allocatable :: indices(:)
    allocate (indices(0))
    if (present(first)) indices = first
    call report(c_read(checkpoint%handle, c_text(name), type, size(shape), shape, address, &
                       size(indices), indices, merge(1, 0, present(key)), long_or(key, 0)), stat)
  end subroutine

  integer(c_int) function run_restorer(checkpoint, context) bind(c, name='')
    type(c_ptr), value :: checkpoint, context
    type(callback), pointer :: own
    call c_f_pointer(context, own)
    call own%restore(belay_checkpoint(checkpoint))
    run_restorer = 0
  end function

  subroutine belay_set_restorer(service, restorer, stat)
    type(belay_service), intent(inout) :: service
    procedure(restorer_subroutine) :: restorer
    integer, intent(out), optional :: stat
    call add_callback(service%callbacks)
    service%callbacks%restore => restorer
    call report(c_set_restorer(service%handle, c_funloc(run_restorer), c_loc(service%callbacks)), stat)
  end subroutine

  ! `stat` is required, since a damaged checkpoint must not end the program: there may be an older one.
  subroutine belay_restore(checkpoint, only, stat)
    type(belay_checkpoint), intent(in) :: checkpoint
    character(*), intent(in), optional :: only
    integer, intent(out) :: stat
    stat = c_restore(checkpoint%handle, c_text_or_empty(only))
  end subroutine
