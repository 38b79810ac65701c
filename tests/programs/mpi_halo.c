// Sends a result of the device's through MPI to itself, and uses it on the device. The argument names an
// update to leave out: "fetch" or "send".
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { COUNT = 8 };
static double sent[COUNT], received[COUNT];

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  int total = 0;
#pragma acc data copyin(sent, received)
  {
#pragma acc parallel loop
    for (int i = 0; i < COUNT; i++) sent[i] = 1;
    if (strcmp(argv[1], "fetch") != 0) {
#pragma acc update self(sent)
    }
    MPI_Request request;
    MPI_Irecv(received, COUNT, MPI_DOUBLE, 0, 0, MPI_COMM_SELF, &request);
    MPI_Send(sent, COUNT, MPI_DOUBLE, 0, 0, MPI_COMM_SELF); // sends
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (strcmp(argv[1], "send") != 0) {
#pragma acc update device(received)
    }
#pragma acc parallel loop reduction(+ : total)
    for (int i = 0; i < COUNT; i++) total += (int)received[i]; // uses what came
  }
  printf("%d\n", total);
  return MPI_Finalize();
}
