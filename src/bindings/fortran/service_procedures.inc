! The options' and the service's part of the module belay.

  subroutine create_options(options, stat)
    type(belay_options), intent(out) :: options
    integer, intent(out), optional :: stat
    call report(c_options_create(options%handle), stat)
  end subroutine

  subroutine destroy_options(options)
    type(belay_options), intent(inout) :: options
    call c_options_destroy(options%handle)
    options%handle = c_null_ptr
  end subroutine

  subroutine run_log(severity, message, context) bind(c, name='')
    integer(c_int), value :: severity
    type(c_ptr), value :: message, context
    type(callback), pointer :: own
    character(:), allocatable :: text
    call c_f_pointer(context, own)
    call copy_text(message, text)
    call own%log(severity, text)
  end subroutine

  subroutine belay_set_logger(options, log, stat)
    type(belay_options), intent(in) :: options
    procedure(log_subroutine) :: log
    integer, intent(out), optional :: stat
    call add_callback(loggers)
    loggers%log => log
    call report(c_set_logger(options%handle, c_funloc(run_log), c_loc(loggers)), stat)
  end subroutine

  subroutine configure(options, comm, file, stat)
    type(belay_options), intent(in) :: options
    integer, intent(in) :: comm
    character(*), intent(in), optional :: file
    integer, intent(out), optional :: stat
    call report(c_configure(options%handle, comm, c_text_or_empty(file)), stat)
  end subroutine

  subroutine configure_f08(options, comm, file, stat)
    type(belay_options), intent(in) :: options
    type(MPI_Comm), intent(in) :: comm
    character(*), intent(in), optional :: file
    integer, intent(out), optional :: stat
    call configure(options, comm%MPI_VAL, file, stat)
  end subroutine

  subroutine create_service(service, comm, registry, options, stat)
    type(belay_service), intent(out) :: service
    integer, intent(in) :: comm
    type(belay_registry), intent(in) :: registry
    type(belay_options), intent(in), optional :: options
    integer, intent(out), optional :: stat
    type(c_ptr) :: chosen
    chosen = c_null_ptr
    if (present(options)) chosen = options%handle
    call report(c_service_create(comm, registry%handle, chosen, service%handle), stat)
  end subroutine

  subroutine create_service_f08(service, comm, registry, options, stat)
    type(belay_service), intent(out) :: service
    type(MPI_Comm), intent(in) :: comm
    type(belay_registry), intent(in) :: registry
    type(belay_options), intent(in), optional :: options
    integer, intent(out), optional :: stat
    call create_service(service, comm%MPI_VAL, registry, options, stat)
  end subroutine

  subroutine destroy_service(service)
    type(belay_service), intent(inout) :: service
    
    call c_service_destroy(service%handle)
    service%handle = c_null_ptr
    call free_callbacks(service%callbacks)
  end subroutine

  integer(c_int) function run_check(context) bind(c, name='')
    type(c_ptr), value :: context
    type(callback), pointer :: own
    call c_f_pointer(context, own)
    run_check = merge(1, 0, own%check())
  end function

  subroutine run_add_terms(sum, context) bind(c, name='')
    type(c_ptr), value :: sum, context
    type(callback), pointer :: own
    call c_f_pointer(context, own)
    call own%add_terms(belay_sum(sum))
  end subroutine

  subroutine belay_add_check(service, name, check, stat)
    type(belay_service), intent(inout) :: service
    character(*), intent(in) :: name
    procedure(check_function) :: check
    integer, intent(out), optional :: stat
    call add_callback(service%callbacks)
    service%callbacks%check => check
    call report(c_add_check(service%handle, c_text(name), c_funloc(run_check), &
                            c_loc(service%callbacks)), stat)
  end subroutine

  pure function tolerances(relative, absolute)
    real(c_double), intent(in), optional :: relative, absolute
    real(c_double) :: tolerances(2)

    tolerances = [1e-9_c_double, 0.0_c_double]
    if (present(relative)) tolerances(1) = relative
    if (present(absolute)) tolerances(2) = absolute
  end function

  ! `weights` has a name, or blanks, for each of the arrays. The table's first weight is for 0.
  subroutine belay_conserve_sum(service, name, arrays, component, weights, weight_table, &
                                relative, absolute, stat)
    type(belay_service), intent(in) :: service
    character(*), intent(in) :: name, arrays(:)
    character(*), intent(in), optional :: component, weights(size(arrays))
    real(c_double), intent(in), optional :: weight_table(:), relative, absolute
    integer, intent(out), optional :: stat
    character(kind=c_char), allocatable, target :: texts(:, :, :)
    real(c_double), allocatable, target :: table(:)
    type(c_terms) :: terms(size(arrays))
    real(c_double) :: tolerance(2)
    integer :: at, longest

    longest = max(len(arrays), len(c_text_or_empty(component)))
    if (present(weights)) longest = max(longest, len(weights))
    allocate (texts(longest + 1, 3, size(arrays)), source=c_null_char)
    if (present(weight_table)) table = [weight_table, 0.0_c_double]
    do at = 1, size(arrays)
      terms(at) = c_terms(c_loc(texts(1, 1, at)), c_loc(texts(1, 2, at)), c_loc(texts(1, 3, at)))
      call spell(arrays(at), texts(:, 1, at))
      if (present(component)) call spell(component, texts(:, 2, at))
      if (present(weights)) call spell(weights(at), texts(:, 3, at))
      if (.not. present(weight_table)) cycle
      terms(at)%weight_table = c_loc(table(1))
      terms(at)%table_size = size(weight_table)
    end do
    tolerance = tolerances(relative, absolute)
    call report(c_conserve_sum(service%handle, c_text(name), terms, size(terms, kind=c_size_t), &
                               tolerance(1), tolerance(2)), stat)
  contains
    subroutine spell(text, letters)
      character(*), intent(in) :: text
      character(kind=c_char), intent(inout) :: letters(:)

      letters(:len_trim(text)) = transfer(trim(text), letters, len_trim(text))
    end subroutine
  end subroutine

  integer(c_int) function run_event(context) bind(c, name='')
    type(c_ptr), value :: context
    type(callback), pointer :: own

    call c_f_pointer(context, own)
    call own%event()
    run_event = 0
  end function

  subroutine belay_on_fault(service, event, stat)
    type(belay_service), intent(inout) :: service
    procedure(event_subroutine) :: event
    integer, intent(out), optional :: stat

    call add_callback(service%callbacks)
    service%callbacks%event => event
    call report(c_on_fault(service%handle, c_funloc(run_event), c_loc(service%callbacks)), stat)
  end subroutine

  subroutine belay_on_rollback(service, event, stat)
    type(belay_service), intent(inout) :: service
    procedure(event_subroutine) :: event
    integer, intent(out), optional :: stat
    call add_callback(service%callbacks)
    service%callbacks%event => event
    call report(c_on_rollback(service%handle, c_funloc(run_event), c_loc(service%callbacks)), stat)
  end subroutine

  subroutine belay_before_capture(service, event, stat)
    type(belay_service), intent(inout) :: service
    procedure(event_subroutine) :: event
    integer, intent(out), optional :: stat

    call add_callback(service%callbacks)
    service%callbacks%event => event
    call report(c_before_capture(service%handle, c_funloc(run_event), c_loc(service%callbacks)), stat)
  end subroutine

  subroutine belay_conserve(service, name, terms, relative, absolute, stat)
    type(belay_service), intent(inout) :: service
    character(*), intent(in) :: name
    procedure(terms_subroutine) :: terms
    real(c_double), intent(in), optional :: relative, absolute
    integer, intent(out), optional :: stat
    real(c_double) :: tolerance(2)

    tolerance = tolerances(relative, absolute)
    call add_callback(service%callbacks)
    service%callbacks%add_terms => terms
    call report(c_conserve(service%handle, c_text(name), c_funloc(run_add_terms), &
                           c_loc(service%callbacks), tolerance(1), tolerance(2)), stat)
  end subroutine

  subroutine add_term(sum, term, stat)
    type(belay_sum), intent(in) :: sum
    real(c_double), intent(in) :: term
    integer, intent(out), optional :: stat
    call add_terms(sum, [term], stat)
  end subroutine

  subroutine add_terms(sum, terms, stat)
    type(belay_sum), intent(in) :: sum
    real(c_double), contiguous, intent(in) :: terms(:)
    integer, intent(out), optional :: stat
    call report(c_sum_add(sum%handle, terms, size(terms, kind=c_size_t)), stat)
  end subroutine

  subroutine belay_start(service, step, stat)
    type(belay_service), intent(in) :: service
    integer(c_int64_t), intent(in), optional :: step
    integer, intent(out), optional :: stat
    call report(c_start(service%handle, long_or(step, 0)), stat)
  end subroutine

  subroutine belay_resume(service, resumed, stat)
    type(belay_service), intent(in) :: service
    logical, intent(out), optional :: resumed
    integer, intent(out), optional :: stat
    integer(c_int) :: found
    call report(c_resume(service%handle, found), stat)
    if (present(resumed)) resumed = found /= 0
  end subroutine

  subroutine belay_try_resume(service, resumed, stat)
    type(belay_service), intent(in) :: service
    logical, intent(out), optional :: resumed
    integer, intent(out), optional :: stat
    integer(c_int) :: found
    call report(c_try_resume(service%handle, found), stat)
    if (present(resumed)) resumed = found /= 0
  end subroutine

  subroutine belay_finish_step(service, attempt, passed, stat)
    type(belay_service), intent(in) :: service
    integer, intent(out) :: attempt
    logical, intent(in), optional :: passed
    integer, intent(out), optional :: stat
    call report(c_finish_step(service%handle, truth_or(passed, .true.), attempt), stat)
  end subroutine

  subroutine belay_check(service, good, passed, stat)
    type(belay_service), intent(in) :: service
    logical, intent(out) :: good
    logical, intent(in), optional :: passed
    integer, intent(out), optional :: stat
    integer(c_int) :: verdict
    call report(c_check(service%handle, truth_or(passed, .true.), verdict), stat)
    good = verdict /= 0
  end subroutine

  subroutine belay_check_group(service, group, good, passed, stat)
    type(belay_service), intent(in) :: service
    character(*), intent(in) :: group
    logical, intent(out) :: good
    logical, intent(in), optional :: passed
    integer, intent(out), optional :: stat
    integer(c_int) :: verdict
    call report(c_check_group(service%handle, c_text(group), truth_or(passed, .true.), verdict), stat)
    good = verdict /= 0
  end subroutine

  subroutine belay_snapshot_group(service, group, good, passed, stat)
    type(belay_service), intent(in) :: service
    character(*), intent(in) :: group
    logical, intent(out) :: good
    logical, intent(in), optional :: passed
    integer, intent(out), optional :: stat
    integer(c_int) :: verdict
    call report(c_snapshot_group(service%handle, c_text(group), truth_or(passed, .true.), verdict), stat)
    good = verdict /= 0
  end subroutine

  integer(c_int) function run_next_event(context) bind(c, name='')
    type(c_ptr), value :: context
    type(callback), pointer :: own
    call c_f_pointer(context, own)
    if (associated(own%next%event)) call own%next%event()
    run_next_event = 0
  end function

  subroutine belay_check_replay(service, step, same, rebuild, stat)
    type(belay_service), intent(in) :: service
    procedure(event_subroutine) :: step
    logical, intent(out) :: same
    procedure(event_subroutine), optional :: rebuild
    integer, intent(out), optional :: stat
    type(callback), target :: stepping, rebuilding
    integer(c_int) :: verdict
    stepping%event => step
    stepping%next => rebuilding
    if (present(rebuild)) rebuilding%event => rebuild
    call report(c_check_replay(service%handle, c_funloc(run_event), c_funloc(run_next_event), &
                               c_loc(stepping), verdict), stat)
    same = verdict /= 0
  end subroutine

  subroutine belay_statistics_table(service, table, stat)
    type(belay_service), intent(in) :: service
    character(:), allocatable, intent(out) :: table
    integer, intent(out), optional :: stat
    type(c_ptr) :: address
    integer(c_int) :: code
    code = c_statistics_table(service%handle, address)
    table = ''
    if (code == belay_ok) call copy_text(address, table)
    call report(code, stat)
  end subroutine

  subroutine belay_snapshot(service, level, step, id, stat)
    type(belay_service), intent(in) :: service
    integer, intent(in), optional :: level
    integer(c_int64_t), intent(in), optional :: step
    integer(c_int64_t), intent(out), optional :: id
    integer, intent(out), optional :: stat
    integer(c_int64_t) :: taken
    call report(c_snapshot(service%handle, int_or(level, belay_level_memory), long_or(step, -1), &
                           taken), stat)
    if (present(id)) id = taken
  end subroutine

  subroutine belay_begin_snapshot(service, level, step, stat)
    type(belay_service), intent(in) :: service
    integer, intent(in), optional :: level
    integer(c_int64_t), intent(in), optional :: step
    integer, intent(out), optional :: stat
    call report(c_begin_snapshot(service%handle, int_or(level, belay_level_memory), &
                                 long_or(step, -1)), stat)
  end subroutine

  subroutine belay_commit_snapshot(service, id, stat)
    type(belay_service), intent(in) :: service
    integer(c_int64_t), intent(out), optional :: id
    integer, intent(out), optional :: stat
    integer(c_int64_t) :: taken
    call report(c_commit_snapshot(service%handle, taken), stat)
    if (present(id)) id = taken
  end subroutine

  subroutine belay_rollback(service, id, stat)
    type(belay_service), intent(in) :: service
    integer(c_int64_t), intent(in), optional :: id
    integer, intent(out), optional :: stat
    call report(c_rollback(service%handle, long_or(id, 0)), stat)
  end subroutine

  ! -1 for a service that has not been created.
  integer(c_int64_t) function belay_step(service)
    type(belay_service), intent(in) :: service
    if (c_step(service%handle, belay_step) /= belay_ok) belay_step = -1
  end function

  integer function belay_stop_reason(service)
    type(belay_service), intent(in) :: service
    if (c_stop_reason(service%handle, belay_stop_reason) /= belay_ok) then
      belay_stop_reason = belay_stop_none
    end if
  end function

  integer function belay_restored_level(service)
    type(belay_service), intent(in) :: service
    if (c_restored_level(service%handle, belay_restored_level) /= belay_ok) then
      belay_restored_level = -1
    end if
  end function

  function belay_fault_reason(service) result(reason)
    type(belay_service), intent(in) :: service
    character(:), allocatable :: reason
    call copy_text(c_fault_reason(service%handle), reason)
  end function
