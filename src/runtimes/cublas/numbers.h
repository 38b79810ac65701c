// The types of cuBLAS's numbers, and the factors alpha and beta.
#pragma once

#include "runtimes/cublas/cublas_abi.h"
#include "runtimes/describers.h"

// Both are 0 for a type that is not known, or that takes less than a byte.
struct number_type {
  uint32_t bytes, part_bytes;
};

struct number_type number_type_of(uint64_t data_type);
// The real type of alpha and beta.
struct number_type number_type_of_computation(uint64_t compute_type);

static inline struct number_type number_type_real_part(struct number_type type) {
  return (struct number_type){type.part_bytes, type.part_bytes};
}

// What a call multiplies a matrix by. The host does not know the value of one that is on the device.
struct factor {
  bool is_zero;
  struct device_scalar on_device;
};

// One that is on the device is added to the work. One on the host is read.
struct factor factor_of(struct library_work *work, const char *argument, uint64_t address,
                        struct number_type type, bool is_on_device);

// Adds an input that is multiplied by the factor. cuBLAS does not read it if that is zero.
void factor_add_input(struct library_work *work, struct factor factor, struct access input);
