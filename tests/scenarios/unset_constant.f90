! A constant has no symbol, so its name must come from the directive.
! build: gfortran -g -fopenacc -foffload=disable {flags}
program cases
  implicit none
  character(64) :: name
  call get_command_argument(1, name)
  select case (name)
  case ('constant_is_created')
    call scale(0.5d0, .false.)
  case ('constant_is_sent')
    call scale(0.5d0, .true.)
  case default
    stop 99
  end select
contains
  subroutine scale(factor, is_sent)
    real(8) :: factor, a(8)
    logical :: is_sent
    integer :: i
    !$acc data create(factor)
    !$acc update device(factor) if(is_sent)
    !$acc parallel loop copyout(a) present(factor)
    do i = 1, 8
      a(i) = factor * i ! expect(constant_is_created): uninitialized-read variables=['factor']
    end do
    !$acc end data
  end subroutine
end program
