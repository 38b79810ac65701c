// Each kernel loads one value that may be unwritten, from `in`. The first word of its name says what must
// become of it: `matters` is an error, and `quiet` is not. A kernel that `copies` leaves its target
// unwritten.
#include <cuda_bf16.h>
#include <cuda_fp16.h>

#define KERNEL(name, Type) extern "C" __global__ void name(Type *out, const Type *in, int n, float scale)
#define I threadIdx.x

// Computing and copying
KERNEL(matters_sum, float) { out[I] = in[I] + 1; }
KERNEL(matters_doubled, int) { out[I] = 2 * in[I]; }
KERNEL(matters_incremented, long) { out[I] = in[I] + 1; }
KERNEL(matters_converted, float) { ((int *)out)[I] = (int)in[I]; }
KERNEL(matters_vector, float4) {
  float4 v = in[I];
  out[I] = make_float4(v.x + 1, v.y + 1, v.z + 1, v.w + 1);
}
KERNEL(copies_value, float) { out[I] = in[255 - I]; }
KERNEL(copies_vector, int4) { out[I] = in[I]; }
KERNEL(copies_under_a_condition, short) {
  if (I < n) out[I] = in[I];
}
KERNEL(quiet_widened, int) { ((long *)out)[I] = in[I]; }
KERNEL(quiet_dropped, float) {
  float value = ((const volatile float *)in)[I];
  if (I < n) out[I] = value + 1;
}

// Loops
KERNEL(matters_in_a_loop, float) {
  float sum = 0;
  for (int i = 0; i < n; i++) sum += in[i];
  *out = sum;
}
KERNEL(quiet_loop_of_idle_lanes, float) {
  float sum = 0;
  for (int i = 0; i < n; i++) sum += ((const volatile float *)in)[i];
  if (I == 0) *out = sum;
}
KERNEL(quiet_fetched_ahead, float) {
  float next = 0;
#pragma unroll 1
  for (int i = 0; i < n; i++) {
    out[i] = next + 1;
    next = ((const volatile float *)in)[i];
  }
}
KERNEL(quiet_in_an_endless_loop, float) {
  float value = ((const volatile float *)in)[I];
  for (unsigned turn = 0;; turn++)
    if (turn == n) ((volatile float *)out)[I] = value + 1;
}

// Branches and addresses
KERNEL(matters_branched_on, int) {
  if (in[I] > 0) out[I] = 1;
}
KERNEL(matters_bounds_a_loop, int) {
  for (int left = in[I]; left > 0; left--) __nanosleep(1);
}
KERNEL(matters_tested_bit, int) {
  if (in[I] & 4) out[I] = 1;
}
KERNEL(quiet_tested_with_a_flag, int) {
  if ((((const volatile int *)in)[I] > 0) & (I < n)) out[I] = 1;
}
KERNEL(matters_as_an_address, int) { out[in[I]] = 1; }
KERNEL(matters_in_an_atomic_update, int) { asm volatile("red.add.s32 [%0], %1;" ::"l"(out + I), "r"(in[I])); }
KERNEL(matters_in_atomic_add, float) { atomicAdd(out, in[I]); }
KERNEL(quiet_in_atomic_exchange, float) { atomicExch(out, in[I]); }
KERNEL(quiet_exchanged, int) {
  asm volatile("{ .reg .b32 old; atom.exch.b32 old, [%0], %1; }" ::"l"(out), "r"(in[I]));
}

// Selections and masks
KERNEL(matters_under_its_own_condition, float) {
  float value = 0;
  if (I < n) value = in[I];
  __syncthreads();
  if (I < n) out[I] = value + 1;
}
KERNEL(quiet_under_another_condition, float) {
  float value = 0;
  if (I < n) value = ((const volatile float *)in)[I];
  __syncthreads();
  if (I + 1 < n) out[I] = value + 1;
}
KERNEL(matters_selects, int) { out[I] = in[I] > 0 ? n : 7; }
KERNEL(quiet_selected_away, float) {
  float value = ((const volatile float *)in)[I];
  out[I] = 1 + (I < n ? value : 0);
}
KERNEL(quiet_masked, int) { out[I] = 1 + (in[I] & n); }
KERNEL(quiet_integer_product, int) { out[I] = 1 + in[I] * n; }
KERNEL(matters_scaled, float) { out[I] = 3 * in[I]; }
KERNEL(matters_squared, double) {
  double value = in[I];
  out[I] = value * value;
}
KERNEL(quiet_scaled_by_an_argument, float) { out[I] = 1 + scale * in[I]; }
KERNEL(quiet_scaled_by_a_selected_zero, float) { out[I] = in[I] * (I < n ? 2.0f : 0.0f); }
KERNEL(quiet_scaled_by_a_converted_zero, double) { out[I] = in[I] * (double)(n - (int)I); }
struct Flags {
  unsigned low : 3, high : 29;
};
KERNEL(quiet_bit_field_set, Flags) {
  Flags flags = in[I];
  flags.high = n;
  out[I] = flags;
}
KERNEL(quiet_packed_with_another, unsigned short) { ((unsigned *)out)[I] = in[I] + (n << 16); }

// The assembler's own branches, for unusual numbers
KERNEL(matters_quotient, float) { out[I] = in[I] / 3.3f; }
KERNEL(matters_root, double) { out[I] = __dsqrt_rn(in[I]); }
#define DISCARDED(name, Type, result)                                                                        \
  KERNEL(name, Type) {                                                                                       \
    __shared__ volatile Type tile[32];                                                                       \
    Type value = in[I];                                                                                      \
    tile[I] = result;                                                                                        \
  }
DISCARDED(quiet_quotient, float, scale / value)
DISCARDED(quiet_double_quotient, double, scale / value)
DISCARDED(quiet_reciprocal, float, 1 / value)
DISCARDED(quiet_root, float, __fsqrt_rn(value))
DISCARDED(quiet_double_root, double, __dsqrt_rn(value))
DISCARDED(quiet_library_root, float, sqrtf(value))
DISCARDED(quiet_library_exponential, float, expf(value))
DISCARDED(quiet_integer_quotient, int, value / n)

// Numbers of 16 bits
KERNEL(matters_halves, __half2) {
  float2 pair = __half22float2(in[I]);
  out[I] = __floats2half2_rn(pair.x + 1, pair.y + 1);
}
KERNEL(matters_bfloat, __nv_bfloat16) { out[I] = __float2bfloat16(__bfloat162float(in[I]) + 1); }
KERNEL(quiet_half_beside_another, float) { ((__half2 *)out)[I] = __floats2half2_rn(scale, in[I]); }

// Other memory, other lanes and other functions
KERNEL(quiet_through_a_generic_address, float) {
  __shared__ float tile[32];
  *(n ? out + I : tile + I) = in[I] + 1;
}
KERNEL(quiet_on_the_stack, float) {
  volatile float kept[4];
  kept[n] = in[I] + 1;
}
KERNEL(quiet_shuffled, float) { out[I] = __shfl_sync(~0u, in[I] + 1, 0); }
__device__ __noinline__ float second(float first, float other, int n) { return n ? first + 1 : other; }
KERNEL(quiet_passed_to_a_function, float) { out[I] = 1 + second(in[I], scale, n); }
KERNEL(matters_kept_across_a_call, float) {
  float value = ((const volatile float *)in)[I];
  out[I] = value + second(scale, 2, n);
}
