! Fortran's routines that wait are other functions than C's.
! build: gfortran -g -O1 -fopenacc -foffload=disable
program queues
  use openacc
  implicit none
  real(8), allocatable :: a(:)
  character(64) :: which
  integer :: i, way

  call get_command_argument(1, which)
  allocate(a(4096))
  a = 0
  !$acc enter data copyin(a)
  do way = 1, 4
    !$acc parallel loop present(a) async(1)
    do i = 1, size(a)
      a(i) = way + 0.1d0
    end do
    select case (which)
    case ('not_awaited')
      call acc_wait(3)
    case ('awaited')
      if (way == 1) call acc_wait(1)
      if (way == 2) call acc_wait_all()
      if (way == 3) call acc_wait_async(1, 2)
      if (way == 4) then
        do while (.not. acc_async_test(1))
        end do
      end if
    end select
    !$acc update self(a) async(2) ! expect(not_awaited): stream-race hint~!$acc
    !$acc wait
  end do
  !$acc exit data delete(a)
  deallocate(a)
end program
