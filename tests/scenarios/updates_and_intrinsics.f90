! Arrays that only libgfortran reads or writes on the host.
! build: gfortran -g -fopenacc -foffload=disable {flags}
program cases
  implicit none
  real(8) :: a(8, 8), b(8, 8), row(8), part(12), total
  character(64) :: name
  integer :: i
  call get_command_argument(1, name)
  a = 1; b = 1; total = 0
  !$acc data copyin(a, b)
  !$acc parallel loop
  do i = 1, 8
    a(i, 5) = i + 1
  end do
  select case (name)
  case ('result_reshaped')
    part = reshape(a(1:8:2, 4:6), [12]) ! expect(result_reshaped): missing-update
  case ('other_columns_reshaped')
    part = reshape(a(1:8:2, 1:3), [12])
  case ('result_summed_by_rows')
    row = sum(a, 2) ! expect(result_summed_by_rows): missing-update
  case ('result_multiplied')
    row = matmul(b(1, :), a) ! expect(result_multiplied): missing-update
  case ('fetched_result_shifted_and_sent')
    !$acc update self(a)
    b = cshift(a, 1, 2)
    !$acc update device(b)
  case ('random_input_not_sent')
    call random_number(b) ! relate(random_input_not_sent): written
  case default
    stop 99
  end select
  !$acc parallel loop reduction(+ : total)
  do i = 1, 8
    total = total + b(i, 4) ! expect(random_input_not_sent): missing-update
  end do
  !$acc end data
end program
