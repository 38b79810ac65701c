// Takes nearly all the device's memory in two steps, which leaves no room for the shadow of the first.
#include <cstdio>

__global__ void set_last(char *p, size_t bytes) { p[bytes - 1] = 1; }

int main() {
  size_t available, total;
  char *first, *second, last = 0;
  cudaMemGetInfo(&available, &total);
  size_t bytes = available / 100 * 48;
  if (cudaMalloc(&first, bytes) || cudaMalloc(&second, bytes)) return 1;
  set_last<<<1, 1>>>(second, bytes);
  cudaMemcpy(&last, second + bytes - 1, 1, cudaMemcpyDeviceToHost);
  set_last<<<1, 1>>>(first, bytes + 1); // past the end
  return cudaFree(first) || cudaFree(second) || last != 1;
}
