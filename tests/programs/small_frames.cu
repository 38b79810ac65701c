// A recursive function that keeps next to nothing on the stack. Define BY_NAME or BY_POINTER.
__device__ __noinline__ int depth(int *values, int left);
#ifdef BY_POINTER
__device__ int (*volatile again)(int *, int) = depth;
#else
#define again depth
#endif

__device__ __noinline__ int depth(int *values, int left) {
  if (!left) return 0;
  values[left] = values[values[left - 1]] + values[values[left + 1]] * values[values[left + 2]];
  return again(values, left - 1) * 3 ^ 1;
}

extern "C" __global__ void descend(int *values) { values[0] = again(values, values[0]); }
