// Launches a kernel twice, and fails if that does.
#include <cstdio>

__global__ void set(int *cell) { *cell = 1; }

int main() {
  int *cell = nullptr;
  cudaError_t status = cudaMalloc(&cell, sizeof *cell); // the first call
  for (int round = 0; round < 2 && !status; round++) {
    set<<<1, 1>>>(cell); // the launch
    status = cudaGetLastError();
  }
  if (status) return printf("%s\n", cudaGetErrorName(status)), 1;
  return cudaFree(cell);
}
