// A kernel that takes between 97 and 128 registers, unless it is held to fewer.
extern "C" __global__ void hungry(volatile float *values) {
  float held[100];
#pragma unroll
  for (int i = 0; i < 100; i++) held[i] = values[i];
#pragma unroll
  for (int i = 0; i < 100; i++) values[i] = held[99 - i];
}
