! The registry's part of the module belay.

  subroutine create_registry(registry, stat)
    type(belay_registry), intent(out) :: registry
    integer, intent(out), optional :: stat
    call report(c_registry_create(registry%handle), stat)
  end subroutine

  subroutine destroy_registry(registry)
    type(belay_registry), intent(inout) :: registry
    call c_registry_destroy(registry%handle)
    registry%handle = c_null_ptr
    call free_callbacks(registry%callbacks)
  end subroutine

  subroutine allocate_64(registry, name, type, shape, flags, details, stat)
    type(belay_registry), intent(in) :: registry
    character(*), intent(in) :: name
    integer, intent(in) :: type
    integer(c_int64_t), intent(in) :: shape(:)
    integer, intent(in), optional :: flags
    character(*), intent(in), optional :: details
    integer, intent(out), optional :: stat
    call report(c_allocate(registry%handle, c_text(name), type, size(shape), shape, &
                           int_or(flags, 0), c_text_or_empty(details)), stat)
  end subroutine

  subroutine allocate_32(registry, name, type, shape, flags, details, stat)
    type(belay_registry), intent(in) :: registry
    character(*), intent(in) :: name
    integer, intent(in) :: type
    integer(c_int32_t), intent(in) :: shape(:)
    integer, intent(in), optional :: flags
    character(*), intent(in), optional :: details
    integer, intent(out), optional :: stat
    call allocate_64(registry, name, type, int(shape, c_int64_t), flags, details, stat)
  end subroutine

  subroutine bind_storage(registry, name, type, address, shape, flags, details, stat)
    type(belay_registry), intent(in) :: registry
    character(*), intent(in) :: name
    integer, intent(in) :: type
    type(c_ptr), intent(in) :: address
    integer(c_int64_t), intent(in) :: shape(:)
    integer, intent(in), optional :: flags
    character(*), intent(in), optional :: details
    integer, intent(out), optional :: stat
    call bind_strided(registry, name, type, address, shape, 0*shape, flags, details, stat)
  end subroutine

  subroutine bind_strided(registry, name, type, address, shape, steps, flags, details, stat)
    type(belay_registry), intent(in) :: registry
    character(*), intent(in) :: name
    integer, intent(in) :: type
    type(c_ptr), intent(in) :: address
    integer(c_int64_t), intent(in) :: shape(:), steps(:)
    integer, intent(in), optional :: flags
    character(*), intent(in), optional :: details
    integer, intent(out), optional :: stat
    call report(c_bind(registry%handle, c_text(name), type, size(shape), shape, steps, address, &
                       merge(1, 0, present(flags) .or. present(details)), int_or(flags, 0), &
                       c_text_or_empty(details)), stat)
  end subroutine

  subroutine bind_storage_32(registry, name, type, address, shape, flags, details, stat)
    type(belay_registry), intent(in) :: registry
    character(*), intent(in) :: name
    integer, intent(in) :: type
    type(c_ptr), intent(in) :: address
    integer(c_int32_t), intent(in) :: shape(:)
    integer, intent(in), optional :: flags
    character(*), intent(in), optional :: details
    integer, intent(out), optional :: stat
    call bind_storage(registry, name, type, address, int(shape, c_int64_t), flags, details, stat)
  end subroutine

  ! `shape` has as many elements as the array has dimensions.
  subroutine belay_get_address(registry, name, type, address, shape, read_only, stat)
    type(belay_registry), intent(in) :: registry
    character(*), intent(in) :: name
    integer, intent(in) :: type
    type(c_ptr), intent(out) :: address
    integer(c_int64_t), intent(out) :: shape(:)
    logical, intent(in), optional :: read_only
    integer, intent(out), optional :: stat
    integer(c_int) :: code, in_place
    code = c_locate(registry%handle, c_text(name), type, size(shape), &
                    1 - truth_or(read_only, .false.), shape, address, in_place)
    if (code /= belay_ok) address = c_null_ptr
    call report(code, stat)
  end subroutine

  ! Whether the array is elsewhere than in this storage. Sets `extents` to those that it needs.
  logical function must_fetch(registry, name, type, address, extents, stat)
    type(belay_registry), intent(in) :: registry
    character(*), intent(in) :: name
    integer, intent(in) :: type
    type(c_ptr), intent(in) :: address
    integer(c_int64_t), intent(inout) :: extents(:)
    integer, intent(out), optional :: stat
    integer(c_int64_t) :: wanted(size(extents))
    integer(c_int) :: code, in_place
    type(c_ptr) :: held
    code = c_locate(registry%handle, c_text(name), type, size(extents), 0, wanted, held, in_place)
    call report(code, stat)
    must_fetch = .false.
    if (code /= belay_ok) return
    must_fetch = in_place == 0 .or. any(wanted /= extents)
    if (all(wanted > 0) .and. .not. c_associated(held, address)) must_fetch = .true.
    extents = wanted
  end function

  logical function fetched(registry, name, address, stat)
    type(belay_registry), intent(in) :: registry
    character(*), intent(in) :: name
    type(c_ptr), intent(in) :: address
    integer, intent(out), optional :: stat
    integer(c_int) :: code
    code = c_fetch(registry%handle, c_text(name), address)
    call report(code, stat)
    fetched = code == belay_ok
  end function

  subroutine resize_64(registry, name, shape, stat)
    type(belay_registry), intent(in) :: registry
    character(*), intent(in) :: name
    integer(c_int64_t), intent(in) :: shape(:)
    integer, intent(out), optional :: stat
    call report(c_resize(registry%handle, c_text(name), size(shape), shape), stat)
  end subroutine

  subroutine resize_32(registry, name, shape, stat)
    type(belay_registry), intent(in) :: registry
    character(*), intent(in) :: name
    integer(c_int32_t), intent(in) :: shape(:)
    integer, intent(out), optional :: stat
    call resize_64(registry, name, int(shape, c_int64_t), stat)
  end subroutine

  subroutine belay_set_stream(registry, stream, stat)
    type(belay_registry), intent(in) :: registry
    type(c_ptr), intent(in) :: stream
    integer, intent(out), optional :: stat
    call report(c_set_stream(registry%handle, stream), stat)
  end subroutine

  subroutine set_int32(registry, array, name, value, stat)
    type(belay_registry), intent(in) :: registry
    character(*), intent(in) :: array, name
    integer(c_int32_t), intent(in) :: value
    integer, intent(out), optional :: stat
    call set_int64(registry, array, name, int(value, c_int64_t), stat)
  end subroutine

  subroutine set_int64(registry, array, name, value, stat)
    type(belay_registry), intent(in) :: registry
    character(*), intent(in) :: array, name
    integer(c_int64_t), intent(in) :: value
    integer, intent(out), optional :: stat
    call report(c_set_attribute_int(registry%handle, c_text(array), c_text(name), value), stat)
  end subroutine

  subroutine get_int64(registry, array, name, value, stat)
    type(belay_registry), intent(in) :: registry
    character(*), intent(in) :: array, name
    integer(c_int64_t), intent(out) :: value
    integer, intent(out), optional :: stat
    call report(c_get_attribute_int(registry%handle, c_text(array), c_text(name), value), stat)
  end subroutine

  subroutine set_double(registry, array, name, value, stat)
    type(belay_registry), intent(in) :: registry
    character(*), intent(in) :: array, name
    real(c_double), intent(in) :: value
    integer, intent(out), optional :: stat
    call report(c_set_attribute_double(registry%handle, c_text(array), c_text(name), value), stat)
  end subroutine

  subroutine get_double(registry, array, name, value, stat)
    type(belay_registry), intent(in) :: registry
    character(*), intent(in) :: array, name
    real(c_double), intent(out) :: value
    integer, intent(out), optional :: stat
    call report(c_get_attribute_double(registry%handle, c_text(array), c_text(name), value), stat)
  end subroutine

  subroutine set_text(registry, array, name, value, stat)
    type(belay_registry), intent(in) :: registry
    character(*), intent(in) :: array, name, value
    integer, intent(out), optional :: stat
    call report(c_set_attribute_text(registry%handle, c_text(array), c_text(name), &
                                     c_text(value)), stat)
  end subroutine

  subroutine get_text(registry, array, name, value, stat)
    type(belay_registry), intent(in) :: registry
    character(*), intent(in) :: array, name
    character(:), allocatable, intent(out) :: value
    integer, intent(out), optional :: stat
    type(c_ptr) :: address
    integer(c_int) :: code
    code = c_get_attribute_text(registry%handle, c_text(array), c_text(name), address)
    value = ''
    if (code == belay_ok) call copy_text(address, value)
    call report(code, stat)
  end subroutine
