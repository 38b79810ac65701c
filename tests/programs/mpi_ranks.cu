// Every rank sums a number from its device. Rank 1 frees its block only if there is an argument.
#include <mpi.h>

int main(int argc, char **argv) {
  int rank, sum, *block;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  cudaMalloc(&block, sizeof rank);
  cudaMemcpy(block, &rank, sizeof rank, cudaMemcpyDefault);
  cudaMemcpy(&sum, block, sizeof sum, cudaMemcpyDefault);
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, MPI_INT, MPI_SUM, MPI_COMM_WORLD);
  if (rank != 1 || argc > 1) cudaFree(block);
  MPI_Finalize();
  return sum != 1;
}
