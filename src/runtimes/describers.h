// What the functions that describe each library's work (library_work.h) share.
#pragma once

#include "runtimes/library_work.h"

bool blas_describe(const struct library_call *call, struct library_work *work);       // cublas/blas_work.c
bool matmul_describe(const struct library_call *call, struct library_work *work);     // cublas/matmul_work.c
bool collective_describe(const struct library_call *call, struct library_work *work); // nccl/nccl_work.c

// No memory is this large. Calls with larger sizes are not described, so that sums of sizes cannot overflow.
#define MOST_ACCESS_BYTES ((uint64_t)1 << 48)

static inline uint64_t library_operand(const struct library_call *call, struct operand operand) {
  if (!operand_is_argument(operand)) return (uint64_t)(int64_t)operand.value;
  return operand_decode(operand, call->arguments[operand.value]);
}
#define LIBRARY_OPERAND(call, name) library_operand(call, (call)->api->operands.name)

// a * b, or MOST_ACCESS_BYTES if that is less.
uint64_t access_product(uint64_t a, uint64_t b);

// A matrix of `rows` by `columns` elements, whose columns start `leading` elements apart.
struct access access_of_matrix(const char *argument, uint64_t start, uint32_t element_bytes, uint64_t rows,
                               uint64_t columns, uint64_t leading);
struct access access_of_buffer(const char *argument, uint64_t start, uint32_t element_bytes, uint64_t count);

// Adds the access with these effects, unless it is empty. An array of pointers is itself added too.
void library_work_add(struct library_work *work, struct access access, unsigned effects);
