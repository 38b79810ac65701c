! Data directives that list several members of structures. An array's name says how many elements it has.
program member_order
  type fields
    real(8), allocatable :: n10(:), n20(:), n30(:)
    real(8), pointer :: n40(:)
    real(8) :: n2(2), n3(3)
  end type
  type tiled
    type(fields), allocatable :: tiles(:)
    real(8), allocatable :: n50(:), n60(:)
  end type
  type(fields) :: f
  type(tiled) :: t
  real(8), allocatable :: n70(:), n80(:)
  allocate(f%n10(10), f%n20(20), f%n30(30), f%n40(40), t%n50(50), t%n60(60), n70(70), n80(80), t%tiles(1))
  allocate(t%tiles(1)%n10(10), t%tiles(1)%n20(20), t%tiles(1)%n30(30))
  !$acc enter data copyin(f%n30, n80, f%n10, f%n40, n70, f%n20) ! names 6
  !$acc update self(f%n20, n70, f%n40, f%n10) ! names 4
  !$acc exit data copyout(f%n30, n70, f%n10, f%n40, f%n20, n80) ! names 2
  !$acc data copyin(t%tiles(1)%n30, t%n60, t%tiles(1)%n10) create(t%tiles(1)%n20) copyin(n70, t%n50) ! names 5
  !$acc end data
  !$acc data copyin(f%n3, n70, f%n2, f%n10) ! names 1
  !$acc end data
  !$acc enter data copyin(f%n2, f%n3, n70)
  !$acc exit data copyout(f%n3, n70, f%n2)
  !$acc data copyin(f%n20, t%n60, n80, f%n10, t%n50) ! names 1
  !$acc end data
end
