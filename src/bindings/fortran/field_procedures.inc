! The fields' part of the module belay.

  function box_without_array(type, origin, ghosts, weight) result(box)
    integer, intent(in) :: type
    integer, intent(in), optional :: origin(:), ghosts
    real(c_double), intent(in), optional :: weight
    type(belay_box) :: box
    integer :: taken

    if (present(origin)) then
      taken = min(size(origin), size(box%origin))
      box%origin(:taken) = origin(:taken)
      box%dimensions = size(origin)
    end if
    box%type = type
    box%ghosts = int_or(ghosts, 0)
    if (present(weight)) box%weight = weight
  end function

  integer(c_intptr_t) function bytes_between(first, second)
    type(c_ptr), intent(in) :: first, second
    bytes_between = transfer(second, 0_c_intptr_t) - transfer(first, 0_c_intptr_t)
  end function

  ! Negative, which is refused, for a section that is not a whole number of elements apart.
  integer(c_int64_t) function stride_between(first, second, bits)
    type(c_ptr), intent(in) :: first, second
    integer, intent(in) :: bits
    integer(c_intptr_t) :: bytes

    bytes = bytes_between(first, second)
    stride_between = merge(bytes/(bits/8), -1_c_intptr_t, mod(bytes, int(bits/8, c_intptr_t)) == 0)
  end function

  subroutine bind_box(registry, name, box, domain, flags, details, stat)
    type(belay_registry), intent(in) :: registry
    character(*), intent(in) :: name
    type(belay_box), intent(in) :: box
    integer, intent(in) :: domain(:)
    integer, intent(in), optional :: flags
    character(*), intent(in), optional :: details
    integer, intent(out), optional :: stat

    call report(c_bind_field(registry%handle, c_text(name), size(domain), int(domain, c_int64_t), &
                             box, int_or(flags, 0), c_text_or_empty(details)), stat)
  end subroutine

  integer(c_int) function run_list(boxes, context) bind(c, name='')
    type(c_ptr), value :: boxes, context
    type(callback), pointer :: own

    call c_f_pointer(context, own)
    call own%list(belay_boxes(boxes, own%type))
    run_list = 0
  end function

  integer(c_int) function run_allocate(boxes, count, context) bind(c, name='')
    integer(c_size_t), value :: count
    type(c_box), intent(in) :: boxes(count)
    type(c_ptr), value :: context
    type(callback), pointer :: own
    integer, allocatable :: origins(:, :), shapes(:, :)
    integer(c_size_t) :: at

    call c_f_pointer(context, own)
    allocate (origins(own%dimensions, count), shapes(own%dimensions, count), stat=run_allocate)
    if (run_allocate /= 0) return
    do at = 1, count
      origins(:, at) = int(boxes(at)%origin(:own%dimensions))
      shapes(:, at) = int(boxes(at)%shape(:own%dimensions))
    end do
    call own%allocate(origins, shapes)
  end function

  subroutine belay_bind_boxes(registry, name, type, domain, list, allocate, flags, details, stat)
    type(belay_registry), intent(inout) :: registry
    character(*), intent(in) :: name
    integer, intent(in) :: type, domain(:)
    procedure(list_subroutine) :: list
    procedure(allocate_subroutine), optional :: allocate
    integer, intent(in), optional :: flags
    character(*), intent(in), optional :: details
    integer, intent(out), optional :: stat
    type(c_funptr) :: allocating

    call add_callback(registry%callbacks)
    registry%callbacks%type = type
    registry%callbacks%dimensions = size(domain)
    registry%callbacks%list => list
    allocating = c_null_funptr
    if (present(allocate)) then
      registry%callbacks%allocate => allocate
      allocating = c_funloc(run_allocate)
    end if
    call report(c_bind_boxes(registry%handle, c_text(name), type, size(domain), &
                             int(domain, c_int64_t), c_funloc(run_list), allocating, &
                             c_loc(registry%callbacks), int_or(flags, 0), &
                             c_text_or_empty(details)), stat)
  end subroutine

  ! A box that does not fit fails the call of belay that asked for it.
  subroutine belay_add_box(boxes, box)
    type(belay_boxes), intent(in) :: boxes
    type(belay_box), intent(in) :: box

    call c_add_box(boxes%handle, boxes%type, box)
  end subroutine

  subroutine belay_want_boxes(service, field, origins, shapes, stat)
    type(belay_service), intent(in) :: service
    character(*), intent(in) :: field
    integer, intent(in) :: origins(:, :), shapes(size(origins, 1), size(origins, 2))
    integer, intent(out), optional :: stat
    type(c_box), allocatable :: boxes(:)
    integer :: at, taken

    allocate (boxes(size(origins, 2)))
    taken = min(size(origins, 1), most_box_dimensions)
    do at = 1, size(boxes)
      boxes(at)%origin(:taken) = origins(:taken, at)
      boxes(at)%shape(:taken) = shapes(:taken, at)
    end do
    call report(c_want_boxes(service%handle, c_text(field), size(origins, 1), boxes, &
                             size(boxes, kind=c_size_t)), stat)
  end subroutine

  subroutine give_indices(indices, result)
    integer(c_int64_t), intent(in) :: indices(most_box_dimensions)
    integer, intent(out), optional :: result(:)
    integer :: taken

    if (.not. present(result)) return
    taken = min(size(result), size(indices))
    result = 0
    result(:taken) = int(indices(:taken))
  end subroutine

  subroutine belay_fault_place(service, array, component, cell, value, stat)
    type(belay_service), intent(in) :: service
    character(:), allocatable, intent(out), optional :: array, component
    integer, intent(out), optional :: cell(:), stat
    real(c_double), intent(out), optional :: value
    integer(c_int64_t) :: indices(most_box_dimensions)
    type(c_ptr) :: array_text, component_text
    real(c_double) :: number
    integer(c_int) :: code

    indices = 0
    code = c_fault_place(service%handle, array_text, component_text, indices, number)
    call report(code, stat)
    if (code /= belay_ok) return
    if (present(array)) call copy_text(array_text, array)
    if (present(component)) call copy_text(component_text, component)
    if (present(value)) value = number
    call give_indices(indices, cell)
  end subroutine

  subroutine belay_bad_cells(service, name, count, first, last, stat)
    type(belay_service), intent(in) :: service
    character(*), intent(in) :: name
    integer(c_int64_t), intent(out) :: count
    integer, intent(out), optional :: first(:), last(:), stat
    integer(c_int64_t) :: low(most_box_dimensions), high(most_box_dimensions)

    low = 0
    high = 0
    call report(c_bad_cells(service%handle, c_text(name), count, low, high), stat)
    call give_indices(low, first)
    call give_indices(high, last)
  end subroutine
