// A STAND-IN for the work of cuBLAS, cuBLASLt and NCCL, for tests without a GPU. It is never installed.
//
// It computes nothing. A call launches the kernel that the test has set, through the test's cuLaunchKernel,
// as does the end of an NCCL group. A handle or descriptor is an array of words that the test fills in.
#include <stddef.h>
#include <stdint.h>
#include <string.h>

enum { INVALID_VALUE = 7 };
enum { HANDLE_STREAM, HANDLE_POINTER_MODE };
enum { COMMUNICATOR_RANK, COMMUNICATOR_SIZE };
typedef const uint64_t *words;

// Tests set these. The kernel is given the two arguments, and there is no launch without a kernel.
int (*stand_in_launch)(uint64_t, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned, unsigned,
                       uint64_t, void **, void **);
uint64_t stand_in_kernel, stand_in_arguments[2];

static int group_depth;

static int launch(uint64_t stream) {
  void *arguments[] = {stand_in_arguments, stand_in_arguments + 1};
  return stand_in_kernel ? stand_in_launch(stand_in_kernel, 1, 1, 1, 32, 1, 1, 0, stream, arguments, NULL)
                         : 0;
}

int cublasGetStream_v2(words handle, uint64_t *stream) { return *stream = handle[HANDLE_STREAM], 0; }
int cublasGetPointerMode_v2(words handle, int *mode) { return *mode = (int)handle[HANDLE_POINTER_MODE], 0; }
int cublasSetWorkspace_v2(void) { return 0; }

#define ROUTINE(name)                                                                                        \
  int name(words handle) { return launch(handle[HANDLE_STREAM]); }
// clang-format off
ROUTINE(cublasSscal_v2) ROUTINE(cublasSdot_v2) ROUTINE(cublasSaxpy_v2) ROUTINE(cublasScopy_v2_64)
ROUTINE(cublasSgbmv_v2) ROUTINE(cublasStrsv_v2) ROUTINE(cublasSsyrk_v2) ROUTINE(cublasSgemmBatched)
ROUTINE(cublasGemmStridedBatchedEx) ROUTINE(cublasSgemm_v2_64)
    // clang-format on

    // It goes on to its own twin, through the loader.
    int cublasSgemm_v2(words handle, int transa, int transb, int m, int n, int k, void *alpha, void *a,
                       int lda, void *b, int ldb, void *beta, void *c, int ldc) {
  int (*volatile twin)(words, int, int, long, long, long, void *, void *, long, void *, long, void *, void *,
                       long) = (void *)cublasSgemm_v2_64;
  return ldc < m ? INVALID_VALUE : twin(handle, transa, transb, m, n, k, alpha, a, lda, b, ldb, beta, c, ldc);
}

// As cuSOLVER does, it calls cuBLAS for its own ends.
int stand_in_solve(words handle, void *scratch) {
  static const float one = 1;
  int (*volatile scale)(words, int, const float *, void *, int) = (void *)cublasSscal_v2;
  return scale(handle, 4, &one, scratch, 1) + 0 * launch(handle[HANDLE_STREAM]);
}

static int get_attribute(words descriptor, int attribute, void *value, size_t bytes) {
  memcpy(value, descriptor + attribute, bytes);
  return 0;
}
int cublasLtMatmulDescGetAttribute(words descriptor, int attribute, void *value, size_t bytes) {
  return get_attribute(descriptor, attribute, value, bytes);
}
int cublasLtMatrixLayoutGetAttribute(words descriptor, int attribute, void *value, size_t bytes) {
  return get_attribute(descriptor, attribute, value, bytes);
}
int cublasLtMatmul(void) { return launch(0); }

int ncclCommUserRank(words communicator, int *rank) {
  return *rank = (int)communicator[COMMUNICATOR_RANK], 0;
}
int ncclCommCount(words communicator, int *size) { return *size = (int)communicator[COMMUNICATOR_SIZE], 0; }
int ncclGroupStart(void) { return group_depth++, 0; }
int ncclGroupEnd(void) { return --group_depth ? 0 : launch(0); }

#define OPERATION(name)                                                                                      \
  int name(void) { return group_depth ? 0 : launch(0); }
// clang-format off
OPERATION(ncclAllReduce) OPERATION(ncclReduce) OPERATION(ncclReduceScatter) OPERATION(ncclBroadcast)
OPERATION(ncclBcast) OPERATION(ncclAllGather) OPERATION(ncclGather) OPERATION(ncclScatter)
OPERATION(ncclAlltoAll) OPERATION(ncclSend) OPERATION(ncclRecv)
    // clang-format on
