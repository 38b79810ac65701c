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
