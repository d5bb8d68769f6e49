! With a fresh start, saves on levels 1 and 4 and ends as a killed job would. Otherwise, recovers.
program fti_fortran_test
  use, intrinsic :: iso_c_binding
  use, intrinsic :: iso_fortran_env
  use mpi, only: MPI_COMM_WORLD, MPI_Init, MPI_Comm_rank, MPI_Comm_size, MPI_Finalize
  use FTI
  implicit none
  type, bind(c) :: particle
    integer(c_int) :: id
    real(c_float) :: x(3)
  end type
  real(real64), pointer :: grid(:, :)
  integer(c_int), pointer :: ids(:)
  integer, target :: step
  logical, target :: flags(2)
  complex(real64), target :: wave
  character(5), target :: words(2)
  type(particle), target :: particles(2)
  integer(int64) :: bytes
  integer :: FTI_COMM_WORLD, rank, ranks, err, status, particle_type, id

  call MPI_Init(err)
  FTI_COMM_WORLD = MPI_COMM_WORLD
  call FTI_Init('config.fti  ', FTI_COMM_WORLD, err)
  call expect(err == FTI_SCES, 'a start')
  call MPI_Comm_rank(FTI_COMM_WORLD, rank, err)
  call MPI_Comm_size(FTI_COMM_WORLD, ranks, err)
  allocate (grid(3, 2 + rank))
  call clear()
  particle_type = FTI_InitCompositeType('particle', c_sizeof(particles(1)))
  call expect(FTI_AddScalarField(particle_type, 'id', FTI_INTEGER4, 0_c_size_t) == FTI_SCES, 'a member')
  call expect(FTI_AddVectorField(particle_type, 'x', FTI_REAL4, 4_c_size_t, 1, [3]) == FTI_SCES, 'a vector')
  call FTI_Protect(0, grid(1, :), err)
  call expect(err == FTI_NSCS, 'a section to be refused')
  ids => particles%id
  call FTI_Protect(0, ids, err)
  call expect(err == FTI_NSCS, 'one member of each to be refused')
  call FTI_Protect(0, grid, err)
  call FTI_Protect(1, step, err)
  call FTI_Protect(2, flags, err)
  call FTI_Protect(3, wave, err)
  call FTI_Protect(4, words, err)
  call FTI_setIDFromString('particles', id)
  call FTI_Protect(id, c_loc(particles), 2, particle_type, err)
  call FTI_SetAttribute(0, 'grid', FTI_ATTRIBUTE_NAME, err)
  call FTI_SetAttribute(0, shape(grid), FTI_ATTRIBUTE_DIM, err)
  call expect(err == FTI_SCES, 'attributes')

  call FTI_Status(status)
  if (status == 0) then
    call FTI_Checkpoint(1, 4, err)
    grid = rank + 0.5_real64
    step = 7
    flags = [.true., .false.]
    wave = (1, 2)
    words = ['first', 'other']
    particles = particle(rank, [1, 2, 3])
    call FTI_InitICP(2, 1, .true., err)
    do id = 0, 5
      call FTI_AddVarICP(id, err)
    end do
    call clear()
    call FTI_FinalizeICP(err)
    call expect(err == FTI_SCES, 'a checkpoint')
  else
    call FTI_GetStoredSize(0, bytes)
    call FTI_RecoverVar(1, err)
    call expect(bytes == 8*size(grid) .and. step == 7, 'one variable')
    call FTI_Snapshot(err)
    call expect(all(nint(2*grid) == 2*rank + 1) .and. flags(1) .and. nint(aimag(wave)) == 2, 'numbers')
    call expect(words(2) == 'other' .and. particles(2)%id == rank .and. nint(particles(2)%x(3)) == 3, 'the rest')
    call FTI_Finalize(err)
  end if
  if (rank == 0) print '(a, i0, a, i0)', 'status ', status, ' on ', ranks
  deallocate (grid)
  call MPI_Finalize(err)

contains

  subroutine clear()
    grid = 0
    step = 0
    flags = .false.
    wave = 0
    words = ''
    particles = particle(-1, 0)
  end subroutine

  subroutine expect(holds, what)
    logical, intent(in) :: holds
    character(*), intent(in) :: what
    if (holds) return
    write (error_unit, '(2a)') 'expected ', what
    error stop 2
  end subroutine
end program
