! The host changes b inside a data region, and never sends it.
program unsent_input
  real(8) :: a(100), b(100), c(100)
  integer :: i
  b = 0; c = 1
  !$acc data copyout(a) copyin(b, c)
  b = 2
  !$acc parallel loop present(a, b, c)
  do i = 1, 100
    a(i) = b(i) + c(i)
  end do
  !$acc end data
  print *, a(1)
end
