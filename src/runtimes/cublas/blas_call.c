#include "runtimes/cublas/blas_call.h"

// The parameters that go with each pointer. `step` is a leading dimension or an increment.
static const struct pointer_row {
  const char *name, *array_name;
  enum parameter array, type, step, stride;
} pointers[PARAMETER_COUNT] = {
    [A] = {"A", "Aarray", AARRAY, ATYPE, LDA, STRIDEA},
    [B] = {"B", "Barray", BARRAY, BTYPE, LDB, STRIDEB},
    [C] = {"C", "Carray", CARRAY, CTYPE, LDC, STRIDEC},
    [X] = {"x", "xarray", XARRAY, XTYPE, INCX, STRIDEX},
    [Y] = {"y", "yarray", YARRAY, YTYPE, INCY, STRIDEY},
    [AP] = {.name = "AP"},
    [ALPHA] = {.name = "alpha"},
    [BETA] = {.name = "beta"},
    [REAL_BETA] = {.name = "beta"},
    [RESULT] = {.name = "result"},
    [PARAM] = {.name = "param"},
    [COSINE] = {.name = "c"},
    [SINE] = {.name = "s"},
};

// A routine does nothing for a negative size, or fails.
static uint64_t size_of(int64_t value) { return value < 0 ? 0 : access_product((uint64_t)value, 1); }

struct number_type blas_type(struct blas_call *call, enum parameter type, struct number_type otherwise) {
  struct number_type found = call->has[type] ? number_type_of((uint64_t)call->value[type]) : otherwise;
  if (!found.bytes) call->has_unknown_type = true;
  return found;
}

static struct access operand_of(struct blas_call *call, enum parameter name, uint64_t rows, uint64_t columns,
                                uint64_t step) {
  const struct pointer_row *row = &pointers[name];
  uint32_t bytes = blas_type(call, row->type, call->element).bytes;
  struct access access = access_of_matrix(row->name, (uint64_t)call->value[name], bytes, rows, columns, step);
  if (call->has[BATCHCOUNT]) access.batches = size_of(call->value[BATCHCOUNT]);
  access.batch_stride = (int64_t)((uint64_t)call->value[row->stride] * bytes);
  if (call->has[row->array]) {
    access.argument = row->array_name;
    access.start = (uint64_t)call->value[row->array];
    access.is_pointer_array = true;
  }
  return access;
}

struct access blas_matrix(struct blas_call *call, enum parameter name, int64_t rows, int64_t columns) {
  return operand_of(call, name, size_of(rows), size_of(columns), size_of(call->value[pointers[name].step]));
}

struct access blas_transposed(struct blas_call *call, enum parameter name, enum parameter trans, int64_t rows,
                              int64_t columns) {
  if (call->value[trans] == ABI_CUBLAS_OP_N) return blas_matrix(call, name, rows, columns);
  return blas_matrix(call, name, columns, rows); // NOLINT(readability-suspicious-call-argument)
}

// With a negative increment the same elements are taken, from the last to the first.
struct access blas_vector(struct blas_call *call, enum parameter name, int64_t length) {
  int64_t increment = call->value[pointers[name].step];
  uint64_t step = increment < 0 ? -(uint64_t)increment : (uint64_t)increment;
  return operand_of(call, name, 1, size_of(length), step);
}

// Column j keeps its elements from `top + j * slope` up to `bottom + j * slope`.
static struct access cut(struct access access, int64_t slope, int64_t top, int64_t bottom) {
  access.slope = slope * access.element_bytes;
  access.top = top * access.element_bytes;
  access.bottom = bottom * access.element_bytes;
  return access;
}

static int64_t unit_diagonals(const struct blas_call *call) {
  return call->value[DIAG] == ABI_CUBLAS_DIAG_UNIT;
}
static bool is_upper(const struct blas_call *call) { return call->value[UPLO] == ABI_CUBLAS_FILL_MODE_UPPER; }

struct access blas_triangle(struct blas_call *call, enum parameter name, int64_t order) {
  uint64_t size = size_of(order);
  if (name == A && call->has[AP]) return operand_of(call, AP, access_product(size, size + 1) / 2, 1, 0);
  struct access square = blas_matrix(call, name, order, order);
  if (call->value[UPLO] == ABI_CUBLAS_FILL_MODE_FULL) return square;
  if (is_upper(call)) return cut(square, 1, -(int64_t)size, 1 - unit_diagonals(call));
  return cut(square, 1, unit_diagonals(call), (int64_t)size);
}

// In band storage, row `above` of each column holds the diagonal.
static struct access band_of(struct blas_call *call, int64_t rows, int64_t columns, int64_t below,
                             int64_t above) {
  int64_t diagonal = (int64_t)size_of(above);
  struct access stored = blas_matrix(call, A, (int64_t)size_of(below) + diagonal + 1, columns);
  return cut(stored, -1, diagonal, diagonal + (int64_t)size_of(rows));
}

struct access blas_band(struct blas_call *call, int64_t rows, int64_t columns) {
  return band_of(call, rows, columns, call->value[KL], call->value[KU]);
}

// The diagonal is the last row of an upper band, and the first of a lower one.
struct access blas_triangular_band(struct blas_call *call, int64_t order) {
  int64_t k = call->value[K];
  struct access band = is_upper(call) ? band_of(call, order, order, 0, k) : band_of(call, order, order, k, 0);
  if (!unit_diagonals(call)) return band;
  band.column_bytes -= band.element_bytes;
  if (!is_upper(call)) {
    band.start += band.element_bytes;
    band.bottom -= band.element_bytes;
  }
  return band;
}

// cublasGemmEx takes the type of its factors from the computation, and they are complex if C is.
static struct number_type type_of_factors(struct blas_call *call) {
  if (!call->has[COMPUTETYPE]) return blas_type(call, ALPHATYPE, call->scalar);
  struct number_type type = number_type_of_computation((uint64_t)call->value[COMPUTETYPE]);
  struct number_type of_c = blas_type(call, CTYPE, call->element);
  if (of_c.bytes != of_c.part_bytes) type.bytes *= 2;
  if (!type.bytes) call->has_unknown_type = true;
  return type;
}

struct factor blas_factor(struct blas_call *call, enum parameter name) {
  struct number_type type = type_of_factors(call);
  if (name == BETA && call->has[REAL_BETA]) {
    name = REAL_BETA;
    type = number_type_real_part(type);
  }
  return factor_of(call->work, pointers[name].name, (uint64_t)call->value[name], type,
                   call->has_device_scalars);
}

void blas_add_scalars(struct blas_call *call, enum parameter name, uint32_t bytes, uint64_t count,
                      unsigned effects) {
  if (!call->has_device_scalars) return;
  struct access scalars = access_of_buffer(pointers[name].name, (uint64_t)call->value[name], bytes, count);
  library_work_add(call->work, scalars, effects);
}
