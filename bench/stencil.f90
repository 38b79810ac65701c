! A Jacobi stencil over two mapped arrays. usage: stencil SIDE STEPS
program stencil
  implicit none
  real(8), allocatable :: now(:, :), next(:, :)
  character(16) :: word
  integer :: n, steps, step
  call get_command_argument(1, word)
  read (word, *) n
  call get_command_argument(2, word)
  read (word, *) steps
  allocate (now(0:n + 1, 0:n + 1), next(0:n + 1, 0:n + 1))
  now = 0
  now(:, 0) = 1
  next = now
  !$acc data copy(now) copyin(next)
  do step = 1, steps
    call advance(now, next, n)
    call advance(next, now, n)
  end do
  !$acc end data
  print *, sum(now)
  deallocate (now, next)
contains
  subroutine advance(old, new, n)
    integer, intent(in) :: n
    real(8) :: old(0:n + 1, 0:n + 1), new(0:n + 1, 0:n + 1)
    integer :: i, j
    !$acc parallel loop present(old, new)
    do j = 1, n
      !$acc loop
      do i = 1, n
        new(i, j) = 0.25d0*(old(i - 1, j) + old(i + 1, j) + old(i, j - 1) + old(i, j + 1))
      end do
    end do
  end subroutine
end program
