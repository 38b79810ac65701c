// Each argument is a rank's conduct: how many blocks it leaks, "slow", "crash", or "idle" for no use of a
// device.
#include <mpi.h>
#include <openacc.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
  int rank;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  const char *conduct = rank + 1 < argc ? argv[rank + 1] : "0";
  int uses_device = strcmp(conduct, "idle") != 0;
  if (uses_device) acc_free(acc_malloc(100));
  for (long left = strtol(conduct, NULL, 10); left > 0; left--) acc_malloc(1000); // the leak
  MPI_Barrier(MPI_COMM_WORLD);
  if (!strcmp(conduct, "crash")) abort();
  MPI_Finalize();
  if (!strcmp(conduct, "slow")) sleep(3);
  if (uses_device) acc_free(acc_malloc(100));
}
