// The handles of cuDNN and NCCL, which are installed apart from the toolkit.
// build: nvcc -g -O1 -arch=native -lcudnn -lnccl
#include "case.h"
#include <cudnn.h>
#include <nccl.h>

#define OK(call) if (int code = (call)) fprintf(stderr, "line %d: %d\n", __LINE__, code), exit(9)

NOINLINE static void network(bool release) {
  cudnnHandle_t handle;
  OK(cudnnCreate(&handle)); // expect(cudnn_leaked): leak resource=library-handle count=1
  if (release) OK(cudnnDestroy(handle));
}
CASE(cudnn_leaked) { network(false); }
CASE(cudnn_released) { network(true); }

NOINLINE static void collective(bool release) {
  ncclUniqueId id; ncclComm_t by_rank, all; float *p;
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  OK(cudaMalloc(&p, 1024)); OK(ncclGetUniqueId(&id));
  OK(ncclCommInitRank(&by_rank, 1, id, 0)); // expect(nccl_leaked): leak resource=library-handle count=1
  OK(ncclCommInitAll(&all, 1, NULL));       // expect(nccl_leaked): leak resource=library-handle count=1
  OK(ncclAllReduce(p, p, 256, ncclFloat, ncclSum, by_rank, 0));
  OK(cudaFree(p));
  if (release) { OK(ncclCommDestroy(by_rank)); OK(ncclCommDestroy(all)); }
}
CASE(nccl_leaked) { collective(false); }
CASE(nccl_released) { collective(true); }

static void wait_for(ncclComm_t communicator) {
  ncclResult_t state = ncclInProgress;
  while (state == ncclInProgress) OK(ncclCommGetAsyncError(communicator, &state));
  OK(state);
}

// A child's handle comes when its group ends, or when its parent's work does. Each may get the last one's address.
NOINLINE static void split(bool blocking, bool release) {
  ncclUniqueId id; ncclComm_t parent; ncclConfig_t config = NCCL_CONFIG_INITIALIZER;
  config.blocking = blocking;
  setenv("NCCL_SOCKET_IFNAME", "lo", 1);
  OK(cudaFree(0)); OK(ncclGetUniqueId(&id));
  ncclCommInitRankConfig(&parent, 1, id, 0, &config);
  wait_for(parent);
  for (int i = 0; i < 3; i++) {
    ncclComm_t child;
    ncclGroupStart();
    ncclCommSplit(parent, 0, 0, &child, NULL); // expect(grouped_split_leaked): leak count=3 expect(non_blocking_split_leaked): leak count=3
    ncclGroupEnd();
    wait_for(parent);
    wait_for(child);
    if (release) ncclCommDestroy(child);
  }
  ncclCommDestroy(parent);
}
CASE(grouped_split_leaked) { split(true, false); }
CASE(grouped_split_released) { split(true, true); }
CASE(non_blocking_split_leaked) { split(false, false); }
CASE(non_blocking_split_released) { split(false, true); }
