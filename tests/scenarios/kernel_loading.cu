// build: nvcc -g -O2 -lineinfo -arch=sm_90 -lcuda -lnvrtc
// options: --kernels
#include "device_block.h"

#include <cuda.h>
#include <nvrtc.h>
#include <string>
#include <sys/wait.h>
#include <unistd.h>

#define HEADER ".version 7.0\n.target sm_75\n.address_size 64\n"
#define STORE                                                                                                  \
  ".visible .func store(.param .u64 at) { .reg .u64 a; ld.param.u64 a, [at]; st.u32 [a], 1; ret; }\n"
#define KERNEL                                                                                                 \
  ".visible .entry poke(.param .u64 p, .param .u32 i) { .reg .u64 a; .reg .u32 n; ld.param.u64 a, [p];\n"      \
  "ld.param.u32 n, [i]; mad.wide.s32 a, n, 4, a; { .param .u64 at; st.param.u64 [at], a; call store, (at); } ret; }\n"
static const char whole[] = HEADER STORE KERNEL;

static void poke(CUfunction function, int index) {
  Block<int> a(8);
  void *arguments[] = {&a.p, &index};
  OK(cuLaunchKernel(function, 1, 1, 1, 1, 1, 1, 0, 0, arguments, nullptr)); // expect(ptx_text): out-of-bounds expect(ptx_file): out-of-bounds expect(ptx_as_a_library): out-of-bounds expect(linked_by_the_program): out-of-bounds expect(compiled_by_nvrtc): out-of-bounds expect(falls_back_on_machine_code): out-of-bounds expect(cubin_file): out-of-bounds message~instruction expect(guard_after_without_ptx): out-of-bounds message~past expect(guard_before_without_ptx): out-of-bounds message~before
  if (index == 7) MUST(a.read()[7] == 1);
}

static void poke_in(CUmodule module, int index) {
  CUfunction function;
  OK(cuModuleGetFunction(&function, module, "poke"));
  poke(function, 7);
  poke(function, index);
  OK(cuModuleUnload(module));
}

static void poke_image(const void *image, int index) {
  CUmodule module;
  cudaFree(nullptr);
  OK(cuModuleLoadData(&module, image));
  poke_in(module, index);
}

CASE(loaded_again_and_again) { for (int i = 0; i < 3; i++) poke_image(whole, 7); }
CASE(ptx_text) { poke_image(whole, 8); }
CASE(ptx_file) {
  FILE *file = fopen("poke.ptx", "w");
  fputs(whole, file);
  fclose(file);
  CUmodule module;
  cudaFree(nullptr);
  OK(cuModuleLoad(&module, "poke.ptx"));
  poke_in(module, 8);
}
CASE(ptx_as_a_library) {
  CUlibrary library;
  CUkernel kernel;
  cuInit(0);
  OK(cuLibraryLoadData(&library, whole, nullptr, nullptr, 0, nullptr, nullptr, 0)); // before there is a context
  OK(cuLibraryGetKernel(&kernel, library, "poke"));
  poke((CUfunction)kernel, 8);
  OK(cuLibraryUnload(library));
}
CASE(wrong_ptx_is_still_refused) {
  CUmodule module;
  cudaFree(nullptr);
  MUST(cuModuleLoadData(&module, HEADER ".visible .entry k() { frob; }") == CUDA_ERROR_INVALID_PTX); // expect(wrong_ptx_is_still_refused): api-error
}
// The name clashes with one of ours.
#define CLASHING HEADER ".global .u32 __gputally_idle_table;\n" STORE KERNEL
// unchecked(falls_back_on_machine_code): as machine code, because its checks could not be added
CASE(falls_back_on_machine_code) { poke_image(CLASHING, 8); }
// options(falls_back_to_the_original): --instrument ptx
// unchecked(falls_back_to_the_original): its checks could not be added
// no-pass(falls_back_to_the_original)
CASE(falls_back_to_the_original) { poke_image(CLASHING, 7); }

static std::string link(std::vector<std::string> texts) {
  CUlinkState state;
  void *cubin;
  size_t bytes;
  cudaFree(nullptr);
  OK(cuLinkCreate(0, nullptr, nullptr, &state));
  for (auto &text : texts) OK(cuLinkAddData(state, CU_JIT_INPUT_PTX, text.data(), text.size() + 1, "", 0, nullptr, nullptr));
  OK(cuLinkComplete(state, &cubin, &bytes));
  std::string image((char *)cubin, bytes);
  cuLinkDestroy(state);
  return image;
}
CASE(linked_by_the_program) { poke_image(link({HEADER STORE, HEADER ".extern .func store(.param .u64 at);\n" KERNEL}).data(), 8); }

CASE(compiled_by_nvrtc) {
  nvrtcProgram program;
  const char *options[] = {"-arch=sm_90"};
  size_t bytes;
  OK(nvrtcCreateProgram(&program, "extern \"C\" __global__ void poke(int *p, int i) { p[i] = 1; }", "poke.cu", 0, nullptr, nullptr));
  OK(nvrtcCompileProgram(program, 1, options));
  OK(nvrtcGetCUBINSize(program, &bytes));
  std::string cubin(bytes, 0);
  OK(nvrtcGetCUBIN(program, cubin.data()));
  nvrtcDestroyProgram(&program);
  poke_image(cubin.data(), 8);
}

static void poke_machine_code(int index) {
  FILE *file = fopen("poke.ptx", "w");
  fputs(whole, file);
  fclose(file);
  OK(system("ptxas -arch=sm_90 poke.ptx -o poke.cubin"));
  CUmodule module;
  cudaFree(nullptr);
  OK(cuModuleLoad(&module, "poke.cubin"));
  poke_in(module, index);
}
CASE(cubin_file) { poke_machine_code(8); }
// options(in_range_without_ptx): --instrument ptx
// unchecked(in_range_without_ptx): kernel poke: its image has no PTX; build with -gencode arch=compute_90,code=[sm_90,compute_90]
// no-pass(in_range_without_ptx)
CASE(in_range_without_ptx) { poke_machine_code(0); }
// options(guard_after_without_ptx): --instrument ptx
// unchecked(guard_after_without_ptx): no PTX
CASE(guard_after_without_ptx) { poke_machine_code(8); }
// options(guard_before_without_ptx): --instrument ptx
// unchecked(guard_before_without_ptx): no PTX
CASE(guard_before_without_ptx) { poke_machine_code(-1); }

namespace physics {
template <class T> __global__ void chosen(T *p) { p[threadIdx.x] += 1; } // expect(filtered): out-of-bounds
}
__global__ void left_out(int *out, const int *in) { out[threadIdx.x] = in[threadIdx.x + 1]; }
// options(filtered): --kernel-filter physics::chosen
// unchecked(filtered): kernel left_out: --kernel-filter leaves it out
CASE(filtered) {
  Block<int> in(32), out(32, UNWRITTEN);
  left_out<<<1, 32>>>(out.p, in.p);
  physics::chosen<<<1, 33>>>(out.p);
}

// It takes nearly all the registers that a block of 1,024 threads can have.
__global__ void many_registers(float *p, int stride) {
  float values[16];
  for (int i = 0; i < 16; i++) values[i] = p[threadIdx.x + i * stride];
  __syncthreads();
  for (int i = 0; i < 16; i++) p[threadIdx.x + i * stride] = values[15 - i] + i;
}
CASE(largest_block_still_launches) {
  Block<float> a(16 * 1024);
  many_registers<<<1, 1024>>>(a.p, 1024);
  OK(cudaGetLastError());
  MUST(a.read().back() == 15);
}

CASE(sizes_are_the_programs_own) {
  Block<char> a(100);
  CUdeviceptr start;
  size_t bytes;
  OK(cuMemGetAddressRange(&start, &bytes, (CUdeviceptr)a.p + 99));
  MUST(start == (CUdeviceptr)a.p && bytes == 100);
}

CASE(written_by_another_process) {
  int down[2];
  cudaIpcMemHandle_t handle;
  OK(pipe(down));
  if (!fork()) {
    void *theirs;
    MUST(read(down[0], &handle, sizeof handle) == sizeof handle);
    OK(cudaIpcOpenMemHandle(&theirs, handle, cudaIpcMemLazyEnablePeerAccess));
    OK(cudaMemset(theirs, 0, 128));
    physics::chosen<<<1, 32>>>((int *)theirs);
    OK(cudaDeviceSynchronize());
    exit(cudaIpcCloseMemHandle(theirs));
  }
  Block<int> first(32), shared(32, UNWRITTEN);
  int status;
  OK(cudaIpcGetMemHandle(&handle, shared.p));
  MUST(write(down[1], &handle, sizeof handle) == sizeof handle && wait(&status) > 0 && !status);
  physics::chosen<<<1, 32>>>(shared.p);
  MUST(shared.read()[31] == 2);
}
