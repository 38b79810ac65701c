! On two ranks, passes a result of the device's through each collective, and uses what comes on the device.
! Rank 0 is the root. The argument names the updates to leave out: "fetch" or "send".
program mpi_collectives
  use MPI_MODULE
  implicit none
  integer, parameter :: n = 4, counts(2) = [n, n], offsets(2) = [n, 0]
  integer :: sent(2 * n), received(2 * n), rank, kind, status
  character(8) :: left_out
  call get_command_argument(1, left_out)
  call MPI_Init(status)
  call MPI_Comm_rank(MPI_COMM_WORLD, rank, status)
  do kind = 1, 12
    call pass_on(kind)
  end do
  call MPI_Finalize(status)
contains
  subroutine pass_on(kind)
    integer, intent(in) :: kind
    integer :: i, total
    sent = 0; received = 0; total = 0
    !$acc data copyin(sent, received)
    !$acc parallel loop
    do i = 1, 2 * n
      sent(i) = i + 100 * rank
    end do
    !$acc update self(sent) if(left_out /= 'fetch')
    associate (world => MPI_COMM_WORLD, int => MPI_INTEGER)
      select case (kind) ! each line ends with the ranks that read `sent`, and those that write `received`
      case (1); if (rank == 0) call MPI_Bcast(sent, n, int, 0, world, status) ! ranks 0 -
        if (rank == 1) call MPI_Bcast(received, n, int, 0, world, status) ! ranks - 1
      case (2); call MPI_Reduce(sent, received, n, int, MPI_SUM, 0, world, status) ! ranks 01 0
      case (3); call MPI_Allreduce(sent, received, n, int, MPI_SUM, world, status) ! ranks 01 01
      case (4); call MPI_Allreduce(MPI_IN_PLACE, sent, n, int, MPI_SUM, world, status) ! ranks 01 -
      case (5); call MPI_Gather(sent, n, int, received, n, int, 0, world, status) ! ranks 01 0
      case (6); call MPI_Gatherv(sent, n, int, received, counts, offsets, int, 0, world, status) ! ranks 01 0
      case (7); call MPI_Allgather(sent, n, int, received, n, int, world, status) ! ranks 01 01
      case (8); call MPI_Allgatherv(sent, n, int, received, counts, offsets, int, world, status) ! ranks 01 01
      case (9); call MPI_Scatter(sent, n, int, received, n, int, 0, world, status) ! ranks 0 01
      case (10); call MPI_Scatterv(sent, counts, offsets, int, received, n, int, 0, world, status) ! ranks 0 01
      case (11); call MPI_Alltoall(sent, n, int, received, n, int, world, status) ! ranks 01 01
      case (12); call MPI_Alltoallv(sent, counts, offsets, int, received, counts, offsets, int, world, status) ! ranks 01 01
      end select
    end associate
    !$acc update device(received) if(left_out /= 'send')
    !$acc parallel loop reduction(+ : total)
    do i = 1, 2 * n
      total = total + received(i)
    end do
    !$acc end data
    if (rank == 0) print *, total
  end subroutine
end
