! The Fortran module. test_marks.py builds it, with gputally.f90, and runs each case.
program scopes
  use, intrinsic :: iso_c_binding
  use gputally
  implicit none
  real(8), allocatable, target :: field(:), table(:)
  character(40) :: chosen
  integer :: round

  call get_command_argument(1, chosen)
  allocate (field(100), table(10))
  print *, gputally_running()
  do round = 1, 2
    call gputally_step()
    call gputally_scope_begin('one run  ')
    !$acc enter data create(field) ! expect(forgets): leak resource=mapping message~run"
    !$acc enter data create(table)
    call gputally_keep(c_loc(table))
    if (chosen /= 'forgets') then
      !$acc exit data delete(field)
    end if
    call gputally_scope_end() ! relate(forgets): scope-ended
  end do
  call exit(0)
end program
