! Heat spreads in a block of 26 x 24 x 14 cells, on any process grid and with a halo of any width.
!
!   belay_example_heat3d PX PY PZ HALO STEPS
!
! Step 7 goes wrong once and is taken back. With BELAY_DISK_DIRECTORY and BELAY_DISK_EVERY set, the
! next launch goes on from the last checkpoint, whatever its grid and halo.
program heat3d
  use, intrinsic :: iso_fortran_env, only: error_unit, int64, real64
  use mpi_f08
  use belay
  implicit none

  integer, parameter :: domain(3) = [26, 24, 14]
  real(real64), allocatable, target :: u(:, :, :)
  type(belay_registry) :: state
  type(belay_service) :: service
  type(MPI_Comm) :: grid
  integer :: processes(3), halo, steps, rank, low(3), high(3), attempt
  logical :: has_failed = .false.

  call MPI_Init()
  call read_arguments()
  call decompose()
  call initialise()

  call belay_create(state)
  call belay_bind_field(state, 'u', u, domain=domain, origin=low, ghosts=halo, &
                        details='checks=positive')
  call belay_create(service, grid, state)
  call belay_conserve_sum(service, 'heat', ['u'])
  call belay_resume(service)
  if (rank == 0) print '(a,i0)', 'from step ', belay_step(service)

  do while (belay_step(service) < steps)
    call fill_halo()
    call diffuse()
    if (belay_step(service) == 6 .and. .not. has_failed) call spoil([20, 3, 11])
    call belay_finish_step(service, attempt)
    if (attempt > 0 .and. rank == 0) print '(2a)', 'taken back: ', belay_fault_reason(service)
  end do
  call belay_close(service)

  call print_digest()
  call belay_destroy(service)
  call belay_destroy(state)
  deallocate (u)
  call MPI_Comm_free(grid)
  call MPI_Finalize()

contains

  subroutine read_arguments()
    character(32) :: word
    integer :: numbers(5), at, ranks, trouble

    numbers = -1
    do at = 1, min(command_argument_count(), 5)
      call get_command_argument(at, word)
      if (verify(trim(word), '0123456789') == 0) read (word, *, iostat=trouble) numbers(at)
    end do
    processes = numbers(1:3)
    halo = numbers(4)
    steps = numbers(5)
    call MPI_Comm_rank(MPI_COMM_WORLD, rank)
    call MPI_Comm_size(MPI_COMM_WORLD, ranks)
    if (command_argument_count() == 5 .and. all(processes >= 1 .and. processes <= domain)) then
      if (product(processes) == ranks .and. halo >= 1 .and. halo <= 99 .and. steps >= 0) return
    end if
    if (rank == 0) write (error_unit, '(a/a)') 'usage: belay_example_heat3d PX PY PZ HALO STEPS', &
      'PX PY PZ are at most 26 24 14, and multiply to the number of ranks. HALO is 1 to 99.'
    call MPI_Finalize()
    stop 2
  end subroutine

  subroutine decompose()
    integer :: place(3)

    call MPI_Cart_create(MPI_COMM_WORLD, 3, processes, [.true., .true., .true.], .false., grid)
    call MPI_Cart_coords(grid, rank, 3, place)
    low = domain*place/processes + 1
    high = domain*(place + 1)/processes
    allocate (u(low(1) - halo:high(1) + halo, low(2) - halo:high(2) + halo, &
                low(3) - halo:high(3) + halo), source=0.0_real64)
  end subroutine

  subroutine initialise()
    integer :: i, j, k

    do concurrent(i=low(1):high(1), j=low(2):high(2), k=low(3):high(3))
      u(i, j, k) = 1 + 100/(1.0_real64 + (i - 9)**2 + (j - 15)**2 + (k - 5)**2)
    end do
  end subroutine

  ! The stencil needs only the halo's first layer.
  subroutine fill_halo()
    integer :: axis

    do axis = 1, 3
      call shift(axis, 1, high(axis), low(axis) - 1)
      call shift(axis, -1, low(axis), high(axis) + 1)
    end do
  end subroutine

  subroutine shift(axis, direction, sent_layer, received_layer)
    integer, intent(in) :: axis, direction, sent_layer, received_layer
    real(real64), allocatable :: layer(:, :, :)
    integer :: a(3), b(3), from, to

    a = low
    b = high
    a(axis) = sent_layer
    b(axis) = sent_layer
    allocate (layer(a(1):b(1), a(2):b(2), a(3):b(3)))
    layer(:, :, :) = u(a(1):b(1), a(2):b(2), a(3):b(3))
    call MPI_Cart_shift(grid, axis - 1, direction, from, to)
    call MPI_Sendrecv_replace(layer, size(layer), MPI_REAL8, to, 0, from, 0, grid, &
                              MPI_STATUS_IGNORE)
    a(axis) = received_layer
    b(axis) = received_layer
    u(a(1):b(1), a(2):b(2), a(3):b(3)) = layer
  end subroutine

  subroutine diffuse()
    real(real64), allocatable :: next(:, :, :)
    integer :: i, j, k

    allocate (next(low(1):high(1), low(2):high(2), low(3):high(3)))
    do concurrent(i=low(1):high(1), j=low(2):high(2), k=low(3):high(3))
      next(i, j, k) = (((u(i - 1, j, k) + u(i + 1, j, k)) + (u(i, j - 1, k) + u(i, j + 1, k))) + &
                       ((u(i, j, k - 1) + u(i, j, k + 1)) + 2*u(i, j, k)))/8
    end do
    u(low(1):high(1), low(2):high(2), low(3):high(3)) = next
  end subroutine

  subroutine spoil(cell)
    integer, intent(in) :: cell(3)

    if (all(cell >= low .and. cell <= high)) u(cell(1), cell(2), cell(3)) = -1
    has_failed = .true.
  end subroutine

  subroutine print_digest()
    integer(int64), parameter :: primes(2) = [2147483647_int64, 2147483629_int64]
    integer(int64), allocatable :: bits(:, :, :)
    integer(int64) :: hashes(2)
    integer :: i, j, k

    allocate (bits(domain(1), domain(2), domain(3)), source=0_int64)
    do concurrent(i=low(1):high(1), j=low(2):high(2), k=low(3):high(3))
      bits(i, j, k) = transfer(u(i, j, k), 0_int64)
    end do
    call MPI_Allreduce(MPI_IN_PLACE, bits, size(bits), MPI_INTEGER8, MPI_BOR, grid)
    hashes = 0
    do k = 1, domain(3)
      do j = 1, domain(2)
        do i = 1, domain(1)
          hashes = modulo(48271*hashes + modulo(bits(i, j, k), primes), primes)
        end do
      end do
    end do
    if (rank == 0) print '(a,2z8.8)', 'digest ', hashes
  end subroutine

end program
