// Each vendor library's handle: used and destroyed, or used and forgotten.
// build: nvcc -g -O1 -arch=native -lcublas -lcublasLt -lcufft -lcusparse -lcusolver -lcurand
#include "case.h"
#include <cublasLt.h>
#include <cublas_v2.h>
#include <cufft.h>
#include <curand.h>
#include <cusolverDn.h>
#include <cusparse.h>

#define OK(call) if (int code = (call)) fprintf(stderr, "line %d: %d\n", __LINE__, code), exit(9)

struct Scratch {
  float *p;
  Scratch() { OK(cudaMalloc(&p, 1 << 22)); OK(cudaMemset(p, 0, 1 << 22)); }
  ~Scratch() { cudaFree(p); }
};

NOINLINE static void blas(bool release) {
  Scratch s; cublasHandle_t kept, other; cublasLtHandle_t light; float one = 1;
  OK(cublasCreate(&other));
  OK(cublasCreate(&kept));    // expect(blas_leaked): leak resource=library-handle count=1
  OK(cublasLtCreate(&light)); // expect(blas_leaked): leak resource=library-handle count=1
  OK(cublasSgemm(kept, CUBLAS_OP_N, CUBLAS_OP_N, 256, 256, 256, &one, s.p, 256, s.p, 256, &one, s.p + 65536, 256));
  OK(cublasDestroy(other));
  if (release) { OK(cublasDestroy(kept)); OK(cublasLtDestroy(light)); }
}
CASE(blas_leaked) { blas(false); }
CASE(blas_released) { blas(true); }

NOINLINE static void fft(bool release) {
  Scratch s; cufftHandle plan, two_step; size_t work;
  OK(cufftPlan1d(&plan, 100003, CUFFT_C2C, 1)); // expect(fft_leaked): leak resource=library-handle count=1
  OK(cufftCreate(&two_step));                   // expect(fft_leaked): leak resource=library-handle count=1
  OK(cufftMakePlan2d(two_step, 300, 300, CUFFT_C2C, &work));
  OK(cufftExecC2C(plan, (cufftComplex *)s.p, (cufftComplex *)s.p, CUFFT_FORWARD));
  if (release) { OK(cufftDestroy(plan)); OK(cufftDestroy(two_step)); }
}
CASE(fft_leaked) { fft(false); }
CASE(fft_released) { fft(true); }

NOINLINE static void solvers(bool release) {
  Scratch s; cusparseHandle_t sparse; cusolverDnHandle_t dense; curandGenerator_t random;
  OK(cusparseCreate(&sparse));                                  // expect(solvers_leaked): leak resource=library-handle count=1
  OK(cusolverDnCreate(&dense));                                 // expect(solvers_leaked): leak resource=library-handle count=1
  OK(curandCreateGenerator(&random, CURAND_RNG_PSEUDO_DEFAULT)); // expect(solvers_leaked): leak resource=library-handle count=1
  OK(curandGenerateUniform(random, s.p, 4096));
  OK(cusolverDnSgetrf(dense, 64, 64, s.p, 64, s.p + 65536, NULL, (int *)s.p + 8192));
  if (release) { OK(cusparseDestroy(sparse)); OK(cusolverDnDestroy(dense)); OK(curandDestroyGenerator(random)); }
}
CASE(solvers_leaked) { solvers(false); }
CASE(solvers_released) { solvers(true); }

// cuBLASLt may give every caller the same handle.
NOINLINE static void light_handles(bool release) {
  cublasLtHandle_t handles[40];
  for (auto &handle : handles) OK(cublasLtCreate(&handle)); // expect(light_handles_leaked): leak resource=library-handle count=40
  for (auto handle : handles) if (release) OK(cublasLtDestroy(handle));
}
CASE(light_handles_leaked) { light_handles(false); }
CASE(light_handles_released) { light_handles(true); }
