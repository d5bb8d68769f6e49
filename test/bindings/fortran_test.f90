! Runs on 2 ranks, through the module mpi. Stops with a message at the first thing that is wrong.
module fortran_test_state
  use, intrinsic :: iso_fortran_env
  use belay
  implicit none
  real(real64), target :: mass(3) = 1
  logical :: healthy = .true.
  type :: block
    real(real64), pointer :: cells(:) => null()
  end type
  type(block), allocatable :: blocks(:)
  integer :: faults_seen = 0

contains

  subroutine count_fault()
    faults_seen = faults_seen + 1
  end subroutine

  subroutine list_blocks(boxes)
    type(belay_boxes), intent(in) :: boxes
    integer :: at
    do at = 1, size(blocks)
      call belay_add_box(boxes, belay_box_of(blocks(at)%cells, lbound(blocks(at)%cells) + 1, 1))
    end do
  end subroutine

  subroutine allocate_blocks(origins, shapes)
    integer, intent(in) :: origins(:, :), shapes(:, :)
    integer :: at
    if (allocated(blocks)) then
      do at = 1, size(blocks)
        deallocate (blocks(at)%cells)
      end do
      deallocate (blocks)
    end if
    allocate (blocks(size(origins, 2)))
    do at = 1, size(blocks)
      allocate (blocks(at)%cells(origins(1, at) - 1:origins(1, at) + shapes(1, at)), source=0.0_real64)
    end do
  end subroutine

  logical function is_healthy()
    is_healthy = healthy
  end function

  subroutine add_masses(sum)
    type(belay_sum), intent(in) :: sum
    call belay_sum_add(sum, mass(1))
    call belay_sum_add(sum, mass(2:))
  end subroutine
end module

program fortran_test
  use, intrinsic :: iso_c_binding, only: c_loc
  use mpi, only: MPI_COMM_WORLD, MPI_Init, MPI_Comm_rank, MPI_Finalize
  use fortran_test_state
  implicit none
  type(belay_registry) :: state
  type(belay_service) :: service
  integer :: rank, stat, attempt

  call MPI_Init(stat)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, stat)
  call mistakes_are_reported()
  call owned_arrays_come_back_at_their_shape()
  call rank_local_arrays_have_any_shape()
  call a_name_may_end_in_shape()
  call refused_calls_change_nothing()
  call only_a_restored_array_takes_the_stored_shape()
  call a_shape_always_fits_its_values()
  call checks_and_sums_judge()
  call a_section_with_components_is_a_field()
  call boxes_come_back_in_another_cut()
  call MPI_Finalize(stat)
  if (rank == 0) print '(a)', 'all is well'

contains

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    write (error_unit, '(4a)') 'expected ', what, '; last message: ', belay_error_message()
    error stop 2
  end subroutine

  subroutine expect_error(code, words)
    integer, intent(in) :: code
    character(*), intent(in) :: words
    character(:), allocatable :: message
    message = belay_error_message()
    call expect(stat == code .and. index(message, words) > 0, words)
  end subroutine

  subroutine begin(folder, retyped, missing)
    character(*), intent(in), optional :: folder, retyped, missing
    type(belay_options) :: options
    call belay_create(options)
    if (present(folder)) call belay_set_option(options, 'disk.directory', folder)
    if (present(retyped)) call belay_set_option(options, 'restore.retyped', retyped)
    if (present(missing)) call belay_set_option(options, 'restore.missing', missing)
    call belay_configure(options, MPI_COMM_WORLD)
    call belay_create(service, MPI_COMM_WORLD, state, options)
    call belay_destroy(options)
  end subroutine

  subroutine finish()
    call belay_close(service)
    call belay_destroy(service)
    call belay_destroy(state)
  end subroutine

  subroutine mistakes_are_reported()
    real(real64), target :: grid(4, 4)
    real(real64), pointer :: line(:)
    real(real32), pointer :: single(:, :)
    call belay_bind(state, 'grid', grid, stat=stat)
    call expect_error(belay_invalid_argument, 'has not been created')
    call belay_wait(service, stat)
    call expect_error(belay_invalid_argument, 'service is null')
    call belay_create(state)
    call belay_bind(state, 'odd', grid(1:4:2, :))
    call belay_get(state, 'odd', line, stat=stat)
    call expect_error(belay_invalid_argument, 'bound to a section')
    call belay_remove(state, 'odd')
    call belay_bind(state, 'grid   ', grid)
    call belay_get(state, 'grid', line, stat=stat)
    call expect_error(belay_type_mismatch, 'rank 2, not 1')
    call expect(.not. associated(line), 'no pointer after an error')
    call belay_get(state, 'grid', single, stat=stat)
    call expect_error(belay_type_mismatch, 'float64, not float32')
    call belay_get(state, 'other', line, stat=stat)
    call expect_error(belay_unknown_name, 'other')
    call belay_resize(state, 'grid', [4, 5], stat)
    call expect_error(belay_invalid_argument, 'bind it again')
    call belay_allocate(state, 'bad', belay_int32, [-1], stat=stat)
    call expect_error(belay_invalid_argument, 'negative')
    call belay_destroy(state)
  end subroutine

  subroutine owned_arrays_come_back_at_their_shape()
    complex(real64), pointer :: wave(:, :, :)
    integer(int8), pointer :: deep(:, :, :, :, :, :, :, :, :, :, :, :, :, :, :)
    integer(int64), pointer :: empty(:)
    logical, target :: switches(2)
    character(:), allocatable :: unit
    integer :: i
    call belay_create(state)
    call belay_allocate(state, 'wave', belay_complex128, [2, 3, 4 + rank])
    call belay_allocate(state, 'deep', belay_int8, [2, (1, i=1, 13), 3])
    call belay_allocate(state, 'empty', belay_int64, [0])
    call belay_bind_address(state, 'switches', belay_byte, c_loc(switches(1)), &
                            [storage_size(switches)/8, 2])
    call belay_set_attribute(state, 'wave', 'unit', 'm/s')
    call belay_get(state, 'wave', wave)
    wave(2, 3, 4) = (1, 2)
    switches = [.true., .false.]
    call begin()
    call belay_snapshot(service, step=7_int64)

    call belay_resize(state, 'wave', [2, 3, 9])
    call belay_get(state, 'wave', wave)
    call expect(size(wave, 3) == 9 .and. nint(aimag(wave(2, 3, 4))) == 2, 'growing keeps values')
    call belay_resize(state, 'wave', [5, 1, 2])
    call belay_remove(state, 'deep')
    switches = .false.
    call belay_rollback(service)
    call belay_get(state, 'wave', wave, read_only=.true.)
    call belay_get(state, 'deep', deep)
    call belay_get(state, 'empty', empty)
    call belay_get_attribute(state, 'wave', 'unit', unit)
    call expect(all(shape(wave) == [2, 3, 4 + rank]), 'the old shape')
    call expect(nint(real(sum(wave))) == 1 .and. unit == 'm/s' .and. switches(1), 'the old values')
    call expect(size(deep, 15) == 3 .and. associated(empty) .and. size(empty) == 0, 'odd shapes')
    call expect(belay_step(service) == 7, 'the step')
    call expect(belay_restored_level(service) == belay_level_memory, 'the level')
    call finish()
  end subroutine

  subroutine rank_local_arrays_have_any_shape()
    integer, allocatable, target :: tile(:, :)
    integer, pointer :: view(:, :)
    integer :: i
    logical :: resumed
    call belay_create(state)
    allocate (tile(0:1 + rank, -1:1))
    tile(:, :) = reshape([(i, i=1, size(tile))], shape(tile))
    call belay_bind(state, 'tile', tile, belay_rank_local)
    call begin('tiles')
    call belay_snapshot(service, belay_level_disk)

    deallocate (tile)
    allocate (tile(0:2, -1:rank), source=0)  ! As many elements, in another shape on rank 0.
    call belay_bind(state, 'tile', tile)
    call belay_finish_step(service, attempt, passed=rank == 0)
    call expect(attempt == 1, 'a fall')
    call belay_finish_step(service, attempt, stat=stat)
    call expect_error(belay_invalid_call, 'a restore has changed its shape')
    call belay_get(state, 'tile', tile)
    call expect(all(lbound(tile) == [0, -1] .and. ubound(tile) == [1 + rank, 1]), 'the bounds')
    call expect(tile(0, 0) == 3 + rank, 'the values')
    call belay_finish_step(service, attempt)
    call expect(attempt == 0 .and. belay_stop_reason(service) == belay_stop_none, 'a good step')
    call finish()

    call belay_create(state)
    deallocate (tile)
    allocate (tile(0, 0))
    call belay_bind(state, 'tile', tile, belay_rank_local)
    call begin('tiles')
    call belay_resume(service, resumed)
    call belay_get(state, 'tile', tile)
    call expect(resumed .and. all(shape(tile) == [2 + rank, 3]), 'the shape after a restart')
    call expect(tile(2 + rank, 3) == size(tile), 'the values after a restart')
    call belay_bind(state, 'tile', tile(:, 1:1))
    call belay_rollback(service)
    call belay_get(state, 'tile', view)
    call expect(all(view == tile) .and. .not. associated(view, tile), 'a pointer to a copy')
    call belay_finish_step(service, attempt)
    call finish()
  end subroutine

  subroutine a_name_may_end_in_shape()
    integer, target :: sizes(2), grid(2, 2)
    sizes = 5
    grid = 0
    call belay_create(state)
    call belay_bind(state, 'grid.shape', sizes)
    call belay_bind(state, 'grid', grid, belay_rank_local, stat=stat)
    call expect_error(belay_duplicate_name, 'grid.shape')
    call belay_bind(state, 'grid', grid)
    call begin()
    call belay_start(service)
    sizes = 0
    call belay_rollback(service)
    call expect(all(sizes == 5), 'an array of my own named grid.shape to be saved')
    call finish()
  end subroutine

  subroutine refused_calls_change_nothing()
    integer, target :: bound(2, 2)
    integer, pointer :: owned(:, :)
    integer :: flags
    call belay_create(state)
    do flags = 0, belay_rank_local, belay_rank_local
      call belay_allocate(state, 'owned', belay_int32, [2, 2], flags)
      call belay_get(state, 'owned', owned)
      owned = 7
      call belay_resize(state, 'owned', [3_int64, 2_int64**50], stat)
      call expect_error(belay_limit_exceeded, "'owned'")
      call belay_get(state, 'owned', owned)
      call expect(size(owned) == 4 .and. all(owned == 7), 'the values after a refused resize')
      call belay_resize(state, 'owned', [3, 1])
      call belay_get(state, 'owned', owned)
      call expect(all(shape(owned) == [3, 1]) .and. all(owned == 0), 'zeros in a new shape')
      call belay_remove(state, 'owned')
    end do
    call belay_bind(state, 'bound', bound)
    call belay_bind(state, 'bound', bound, belay_by_reference, stat=stat)
    call expect_error(belay_invalid_argument, 'by reference')
    call belay_get(state, 'bound', owned)
    call expect(associated(owned, bound), 'the binding after a refused one')
    call belay_destroy(state)
  end subroutine

  subroutine only_a_restored_array_takes_the_stored_shape()
    integer, allocatable, target :: bound(:, :)
    integer, pointer :: owned(:, :)
    call belay_create(state)
    call belay_allocate(state, 'bound', belay_int32, [3, 1])
    call belay_allocate(state, 'owned', belay_int64, [3, 1])
    call begin('shapes')
    call belay_snapshot(service, belay_level_disk)
    call finish()

    call belay_create(state)
    allocate (bound(2, 2), source=4)
    call belay_bind(state, 'bound', bound)
    call belay_allocate(state, 'owned', belay_int32, [2, 2])
    call belay_get(state, 'owned', owned)
    owned = 5
    call belay_allocate(state, 'new', belay_int32, [1])
    call begin(retyped='convert')
    call belay_restart(service, 'shapes', stat)
    call expect_error(belay_schema_mismatch, "'new'")
    call belay_get(state, 'bound', bound)
    call belay_get(state, 'owned', owned)
    call expect(sum(bound) == 16 .and. sum(owned) == 20, 'the values after a refused restart')
    call belay_close(service)
    call belay_destroy(service)

    call belay_remove(state, 'new')
    call begin(retyped='skip')
    call belay_restart(service, 'shapes')
    call belay_get(state, 'bound', bound)
    call belay_get(state, 'owned', owned)
    call expect(all(shape(bound) == [3, 1]), 'the stored shape')
    call expect(sum(owned) == 20, 'the values of an array that was skipped')
    call finish()
  end subroutine

  subroutine a_shape_always_fits_its_values()
    integer, pointer :: tile(:, :)
    call belay_create(state)
    call belay_allocate(state, 'retyped', belay_int64, [30, 30], belay_rank_local)
    call belay_allocate(state, 'was_a_line', belay_int32, [3], belay_rank_local)
    call begin('flat')
    call belay_snapshot(service, belay_level_disk)
    call finish()

    call belay_create(state)
    call belay_allocate(state, 'retyped', belay_int32, [2, 2], belay_rank_local)
    call belay_allocate(state, 'was_a_line', belay_int32, [2, 2], belay_rank_local)
    call begin('flat', retyped='skip', missing='keep')
    call belay_resume(service)
    call belay_get(state, 'retyped', tile)
    call expect(all(shape(tile) == 2), 'a skipped array to keep its shape')
    call belay_get(state, 'was_a_line', tile, stat=stat)
    call expect_error(belay_size_mismatch, 'it has 3 elements')
    call finish()
  end subroutine

  subroutine checks_and_sums_judge()
    logical :: good
    call belay_create(state)
    call belay_bind(state, 'mass', mass)
    call begin()
    call belay_add_check(service, 'health', is_healthy)
    call belay_conserve(service, 'total mass', add_masses, relative=1e-3_real64)
    call belay_start(service)
    mass(3) = 2
    call belay_finish_step(service, attempt)
    call expect(attempt == 1 .and. nint(mass(3)) == 1, 'a leak to be taken back')
    call expect(index(belay_fault_reason(service), 'total mass') > 0, 'the name of the sum')
    healthy = rank == 0
    call belay_check(service, good)
    call expect(.not. good, 'a failed check')
    call expect(index(belay_fault_reason(service), 'health') > 0, 'the name of the check')
    call finish()
  end subroutine

  subroutine a_section_with_components_is_a_field()
    real(real32), target :: q(0:4, 0:3, 3)
    character(:), allocatable :: component
    integer :: cell(2), first(2), last(2)
    integer(int64) :: count
    q = 1
    call belay_create(state)
    call belay_bind_field(state, 'q', q(:, :, 1:3:2), domain=[3, 4], origin=[1, 1 + 2*rank], ghosts=1, &
                          details='components=rho E, checks=positive')
    call begin()
    call belay_on_fault(service, count_fault)
    call belay_start(service)
    q(:, :, 2) = -1
    q(3, 1, 3) = -2
    call belay_finish_step(service, attempt)
    call expect(attempt == 1 .and. faults_seen == 1, 'one fault')
    call expect(nint(q(3, 1, 3)) == 1 .and. all(q(:, :, 2) < 0), 'only the section to come back')
    call belay_fault_place(service, component=component, cell=cell)
    call expect(component == 'E' .and. all(cell == [3, 1]), 'the cell in Fortran''s order')
    call belay_bad_cells(service, 'q', count, first, last)
    call expect(count == 2 .and. all(first == [3, 1]) .and. all(last == [3, 3]), 'both cells')
    call finish()
  end subroutine

  subroutine boxes_come_back_in_another_cut()
    integer :: at
    call allocate_blocks(reshape([1 + 5*rank], [1, 1]), reshape([5], [1, 1]))
    blocks(1)%cells = [(at + 5*rank, at=0, 6)]
    call belay_create(state)
    call belay_bind_boxes(state, 'line', belay_float64, [10], list_blocks, allocate_blocks)
    call begin('boxes')
    call belay_snapshot(service, belay_level_disk)
    call belay_want_boxes(service, 'line', reshape([1 + 2*rank, 5 + 3*rank], [1, 2]), &
                          reshape([2, 3], [1, 2]))
    call belay_restart(service, 'boxes')
    call expect(size(blocks) == 2, 'two boxes')
    call expect(all(nint(blocks(2)%cells) == [0, 5 + 3*rank, 6 + 3*rank, 7 + 3*rank, 0]), 'their cells')
    call finish()
  end subroutine
end program
