// Two small kernels to patch. The stand-ins know both names.
extern "C" __global__ void scribble(volatile char *p, long i) {
  p[0] = 0; // first
  p[i] = 0; // second
}

extern "C" __global__ void fragile(int *p) { *p = 0x12345678; }
