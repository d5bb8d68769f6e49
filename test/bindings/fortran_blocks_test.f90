! What a block-structured code in Fortran needs. Runs on 2 ranks, and stops at the first mistake.
module blocks_state
  use, intrinsic :: iso_fortran_env
  use belay
  implicit none
  type :: block
    integer(int64) :: key
    real(real64), allocatable :: cells(:, :)  ! With one ghost cell all round.
  end type
  type :: tracer
    integer :: id = 0
    real(real64) :: x = 0
  end type
  type(block), allocatable, target :: blocks(:)
  type(belay_service) :: service
  real(real64), target :: grid(0:5, 0:4) = -1
  integer, target :: shift = 1
  integer :: warnings = 0, rank
  real(real64) :: hidden = 0, drift = 0, seen_at_rollback = 0

contains

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    write (error_unit, '(4a)') 'expected ', what, '; last message: ', belay_error_message()
    error stop 2
  end subroutine

  subroutine list_blocks(patches)
    type(belay_boxes), intent(in) :: patches
    integer :: at
    do at = 1, size(blocks)
      call belay_add_patch(patches, blocks(at)%key, belay_box_of(blocks(at)%cells, ghosts=1))
    end do
  end subroutine

  subroutine allocate_blocks(keys, shapes)
    integer(int64), intent(in) :: keys(:)
    integer, intent(in) :: shapes(:, :)
    integer :: at
    if (allocated(blocks)) deallocate (blocks)
    allocate (blocks(size(keys)))
    do at = 1, size(keys)
      blocks(at)%key = keys(at)
      allocate (blocks(at)%cells(0:shapes(1, at) + 1, 0:shapes(2, at) + 1), source=-1.0_real64)
    end do
  end subroutine

  subroutine restore_in_stages(checkpoint)
    type(belay_checkpoint), intent(in) :: checkpoint
    integer(int64), allocatable :: keys(:)
    integer, allocatable :: shapes(:, :)
    integer :: stat
    call belay_restore(checkpoint, 'mesh/', stat)
    if (stat /= belay_ok) return
    call belay_stored_patches(checkpoint, 'fine/u', keys, shapes)
    call belay_want_patches(service, 'fine/u', mod(keys + shift, 2_int64))
    call belay_restore(checkpoint, stat=stat)
  end subroutine

  subroutine count_warning(severity, message)
    integer, intent(in) :: severity
    character(*), intent(in) :: message
    if (severity == belay_severity_warning .and. index(message, 'starts afresh') > 0) warnings = warnings + 1
  end subroutine

  subroutine advance()
    hidden = hidden + drift
    grid(1, 1) = grid(1, 1) + 1 + hidden
  end subroutine

  subroutine look_at_grid()
    seen_at_rollback = grid(2, 2)
  end subroutine

  subroutine update_grid()
    grid(3, 3) = 33
  end subroutine
end module

program fortran_blocks_test
  use, intrinsic :: iso_c_binding, only: c_bool
  use mpi, only: MPI_COMM_WORLD, MPI_Init, MPI_Comm_rank, MPI_Finalize
  use blocks_state
  implicit none
  type(belay_registry) :: state
  integer :: stat, attempt

  call MPI_Init(stat)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, stat)
  call sections_and_logicals_come_back()
  call patches_roll_back_and_restore_in_stages()
  call a_checkpoint_is_listed_and_read()
  call groups_replays_and_statistics()
  call MPI_Finalize(stat)
  if (rank == 0) print '(a)', 'all is well'

contains

  subroutine begin()
    type(belay_options) :: options
    call belay_create(options)
    call belay_set_option(options, 'disk.directory', 'blocks')
    call belay_set_logger(options, count_warning)
    call belay_create(service, MPI_COMM_WORLD, state, options)
    call belay_destroy(options)
  end subroutine

  subroutine finish()
    call belay_close(service)
    call belay_destroy(service)
  end subroutine

  logical function is(value, expected)
    real(real64), intent(in) :: value
    integer, intent(in) :: expected
    is = abs(value - expected) < 1e-9_real64
  end function

  subroutine sections_and_logicals_come_back()
    logical, allocatable, target :: mask(:, :)
    logical(c_bool), target :: is_on
    type(tracer), target :: tracers(3)
    real(real64), pointer :: member(:)
    integer, target :: line(6), tries(4)
    call belay_create(state)
    allocate (mask(2, 3), source=.true.)
    is_on = .true.
    grid(1:4, 1:3) = 1
    line = [1, 2, 3, 4, 5, 6]
    tracers%x = [1, 2, 3]
    tries = 0
    call belay_bind(state, 'interior', grid(1:4, 1:3), details='checks=positive')
    call belay_bind(state, 'backwards', line(6:1:-2))
    member => tracers%x
    call belay_bind(state, 'x', member)
    call belay_bind(state, 'tries', tries(::2), belay_kept)
    call belay_bind(state, 'mask', mask)
    call belay_bind(state, 'on', is_on)
    call begin()
    call belay_on_rollback(service, look_at_grid)
    call belay_before_capture(service, update_grid)
    grid(2, 2) = 22
    call belay_snapshot(service, belay_level_disk)

    grid = -5
    line = 0
    tracers = tracer(7, 0)
    tries = 1
    is_on = .false.
    mask = reshape([.false., .false.], [2, 1])
    call belay_bind(state, 'mask', mask)
    call belay_finish_step(service, attempt)
    call belay_get(state, 'mask', mask)
    call expect(attempt == 1 .and. is(sum(grid(1:4, 1:3)), 65) .and. is(grid(0, 1), -5), 'the interior alone')
    call expect(is(seen_at_rollback, 22), 'the section to be back for on_rollback')
    call expect(all(line == [0, 2, 0, 4, 0, 6]) .and. all(tries == 1), 'strided sections')
    call expect(is(tracers(3)%x, 3) .and. all(tracers%id == 7), 'one member of a type')
    call expect(logical(is_on) .and. size(mask) == 6 .and. all(mask), 'the logicals')
    call finish()

    grid = 9
    call begin()
    call belay_resume(service)
    call expect(is(grid(2, 2), 22) .and. is(grid(5, 4), 9) .and. all(tries == [0, 1, 0, 1]), 'a restart')
    call finish()
    call belay_destroy(state)
  end subroutine

  subroutine patches_roll_back_and_restore_in_stages()
    integer, target :: rows(3, 2)
    integer :: at
    call belay_create(state)
    call allocate_blocks([int(rank, int64)], reshape([3 + rank, 2], [2, 1]))
    blocks(1)%cells(1:3 + rank, 1:2) = rank
    rows = reshape([(6*rank + at, at=1, 6)], [3, 2])
    call belay_bind_patches(state, 'fine/u', belay_float64, 2, list_blocks, allocate_blocks, &
                            details='checks=non_negative')
    call belay_bind(state, 'mesh/shift', shift)
    call belay_bind(state, 'rows', rows)
    call belay_bind_field(state, 'q', rows, domain=[3, 4], origin=[1, 1 + 2*rank])
    call begin()
    call belay_start(service, 5_int64)
    call expect(warnings == 1 - rank, 'the logger to hear of the former checkpoint')
    call belay_snapshot(service, belay_level_disk)
    call allocate_blocks([10_int64 + rank], reshape([1, 1], [2, 1]))
    call belay_finish_step(service, attempt)
    call expect(attempt == 1 .and. blocks(1)%key == rank .and. is(blocks(1)%cells(3, 2), rank), 'the patch')
    call finish()

    shift = 0
    call begin()
    call belay_set_restorer(service, restore_in_stages)
    call belay_resume(service)
    call expect(blocks(1)%key == 1 - rank .and. all(shape(blocks(1)%cells) == [6 - rank, 4]), 'the other patch')
    call expect(is(blocks(1)%cells(1, 1), 1 - rank) .and. is(blocks(1)%cells(0, 1), -1), 'its values')
    call finish()
    call belay_destroy(state)
  end subroutine

  subroutine a_checkpoint_is_listed_and_read()
    type(belay_checkpoint) :: checkpoint
    type(belay_stored), allocatable :: stored(:)
    integer, allocatable :: origins(:, :), shapes(:, :)
    integer(int64) :: step
    integer :: whole(3, 4), part(2, 2), row(3, 1), one
    real(real64) :: patch(4, 2)
    call belay_open(checkpoint, 'blocks')
    call belay_list(checkpoint, stored, step)
    call expect(step == 5 .and. size(stored) == 4 .and. stored(1)%kind == belay_kind_patches, 'the list')
    call expect(stored(3)%name == 'q' .and. all(stored(3)%shape == [3, 4]) .and. all(stored(4)%shape == [3, 4]), 'shapes')
    call belay_stored_boxes(checkpoint, 'q', origins, shapes)
    call expect(all(origins(:, 2) == [1, 3]) .and. all(shapes(:, 2) == [3, 2]), 'the boxes')
    call belay_read(checkpoint, 'rows', whole)
    call belay_read(checkpoint, 'rows', row, first=[3])
    call belay_read(checkpoint, 'q', part, first=[2, 2])
    call belay_read(checkpoint, 'mesh/shift', one)
    call belay_read(checkpoint, 'fine/u', patch, key=1_int64)
    call expect(whole(3, 4) == 12 .and. all(row(:, 1) == [7, 8, 9]) .and. all(part == whole(2:3, 2:3)), 'the values')
    call expect(one == 1 .and. is(sum(patch), 8), 'the scalar and the patch')
    call belay_read(checkpoint, 'fine/u', grid(1:2, 1:4), key=1_int64, stat=stat)
    call expect(stat == belay_size_mismatch, 'a transposed patch to be refused')
    call belay_read(checkpoint, 'q', part, stat=stat)
    call expect(stat == belay_size_mismatch, 'a part to need its place')
    call belay_read(checkpoint, 'rows', patch, stat=stat)
    call expect(stat == belay_type_mismatch, 'another type to be refused')
    call belay_destroy(checkpoint)
  end subroutine

  subroutine groups_replays_and_statistics()
    integer, target :: flux(4)
    character(:), allocatable :: table
    real(real64) :: saves
    logical :: good
    call belay_create(state)
    grid = 1
    flux = 1
    call belay_bind(state, 'fine/u', grid(1:4, 1:3), details='checks=positive')
    call belay_bind(state, 'fine/flux', flux(::3), belay_group_only)
    call begin()
    call belay_start(service)
    call belay_snapshot_group(service, 'fine', good)
    grid = -2
    flux = 2
    call belay_check_group(service, 'fine', good)
    call expect(.not. good, 'a bad group')
    call belay_rollback_group(service, 'fine')
    call belay_drop_group(service, 'fine')
    call expect(is(grid(4, 3), 1) .and. all(flux == [1, 2, 2, 1]), 'the group')

    call belay_check_replay(service, advance, good)
    call expect(good .and. is(grid(1, 1), 2), 'a step that repeats')
    drift = 1
    call belay_check_replay(service, advance, good, rebuild=look_at_grid)
    table = belay_fault_reason(service)
    call expect(.not. good .and. index(table, 'fine/u') > 0, 'hidden state to show')
    call belay_statistic(service, 'memory.saves', saves)
    call belay_statistics_table(service, table)
    call expect(is(saves, 1) .and. index(table, 'memory') > 0, 'statistics')
    call finish()
    call belay_destroy(state)
  end subroutine
end program
