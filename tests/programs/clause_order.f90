! Ten directives that each copy three arrays of different sizes.
program clause_order
  real(8), allocatable :: a(:)
  real(8) :: b(20)
  real(8), pointer :: c(:)
  integer :: i
  allocate(a(10), c(30))
  a = 0; b = 0; c = 0
  !$acc enter data copyin(a, b) copyin(c)
  !$acc update self(c) host(a, b)
  !$acc exit data copyout(b, a, c)
  !$acc parallel copy(a, b, c)
  a(1) = b(1) + c(1)
  !$acc end parallel
  !$acc parallel loop copyin(a(1:10), b) &
  !$acc copyout(c)
  do i = 1, 10
    c(i) = a(i) + b(i)
  end do
  !$omp target enter data map(to: a, b) map(always, to: c) device(0)
  !$omp target update from(a, b, c)
  !$omp target exit data map(from: a, b, c)
  !$omp target map(a, b, c)
  a(1) = b(1) + c(1)
  !$omp end target
  !$omp target teams distribute parallel do map(tofrom: a, b, c)
  do i = 1, 10
    c(i) = a(i) + b(i)
  end do
  deallocate(a, c)
end
