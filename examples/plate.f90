! A plate warms for 20 steps per launch, and is refined on the way. One step goes wrong and is taken
! back across a refinement. The next launch goes on from the checkpoint, on any number of ranks.
program plate
  use, intrinsic :: iso_fortran_env, only: int64, real64
  use mpi_f08
  use belay
  implicit none

  real(real64), allocatable, target :: heat(:, :)
  real(real64), target :: time = 0
  type(belay_registry) :: state
  type(belay_options) :: options
  type(belay_service) :: service
  integer(int64) :: first
  integer :: rank, ranks, attempt, columns

  call MPI_Init()
  call MPI_Comm_rank(MPI_COMM_WORLD, rank)
  call MPI_Comm_size(MPI_COMM_WORLD, ranks)
  allocate (heat(4, 12/ranks), source=1.0_real64)

  call belay_create(state)
  call belay_bind(state, 'heat', heat, details='checks=positive')
  call belay_bind(state, 'time', time)

  call belay_create(options)
  call belay_set_option(options, 'disk.directory', 'backups')
  call belay_set_option(options, 'disk.every', '10')
  call belay_create(service, MPI_COMM_WORLD, state, options)
  call belay_destroy(options)

  call belay_resume(service)
  call belay_get(state, 'heat', heat)
  first = belay_step(service)

  attempt = 0
  do while (belay_step(service) < first + 20)
    if (belay_step(service) == first + 5) call refine()
    heat = heat + 0.5_real64
    time = time + 0.25_real64
    if (belay_step(service) == 5 .and. attempt == 0 .and. rank == 0) heat(2, 3) = -1

    call belay_finish_step(service, attempt)
    if (attempt > 0) then
      call belay_get(state, 'heat', heat)
      if (rank == 0) print '(a,i0,a,i0)', 'taken back to ', size(heat, 1), ' x ', size(heat, 2)
    end if
  end do
  call belay_close(service)

  call MPI_Allreduce(size(heat, 2), columns, 1, MPI_INTEGER, MPI_SUM, MPI_COMM_WORLD)
  if (rank == 0) print '(a,f0.1,a,i0,a,i0,a,f0.1)', 'time ', time, ': ', size(heat, 1), ' x ', &
    columns, ' cells at ', sum(heat)/size(heat)
  call belay_destroy(service)
  call belay_destroy(state)
  call MPI_Finalize()

contains

  subroutine refine()
    real(real64), allocatable :: finer(:, :)
    integer :: i, j
    allocate (finer(2*size(heat, 1), 2*size(heat, 2)))
    do concurrent(i=1:size(finer, 1), j=1:size(finer, 2))
      finer(i, j) = heat((i + 1)/2, (j + 1)/2)
    end do
    call move_alloc(finer, heat)
    call belay_bind(state, 'heat', heat)
  end subroutine
end program
