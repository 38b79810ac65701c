// Its kernel calls into the device runtime, which is then linked into its cubin.
__global__ void child(int *p) { *p = 1; }
extern "C" __global__ void parent(int *p) { child<<<1, 1>>>(p); }
