// A unit to link with kernels.cu. It has lines and inlined functions of its own, and a function that is
// dropped.
__device__ __forceinline__ void take_one(int *counter) { atomicSub(counter, 1); }

__device__ int never_called(int *numbers) { return numbers[3]; }

extern "C" __global__ void elsewhere(int *numbers, int choice) { take_one(numbers + choice); }
