! Module procedures, dummy arrays and declared allocatables.
! build: gfortran -g -O0 -fopenacc -foffload=disable
! build: gfortran -g -O2 -fopenacc -foffload=disable
! gpu-build: gfortran -g -O0 -fopenacc -foffload=nvptx-none -foffload-options=nvptx-none=-Wa,--no-verify
module solver
  use openacc
  implicit none
  real(8), allocatable :: declared(:)
  !$acc declare create(declared)
  type cell
    real(8), allocatable :: v(:)
  end type
contains
  subroutine to_device(values)
    real(8) :: values(:)
    !$acc enter data copyin(values)
  end subroutine

  subroutine from_device(values)
    real(8) :: values(:)
    !$acc exit data copyout(values)
  end subroutine

  subroutine with_scratch(n)
    integer :: n
    real(8), allocatable :: scratch(:)
    allocate(scratch(n))
    !$acc enter data create(scratch) ! expect(deallocated_on_return): stale-mapping count=1 location~solver::with_scratch
  end subroutine

  subroutine with_component(unmap)
    logical :: unmap
    type(cell) :: c
    allocate(c%v(100))
    !$acc enter data copyin(c%v) ! expect(component_deallocated): stale-mapping count=1 bytes=800
    if (unmap) then
      !$acc exit data delete(c%v)
    end if
  end subroutine
end module

program cases
  use solver
  implicit none
  real(8), allocatable :: a(:)
  real(8) :: kept(100)
  character(64) :: name
  call get_command_argument(1, name)
  allocate(a(100))
  select case (name)
  case ('through_dummy_arrays')
    call to_device(a)
    call from_device(a)
  case ('routines')
    call acc_create(a)
    call acc_copyin(a(1), 800)
    if (acc_is_present(a)) call acc_update_self(a)
    call acc_delete(a)
    call acc_copyout(a, 800_8)
  case ('deallocated_on_return')
    call with_scratch(100)
  case ('component_deallocated')
    call with_component(.false.)
  case ('component_unmapped')
    call with_component(.true.)
  case ('main_variable_kept')
    !$acc enter data create(kept) ! expect(main_variable_kept): leak severity=warning
  case ('declared_allocatable') ! may-die(declared_allocatable)
    allocate(declared(10))
    !$acc update device(declared) ! expect(declared_allocatable): absent-mapping hint~compiler
    call acc_update_self(declared)
  case ('pretending') ! options(pretending): --pretend-device
    if (acc_get_num_devices(acc_device_nvidia) < 1 .or. acc_is_present(a)) stop 1
    call acc_copyin(a) ! expect(pretending): stale-mapping
  case default
    stop 99
  end select
  deallocate(a)
end program
