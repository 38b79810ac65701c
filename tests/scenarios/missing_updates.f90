! build: gfortran -g -O1 -fopenacc -foffload=disable {flags}
module grid
  implicit none
  integer, parameter :: n = 200
  real(8) :: rate = 1
  !$acc declare copyin(rate)
  type field
    real(8), allocatable :: now(:, :), next(:, :)
  end type
contains
  subroutine advance(now, next)
    real(8) :: now(n, 0:n + 1), next(n, 0:n + 1), flow
    integer :: i, j
    !$acc parallel loop collapse(2) present(now, next) private(flow)
    do j = 1, n
      do i = 1, n
        flow = now(i, j - 1) + now(i, j + 1) ! expect(upper_halo_not_sent): missing-update message~f%now
        next(i, j) = flow * rate ! expect(module_variable_not_sent): missing-update message~rate
      end do
    end do
    !$acc parallel loop collapse(2) present(now, next)
    do j = 1, n
      do i = 1, n
        now(i, j) = next(i, j)
      end do
    end do
  end subroutine

  subroutine wrap_round(now, sends_upper, waits)
    real(8) :: now(n, 0:n + 1)
    logical :: sends_upper, waits
    !$acc update self(now(:, 1:1))
    !$acc update self(now(:, n:n)) async(1) ! expect(update_not_awaited): stream-race
    if (waits) then
      !$acc wait(1)
    end if
    now(:, 0) = now(:, n)
    now(:, n + 1) = now(:, 1)
    !$acc wait(1)
    !$acc update device(now(:, 0:0))
    !$acc update device(now(:, n + 1:n + 1)) if(sends_upper)
  end subroutine
end module

program cases
  use grid
  implicit none
  type(field) :: f
  character(64) :: name
  integer :: step
  call get_command_argument(1, name)
  select case (name)
  case ('halos_exchanged')
  case ('upper_halo_not_sent')
  case ('module_variable_not_sent')
  case ('update_not_awaited')
  case ('result_not_fetched')
  case default
    stop 99
  end select
  allocate(f%now(n, 0:n + 1), f%next(n, 0:n + 1))
  call random_number(f%now)
  rate = 0.4d0
  !$acc update device(rate) if(name /= 'module_variable_not_sent')
  !$acc enter data copyin(f)
  !$acc enter data copyin(f%now) create(f%next)
  do step = 1, 5
    call wrap_round(f%now, name /= 'upper_halo_not_sent', name /= 'update_not_awaited')
    call advance(f%now, f%next)
  end do
  !$acc update self(f%now) if(name /= 'result_not_fetched')
  print *, f%now(:, n / 2) ! expect(result_not_fetched): missing-update
  !$acc exit data delete(f%now, f%next)
  !$acc exit data delete(f)
  deallocate(f%now, f%next)
end program
