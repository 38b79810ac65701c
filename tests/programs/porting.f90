program porting
  real(8), allocatable :: a(:), b(:), c(:)
  integer :: i
  allocate(a(100), b(100), c(100))
  a = 0; b = 0; c = 0
  !$acc enter data copyin(b, c)
  !$acc parallel loop present(a) & ! (a is not there)
  !$acc& present(b(1:100), c)
  do i = 1, 100
    a(i) = b(i) + c(i)
  end do
  !$acc exit data delete(b, c)
end
