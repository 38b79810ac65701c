// Gives MPI the device addresses of two arrays, to pass a result from one to the other, and prints what came.
// The argument is "nothing", or "fetch" to leave out the update, or "kept" to use the addresses after their
// region.
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { COUNT = 8 };
static double sent[COUNT], received[COUNT];

static void pass(const double *from, double *to) {
  MPI_Sendrecv(from, COUNT, MPI_DOUBLE, 0, 0, to, COUNT, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, MPI_STATUS_IGNORE);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int keeps_addresses = !strcmp(argv[1], "kept");
  double *from, *to;
  double total = 0;
#pragma acc data create(sent, received)
  {
#pragma acc parallel loop
    for (int i = 0; i < COUNT; i++) sent[i] = 1;
#pragma acc host_data use_device(sent, received)
    {
      from = sent;
      to = received;
      if (!keeps_addresses) pass(from, to);
    }
    if (keeps_addresses) pass(from, to);
#pragma acc parallel loop reduction(+ : total)
    for (int i = 0; i < COUNT; i++) total += received[i];
#pragma acc update self(received) if (strcmp(argv[1], "fetch") != 0)
    printf("%g %g\n", total, received[3]); // prints
  }
  return MPI_Finalize();
}
