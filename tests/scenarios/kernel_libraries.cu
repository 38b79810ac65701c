// What libraries and other unchecked kernels read and write. Each case has many parts, to save starting CUDA.
// build: nvcc -g -O1 -lineinfo -arch=sm_90 -lcublas -lcublasLt -lnccl -lcufft -lcurand -lcusolver -lcusparse
// options: --kernels --kernel-exclude unchecked_*
// unchecked(correct_calls): NVIDIA's libraries
// unchecked(faulty_calls): NVIDIA's libraries
// unchecked(written_unseen): NVIDIA's libraries
// unchecked(out_of_reach): NVIDIA's libraries
// unchecked(wild_pointer_ends_the_run): NVIDIA's libraries
#include "device_block.h"

#include <cublasLt.h>
#include <cublas_v2.h>
#include <cufft.h>
#include <curand.h>
#include <cusolverDn.h>
#include <cusparse.h>
#include <nccl.h>

const int N = 64, LD = 67;
const float ONE = 1, ZERO = 0;
const cublasOperation_t AS_IS = CUBLAS_OP_N;
typedef Block<float> Floats;

// Each use of these has a kernel of its own, so that each fault is a finding of its own.
#define SUM_OF(name) __global__ void name(float *sum, const float *in, int rows, int pitch) { \
  if (threadIdx.x < rows) atomicAdd(sum, in[blockIdx.x * pitch + threadIdx.x]); }
SUM_OF(sum_of)
SUM_OF(sum_with_gaps)       // expect(faulty_calls): uninitialized-read
SUM_OF(sum_beyond_triangle) // expect(faulty_calls): uninitialized-read
SUM_OF(sum_beyond_received) // expect(faulty_calls): uninitialized-read
SUM_OF(sum_beside_fft)      // expect(out_of_reach): uninitialized-read
SUM_OF(sum_beside_random)   // expect(out_of_reach): uninitialized-read

struct Session {
  cudaStream_t stream; cublasHandle_t blas; cublasLtHandle_t light; Floats sum{1};
  Session() { OK(cudaStreamCreate(&stream)); OK(cublasCreate(&blas)); OK(cublasSetStream(blas, stream)); OK(cublasLtCreate(&light)); }
  ~Session() { OK(cudaDeviceSynchronize()); cublasLtDestroy(light); cublasDestroy(blas); cudaStreamDestroy(stream); }
  void use(const float *p, int rows, int columns = 1, int pitch = 0) { sum_of<<<columns, 256, 0, stream>>>(sum.p, p, rows, pitch); }
  void capture() { OK(cudaStreamBeginCapture(stream, cudaStreamCaptureModeGlobal)); }
  cudaGraphExec_t instantiate() {
    cudaGraph_t graph; cudaGraphExec_t made;
    OK(cudaStreamEndCapture(stream, &graph)); OK(cudaGraphInstantiate(&made, graph)); cudaGraphDestroy(graph);
    return made;
  }
  void replay(cudaGraphExec_t graph) { OK(cudaGraphLaunch(graph, stream)); OK(cudaStreamSynchronize(stream)); cudaGraphExecDestroy(graph); }
};

struct Pointers : Block<float *> {
  Pointers(float *first, float *second) : Block(2) { float *both[] = {first, second}; cudaMemcpy(p, both, sizeof both, cudaMemcpyHostToDevice); }
};

struct Biased {
  cublasLtMatmulDesc_t operation; cublasLtMatrixLayout_t layout;
  explicit Biased(const float *bias) {
    cublasLtEpilogue_t epilogue = CUBLASLT_EPILOGUE_BIAS;
    cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_EPILOGUE, &epilogue, sizeof epilogue);
    cublasLtMatmulDescSetAttribute(operation, CUBLASLT_MATMUL_DESC_BIAS_POINTER, &bias, sizeof bias);
    cublasLtMatrixLayoutCreate(&layout, CUDA_R_32F, N, N, N);
  }
  ~Biased() { cublasLtMatrixLayoutDestroy(layout); cublasLtMatmulDescDestroy(operation); }
};
#define MATMUL(s, with, a, d) cublasLtMatmul(s.light, with.operation, &ONE, a, with.layout, a, with.layout, &ZERO, d, with.layout, d, with.layout, NULL, NULL, 0, s.stream)

struct Communicator {
  ncclComm_t self;
  Communicator() { OK(ncclCommInitAll(&self, 1, NULL)); }
  ~Communicator() { cudaDeviceSynchronize(); ncclCommDestroy(self); }
};

__global__ void fill_upper(float *p) { if (threadIdx.x < blockIdx.x) p[blockIdx.x * N + threadIdx.x] = 1; }

CASE(correct_calls) {
  Session s; Floats a(N * N), factors(2);
  cudaMemcpy(factors.p, &ONE, sizeof ONE, cudaMemcpyHostToDevice);
  { // The gaps between columns are neither read nor written, and the last column needs none.
    Floats c(LD * (N - 1) + N, UNWRITTEN), d(N * N, UNWRITTEN); float norm;
    OK(cublasSgemm(s.blas, AS_IS, AS_IS, N, N, N, &ONE, a.p, N, a.p, N, &ZERO, c.p, LD));
    OK(cublasSgemm_64(s.blas, CUBLAS_OP_T, AS_IS, N, N, N, &ONE, c.p, LD, a.p, N, &ZERO, d.p, N));
    OK(cublasSnrm2(s.blas, N, c.p, LD, &norm));
    s.use(c.p, N, N, LD), s.use(d.p, N, N, N);
  }
  { // Of a unit triangle, neither the other half nor the diagonal is read.
    Floats triangle(N * N, UNWRITTEN), x(N);
    fill_upper<<<N, N, 0, s.stream>>>(triangle.p);
    OK(cublasStrsv(s.blas, CUBLAS_FILL_MODE_UPPER, AS_IS, CUBLAS_DIAG_UNIT, N, triangle.p, N, x.p, -1));
  }
  { // beta is zero, on the device.
    Floats c(N * N, UNWRITTEN), result(1, UNWRITTEN);
    cublasSetPointerMode(s.blas, CUBLAS_POINTER_MODE_DEVICE);
    OK(cublasSgemm(s.blas, AS_IS, AS_IS, N, N, N, factors.p, a.p, N, a.p, N, factors.p + 1, c.p, N));
    OK(cublasSasum(s.blas, N * N, c.p, 1, result.p));
    cublasSetPointerMode(s.blas, CUBLAS_POINTER_MODE_HOST);
    s.use(result.p, 1);
  }
  { // Batches, through pointers and by a stride from one block to another.
    Floats c(N * N, UNWRITTEN), d(N * N, UNWRITTEN), e(N * N, UNWRITTEN), f(N * N, UNWRITTEN);
    Pointers inputs(a.p, a.p), outputs(c.p, d.p);
    OK(cublasSgemmBatched(s.blas, AS_IS, AS_IS, N, N, N, &ONE, inputs.p, N, inputs.p, N, &ZERO, outputs.p, N, 2));
    float *low = e.p < f.p ? e.p : f.p;
    OK(cublasSgemmStridedBatched(s.blas, AS_IS, AS_IS, N, N, N, &ONE, c.p, N, 0, d.p, N, 0, &ZERO, low, N, labs(f.p - e.p), 2));
    s.use(e.p, N, N, N), s.use(f.p, N, N, N);
  }
  { // A graph whose second call reads what the first writes.
    Floats c(N * N, UNWRITTEN), d(N * N, UNWRITTEN), bias(N); Biased with(bias.p);
    s.capture();
    OK(cublasSgemm(s.blas, AS_IS, AS_IS, N, N, N, &ONE, a.p, N, a.p, N, &ZERO, c.p, N));
    OK(MATMUL(s, with, c.p, d.p));
    s.use(d.p, N, N, N);
    s.replay(s.instantiate());
  }
  { // A buffer that is reduced may end in padding. In a group, it may be filled after the call.
    Communicator ranks; Floats sent(200, UNWRITTEN), reduced(200, UNWRITTEN), received(200, UNWRITTEN);
    OK(ncclGroupStart());
    OK(ncclAllReduce(sent.p, reduced.p, 200, ncclFloat, ncclSum, ranks.self, s.stream));
    cudaMemsetAsync(sent.p, 0, 400, s.stream);
    OK(ncclGroupEnd());
    OK(ncclGroupStart());
    OK(ncclSend(reduced.p, 100, ncclFloat, 0, ranks.self, s.stream));
    OK(ncclRecv(received.p, 100, ncclFloat, 0, ranks.self, s.stream));
    OK(ncclGroupEnd());
    s.use(received.p, 100);
  }
}

CASE(faulty_calls) {
  Session s; Floats a(N * N), factors(1);
  cudaMemcpy(factors.p, &ONE, sizeof ONE, cudaMemcpyHostToDevice);
  { Floats c(N * N - 1, UNWRITTEN);
    OK(cublasSgemm(s.blas, AS_IS, AS_IS, N, N, N, &ONE, a.p, N, a.p, N, &ZERO, c.p, N)); // expect(faulty_calls): out-of-bounds message~writes
    s.use(c.p, N, N - 1, N); }
  { Floats b(N * N, UNWRITTEN), c(N * N, UNWRITTEN);
    cudaMemset(b.p, 0, 4 * (N * N - 1));
    OK(cublasSgemm(s.blas, AS_IS, AS_IS, N, N, N, &ONE, a.p, N, b.p, N, &ZERO, c.p, N)); // expect(faulty_calls): uninitialized-read message~16380 count=1
    s.use(b.p, N, N, N), s.use(c.p, N, N, N); }
  { Floats c(N * LD, UNWRITTEN);
    OK(cublasSgemm(s.blas, AS_IS, AS_IS, N, N, N, &ONE, a.p, N, a.p, N, &ZERO, c.p, LD));
    sum_with_gaps<<<N, 256, 0, s.stream>>>(s.sum.p, c.p, N + 1, LD); }
  { Floats c(N * N, UNWRITTEN);
    OK(cublasSsyrk(s.blas, CUBLAS_FILL_MODE_UPPER, AS_IS, N, N, &ONE, a.p, N, &ZERO, c.p, N));
    s.use(c.p, 1), s.use(c.p + N * (N - 1), N);
    sum_beyond_triangle<<<1, 256, 0, s.stream>>>(s.sum.p, c.p, 2, 0); }
  { Floats c(N * N, UNWRITTEN);
    cublasSetPointerMode(s.blas, CUBLAS_POINTER_MODE_DEVICE);
    OK(cublasSgemm(s.blas, AS_IS, AS_IS, N, N, N, factors.p, a.p, N, a.p, N, factors.p, c.p, N)); // expect(faulty_calls): uninitialized-read hint~beta
    cublasSetPointerMode(s.blas, CUBLAS_POINTER_MODE_HOST); }
  { Floats c(N * N), d(N * N - 8); Pointers inputs(a.p, a.p), outputs(c.p, d.p);
    OK(cublasSgemmBatched(s.blas, AS_IS, AS_IS, N, N, N, &ONE, inputs.p, N, inputs.p, N, &ZERO, outputs.p, N, 2)); // expect(faulty_calls): out-of-bounds message~Carray
    cudaDeviceSynchronize(); }
  { float *x;
    cudaMalloc(&x, 4 * N);
    cudaFree(x); // relate(faulty_calls): freed
    OK(cublasSscal(s.blas, N, &ZERO, x, 1)); } // expect(faulty_calls): use-after-free
  { Floats d(N * N), bias(N - 4); Biased with(bias.p);
    OK(MATMUL(s, with, a.p, d.p)); } // expect(faulty_calls): out-of-bounds message~bias
  { Floats c(N * N, UNWRITTEN); float *x;
    cudaMalloc(&x, 4 * N), cudaMemset(x, 0, 4 * N);
    s.capture();
    OK(cublasSgemm(s.blas, AS_IS, AS_IS, N, N, N, &ONE, a.p, N, a.p, N, &ONE, c.p, N)); // expect(faulty_calls): uninitialized-read
    OK(cublasSaxpy(s.blas, N, &ONE, x, 1, c.p, 1)); // expect(faulty_calls): use-after-free
    cudaGraphExec_t graph = s.instantiate();
    cudaFree(x);
    s.replay(graph); }
  { Communicator ranks; Floats sent(100), small(99), unwritten(100, UNWRITTEN), received(101, UNWRITTEN);
    OK(ncclAllReduce(unwritten.p, sent.p, 100, ncclFloat, ncclSum, ranks.self, s.stream)); // expect(faulty_calls): uninitialized-read message~sendbuff
    OK(ncclGroupStart());
    OK(ncclSend(small.p, 100, ncclFloat, 0, ranks.self, s.stream)); // expect(faulty_calls): out-of-bounds message~sendbuff
    OK(ncclRecv(received.p, 100, ncclFloat, 0, ranks.self, s.stream));
    OK(ncclGroupEnd());
    sum_beyond_received<<<1, 256, 0, s.stream>>>(s.sum.p, received.p, 101, 0); }
}

// may-die(wild_pointer_ends_the_run)
CASE(wild_pointer_ends_the_run) {
  cublasHandle_t blas;
  cublasCreate(&blas);
  cublasSscal(blas, N, &ZERO, (float *)4096, 1); // expect(wild_pointer_ends_the_run): out-of-bounds message~0x1000
  cudaDeviceSynchronize();
}

// Kernels that are not looked inside, and the ways in which they come by their pointers.
struct Packed { int count; float *to; } __attribute__((packed));
__constant__ float *constant_pointer;
__device__ float *global_pointer;
__global__ void unchecked_fill(float *to, long first) { to[first + threadIdx.x] = 1; }
__global__ void unchecked_fill_packed(Packed packed) { packed.to[threadIdx.x] = packed.count; }
__global__ void unchecked_fill_through(float **table) { table[0][threadIdx.x] = 1; }
__global__ void unchecked_fill_constant(int value) { constant_pointer[threadIdx.x] = value; }
__global__ void unchecked_fill_global(int value) { global_pointer[threadIdx.x] = value; }
__global__ void put_in_table(float **table, float *pointer) { *table = pointer; }
__global__ void put_in_global(float *pointer) { global_pointer = pointer; }

static void transform(Session &s, float *out) {
  Floats in(2 * N); cufftHandle plan;
  OK(cufftPlan1d(&plan, N, CUFFT_C2C, 1)); OK(cufftSetStream(plan, s.stream));
  OK(cufftExecC2C(plan, (cufftComplex *)in.p, (cufftComplex *)out, CUFFT_FORWARD));
  cudaDeviceSynchronize(), cufftDestroy(plan);
}

static void randomise(Session &s, float *out, int count) {
  curandGenerator_t generator;
  OK(curandCreateGenerator(&generator, CURAND_RNG_PSEUDO_DEFAULT)); OK(curandSetStream(generator, s.stream));
  OK(curandGenerateUniform(generator, out, count));
  cudaDeviceSynchronize(), curandDestroyGenerator(generator);
}

CASE(written_unseen) {
  Session s;
#define WRITES(...) { Floats out(2 * N, UNWRITTEN); __VA_ARGS__; s.use(out.p, N); OK(cudaDeviceSynchronize()); }
#define ON <<<1, N, 0, s.stream>>>
  WRITES(unchecked_fill ON(out.p - 1, 1));
  WRITES(unchecked_fill ON(out.p - 1000000, 1000000));
  WRITES(unchecked_fill ON(out.p + 2 * N, -2 * N));
  WRITES(Floats other(N); unchecked_fill ON(other.p, out.p - other.p));
  WRITES(unchecked_fill_packed ON({1, out.p}));
  WRITES(Pointers table(out.p, NULL); unchecked_fill_through ON(table.p));
  WRITES(Pointers table(NULL, NULL); put_in_table<<<1, 1, 0, s.stream>>>(table.p, out.p); unchecked_fill_through ON(table.p));
  WRITES(cudaMemcpyToSymbol(constant_pointer, &out.p, sizeof out.p); unchecked_fill_constant ON(1));
  WRITES(put_in_global<<<1, 1, 0, s.stream>>>(out.p); unchecked_fill_global ON(1));
  WRITES(float **table; cudaMallocHost(&table, 8); *table = out.p; unchecked_fill_through ON(table); cudaDeviceSynchronize(); cudaFreeHost(table));
  WRITES(Pointers table(NULL, NULL); s.capture(); unchecked_fill_through ON(table.p); cudaGraphExec_t graph = s.instantiate();
         cudaMemcpy(table.p, &out.p, 8, cudaMemcpyHostToDevice); s.replay(graph));
  WRITES(transform(s, out.p));
  WRITES(randomise(s, out.p, N));
  { // cuSOLVER calls cuBLAS on its own workspace.
    Floats a(N * N, UNWRITTEN), values(N, UNWRITTEN); Block<int> info(1, UNWRITTEN); cusolverDnHandle_t solver; int length;
    randomise(s, a.p, N * N);
    OK(cusolverDnCreate(&solver)); OK(cusolverDnSetStream(solver, s.stream));
    OK(cusolverDnSsyevd_bufferSize(solver, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER, N, a.p, N, values.p, &length));
    Floats work(length, UNWRITTEN);
    OK(cusolverDnSsyevd(solver, CUSOLVER_EIG_MODE_VECTOR, CUBLAS_FILL_MODE_LOWER, N, a.p, N, values.p, work.p, length, info.p));
    s.use(values.p, N), info.read();
    cusolverDnDestroy(solver);
  }
  { // A batched routine that has no row.
    Floats a(N * N, UNWRITTEN), inverse(N * N, UNWRITTEN); Block<int> info(1, UNWRITTEN);
    randomise(s, a.p, 64);
    Pointers inputs(a.p, NULL), outputs(inverse.p, NULL);
    OK(cublasSmatinvBatched(s.blas, 8, inputs.p, 8, outputs.p, 8, info.p, 1));
    s.use(inverse.p, 64);
  }
  { Block<int> offsets(2), rows(4, UNWRITTEN); cusparseHandle_t sparse; int ends[] = {0, 4};
    cudaMemcpy(offsets.p, ends, sizeof ends, cudaMemcpyHostToDevice);
    OK(cusparseCreate(&sparse));
    OK(cusparseXcsr2coo(sparse, offsets.p, 4, 1, rows.p, CUSPARSE_INDEX_BASE_ZERO));
    s.use((float *)rows.p, 4);
    cudaDeviceSynchronize(), cusparseDestroy(sparse); }
}

CASE(out_of_reach) {
  Session s;
#define MISSES(reader, ...) { Floats forgotten(1000, UNWRITTEN), out(2 * N, UNWRITTEN); __VA_ARGS__; reader<<<1, 256, 0, s.stream>>>(s.sum.p, forgotten.p, 1, 0); }
  MISSES(sum_beside_fft, transform(s, out.p));
  MISSES(sum_beside_random, randomise(s, out.p, N));
}
