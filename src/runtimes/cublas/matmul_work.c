// What cublasLtMatmul reads and writes: D = epilogue(alpha * A * B + beta * C).
#include "runtimes/cublas/numbers.h"

#include <string.h>

enum { USED = EFFECT_READS | EFFECT_USES };

// The call's arguments, in order.
struct arguments {
  uint64_t handle, operation, alpha, a, a_layout, b, b_layout, beta, c, c_layout, d, d_layout, algorithm;
  uint64_t workspace, workspace_bytes, stream;
};

typedef int attribute_getter(uint64_t descriptor, int attribute, void *value, size_t bytes, size_t *written);

struct layout {
  uint64_t type, rows, columns;
  bool is_row_major;
  struct access access;
};

struct matmul {
  struct library_work *work;
  attribute_getter *get_of_operation, *get_of_layout;
  struct arguments given;
  struct layout a, d;
  bool is_unknown; // it has a feature that is not described
};

// An attribute that an older library lacks reads as 0, which is its default.
static uint64_t attribute(attribute_getter *get, uint64_t descriptor, int name, size_t bytes) {
  uint64_t value = 0;
  size_t written;
  return get(descriptor, name, &value, bytes, &written) ? 0 : value;
}
#define OF_OPERATION(matmul, name, bytes)                                                                    \
  attribute((matmul)->get_of_operation, (matmul)->given.operation, name, bytes)
#define INT_OF(matmul, name) ((int32_t)OF_OPERATION(matmul, ABI_CUBLASLT_MATMUL_DESC_##name, 4))
#define WORD_OF(matmul, name) OF_OPERATION(matmul, ABI_CUBLASLT_MATMUL_DESC_##name, 8)

static uint32_t bytes_of(struct matmul *matmul, uint64_t data_type) {
  uint32_t bytes = number_type_of(data_type).bytes;
  if (!bytes) matmul->is_unknown = true;
  return bytes;
}

// The tiled orders and planar complex numbers are not described.
static struct layout layout_of(struct matmul *matmul, const char *argument, uint64_t start,
                               uint64_t descriptor) {
#define GET(name, bytes)                                                                                     \
  attribute(matmul->get_of_layout, descriptor, ABI_CUBLASLT_MATRIX_LAYOUT_##name, bytes)
  uint64_t order = GET(ORDER, 4);
  uint64_t batch_mode = GET(BATCH_MODE, 4);
  if (order > ABI_CUBLASLT_ORDER_ROW || batch_mode > ABI_CUBLASLT_BATCH_MODE_POINTER_ARRAY ||
      GET(PLANE_OFFSET, 8))
    matmul->is_unknown = true;

  struct layout layout = {.type = GET(TYPE, 4),
                          .rows = GET(ROWS, 8),
                          .columns = GET(COLS, 8),
                          .is_row_major = order == ABI_CUBLASLT_ORDER_ROW};
  uint32_t bytes = bytes_of(matmul, layout.type);
  uint64_t line_length = layout.is_row_major ? layout.columns : layout.rows;
  uint64_t lines = layout.is_row_major ? layout.rows : layout.columns;
  layout.access = access_of_matrix(argument, start, bytes, line_length, lines, GET(LD, 8));
  layout.access.batches = GET(BATCH_COUNT, 4);
  layout.access.is_pointer_array = batch_mode;
  if (!batch_mode) layout.access.batch_stride = (int64_t)(GET(STRIDED_BATCH_OFFSET, 8) * bytes);
  return layout;
#undef GET
}

// Gives a vector or matrix of the epilogue one instance for each matrix of D.
static struct access in_batch(const struct matmul *matmul, struct access access, uint64_t stride_bytes) {
  access.batches = matmul->d.access.batches;
  access.batch_stride = (int64_t)stride_bytes;
  return access;
}

// Nothing is known of a vector's values, so they are taken not to be zero.
static struct factor alpha_of(struct matmul *matmul, int mode, struct number_type type) {
  if (mode <= ABI_CUBLASLT_POINTER_MODE_DEVICE)
    return factor_of(matmul->work, "alpha", matmul->given.alpha, type,
                     mode == ABI_CUBLASLT_POINTER_MODE_DEVICE);
  struct access vector = access_of_buffer("alpha", matmul->given.alpha, type.bytes, matmul->d.rows);
  uint64_t stride = WORD_OF(matmul, ALPHA_VECTOR_BATCH_STRIDE);
  library_work_add(matmul->work, in_batch(matmul, vector, stride * type.bytes), USED);
  return (struct factor){0};
}

// A vector of betas may be all zeros, and C then need not have been written.
static void add_c(struct matmul *matmul, int mode, struct number_type type) {
  const struct arguments *given = &matmul->given;
  if (mode == ABI_CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_ZERO || !given->c || !given->c_layout)
    return;
  if (mode == ABI_CUBLASLT_POINTER_MODE_DEVICE_VECTOR) {
    library_work_add(matmul->work, access_of_buffer("beta", given->beta, type.bytes, matmul->d.rows), USED);
    library_work_add(matmul->work, layout_of(matmul, "C", given->c, given->c_layout).access, EFFECT_READS);
    return;
  }
  struct factor beta =
      factor_of(matmul->work, "beta", given->beta, type, mode == ABI_CUBLASLT_POINTER_MODE_DEVICE);
  if (!beta.is_zero)
    factor_add_input(matmul->work, beta, layout_of(matmul, "C", given->c, given->c_layout).access);
}

static void add_product(struct matmul *matmul) {
  int mode = INT_OF(matmul, POINTER_MODE);
  struct number_type type = number_type_of((uint64_t)INT_OF(matmul, SCALE_TYPE));
  if (mode > ABI_CUBLASLT_POINTER_MODE_ALPHA_DEVICE_VECTOR_BETA_HOST || !type.bytes) {
    matmul->is_unknown = true;
    return;
  }
  struct factor alpha = alpha_of(matmul, mode, type);
  factor_add_input(matmul->work, alpha, matmul->a.access);
  factor_add_input(matmul->work, alpha,
                   layout_of(matmul, "B", matmul->given.b, matmul->given.b_layout).access);
  add_c(matmul, mode, type);
  library_work_add(matmul->work, matmul->d.access, EFFECT_WRITES);
}

// Epilogues

enum aux_form { NO_AUX, AUX_OF_BITS, AUX_OF_NUMBERS };

static const struct epilogue {
  int number;
  unsigned bias_effects;
  enum aux_form aux;
  unsigned aux_effects;
} epilogues[] = {
    {ABI_CUBLASLT_EPILOGUE_DEFAULT, 0, NO_AUX, 0},
    {ABI_CUBLASLT_EPILOGUE_RELU, 0, NO_AUX, 0},
    {ABI_CUBLASLT_EPILOGUE_GELU, 0, NO_AUX, 0},
    {ABI_CUBLASLT_EPILOGUE_BIAS, USED, NO_AUX, 0},
    {ABI_CUBLASLT_EPILOGUE_RELU_BIAS, USED, NO_AUX, 0},
    {ABI_CUBLASLT_EPILOGUE_GELU_BIAS, USED, NO_AUX, 0},
    {ABI_CUBLASLT_EPILOGUE_RELU_AUX, 0, AUX_OF_BITS, EFFECT_WRITES},
    {ABI_CUBLASLT_EPILOGUE_RELU_AUX_BIAS, USED, AUX_OF_BITS, EFFECT_WRITES},
    {ABI_CUBLASLT_EPILOGUE_GELU_AUX, 0, AUX_OF_NUMBERS, EFFECT_WRITES},
    {ABI_CUBLASLT_EPILOGUE_GELU_AUX_BIAS, USED, AUX_OF_NUMBERS, EFFECT_WRITES},
    {ABI_CUBLASLT_EPILOGUE_DRELU, 0, AUX_OF_BITS, USED},
    {ABI_CUBLASLT_EPILOGUE_DRELU_BGRAD, EFFECT_WRITES, AUX_OF_BITS, USED},
    {ABI_CUBLASLT_EPILOGUE_DGELU, 0, AUX_OF_NUMBERS, USED},
    {ABI_CUBLASLT_EPILOGUE_DGELU_BGRAD, EFFECT_WRITES, AUX_OF_NUMBERS, USED},
    {ABI_CUBLASLT_EPILOGUE_BGRADA, EFFECT_WRITES, NO_AUX, 0},
    {ABI_CUBLASLT_EPILOGUE_BGRADB, EFFECT_WRITES, NO_AUX, 0},
};

static bool has_8_bit_floats(const struct matmul *matmul) {
  return matmul->a.type == ABI_R_8F_E4M3 || matmul->a.type == ABI_R_8F_E5M2;
}

// Unless its type is set, the bias has that of D, or a fixed one if the inputs have eight bits.
static uint32_t bytes_of_bias(struct matmul *matmul) {
  int type = INT_OF(matmul, BIAS_DATA_TYPE);
  if (type >= 0) return bytes_of(matmul, (uint64_t)type);
  if (has_8_bit_floats(matmul)) return bytes_of(matmul, ABI_R_16BF);
  if (matmul->d.type == ABI_R_8I) return bytes_of(matmul, ABI_R_32F);
  return matmul->d.access.element_bytes;
}

static void add_bias(struct matmul *matmul, const struct epilogue *epilogue) {
  uint64_t start = WORD_OF(matmul, BIAS_POINTER);
  if (!start) return;
  uint64_t length = epilogue->number == ABI_CUBLASLT_EPILOGUE_BGRADB ? matmul->d.columns : matmul->d.rows;
  struct access bias = access_of_buffer("bias", start, bytes_of_bias(matmul), length);
  uint64_t stride = WORD_OF(matmul, BIAS_BATCH_STRIDE) * bias.element_bytes;
  library_work_add(matmul->work, in_batch(matmul, bias, stride), epilogue->bias_effects);
}

static void add_aux(struct matmul *matmul, const struct epilogue *epilogue) {
  static const char name[] = "aux";
  uint64_t start = WORD_OF(matmul, EPILOGUE_AUX_POINTER);
  uint64_t leading = WORD_OF(matmul, EPILOGUE_AUX_LD);
  uint64_t stride = WORD_OF(matmul, EPILOGUE_AUX_BATCH_STRIDE);
  const struct layout *d = &matmul->d;
  if (epilogue->aux == AUX_OF_BITS) {
    struct access mask = access_of_matrix(name, start, 1, (d->rows + 7) / 8, d->columns, leading / 8);
    library_work_add(matmul->work, in_batch(matmul, mask, stride / 8), epilogue->aux_effects);
    return;
  }
  int type = INT_OF(matmul, EPILOGUE_AUX_DATA_TYPE);
  if (type < 0 && has_8_bit_floats(matmul)) matmul->is_unknown = true;
  uint32_t bytes = type < 0 ? d->access.element_bytes : bytes_of(matmul, (uint64_t)type);
  struct access aux = access_of_matrix(name, start, bytes, d->rows, d->columns, leading);
  library_work_add(matmul->work, in_batch(matmul, aux, stride * bytes), epilogue->aux_effects);
}

static void add_epilogue(struct matmul *matmul) {
  int number = INT_OF(matmul, EPILOGUE);
  for (size_t i = 0; i < sizeof epilogues / sizeof *epilogues; i++) {
    const struct epilogue *epilogue = &epilogues[i];
    if (epilogue->number != number) continue;
    bool has_operands = epilogue->bias_effects || epilogue->aux;
    if (has_operands && (matmul->d.is_row_major || matmul->d.access.is_pointer_array)) break;
    if (epilogue->bias_effects) add_bias(matmul, epilogue);
    if (epilogue->aux) add_aux(matmul, epilogue);
    return;
  }
  matmul->is_unknown = true;
}

// Scales

// A scale for each tile of a matrix has a padded layout, so only its first byte is sure to be read.
// `outer_length` is the length of the scale in the mode that has one for each row or column of D.
static void add_scale(struct matmul *matmul, const char *name, uint64_t start, int mode,
                      uint64_t outer_length, unsigned effects) {
  if (!start) return;
  if (mode == ABI_CUBLASLT_MATMUL_MATRIX_SCALE_SCALAR_32F)
    library_work_add(matmul->work, access_of_buffer(name, start, sizeof(float), 1), effects);
  else if (mode == ABI_CUBLASLT_MATMUL_MATRIX_SCALE_OUTER_VEC_32F)
    library_work_add(matmul->work, access_of_buffer(name, start, sizeof(float), outer_length), effects);
  else
    library_work_add(matmul->work, access_of_buffer(name, start, 1, 1), EFFECT_READS);
}
#define ADD_SCALE(matmul, name, prefix, outer_length, effects)                                               \
  add_scale(matmul, name, WORD_OF(matmul, prefix##_SCALE_POINTER), INT_OF(matmul, prefix##_SCALE_MODE),      \
            outer_length, effects)

static void add_maximum(struct matmul *matmul, const char *name, uint64_t start) {
  if (start) library_work_add(matmul->work, access_of_buffer(name, start, sizeof(float), 1), EFFECT_WRITES);
}

// The scales of C, D and aux are ignored for most types, so their values need not matter.
static void add_scales(struct matmul *matmul) {
  ADD_SCALE(matmul, "the scale of A", A, matmul->d.rows, USED);
  ADD_SCALE(matmul, "the scale of B", B, matmul->d.columns, USED);
  ADD_SCALE(matmul, "the scale of C", C, 1, EFFECT_READS);
  ADD_SCALE(matmul, "the scale of D", D, 1, EFFECT_READS);
  ADD_SCALE(matmul, "the scale of aux", EPILOGUE_AUX, 1, EFFECT_READS);
  add_maximum(matmul, "the maximum of D", WORD_OF(matmul, AMAX_D_POINTER));
  add_maximum(matmul, "the maximum of aux", WORD_OF(matmul, EPILOGUE_AUX_AMAX_POINTER));
}

static bool has_other_pointers(const struct matmul *matmul) {
  return WORD_OF(matmul, D_OUT_SCALE_POINTER) || WORD_OF(matmul, ATOMIC_SYNC_IN_COUNTERS_POINTER) ||
         WORD_OF(matmul, ATOMIC_SYNC_OUT_COUNTERS_POINTER);
}

bool matmul_describe(const struct library_call *call, struct library_work *work) {
  struct matmul matmul = {
      .work = work,
      .get_of_operation = call->sibling(call->real, "cublasLtMatmulDescGetAttribute"),
      .get_of_layout = call->sibling(call->real, "cublasLtMatrixLayoutGetAttribute"),
  };
  const struct arguments *given = memcpy(&matmul.given, call->arguments, sizeof matmul.given);
  if (!matmul.get_of_operation || !matmul.get_of_layout) return false;
  if (!given->operation || !given->a_layout || !given->b_layout || !given->d_layout) return false;
  if (INT_OF(&matmul, FILL_MODE) != ABI_CUBLAS_FILL_MODE_FULL || has_other_pointers(&matmul)) return false;

  work->stream = given->stream;
  matmul.a = layout_of(&matmul, "A", given->a, given->a_layout);
  matmul.d = layout_of(&matmul, "D", given->d, given->d_layout);
  if (!matmul.d.rows || !matmul.d.columns || !matmul.d.access.batches) return false;
  add_product(&matmul);
  add_epilogue(&matmul);
  add_scales(&matmul);
  if (given->workspace)
    library_work_add(work, access_of_buffer("workspace", given->workspace, 1, given->workspace_bytes),
                     EFFECT_OF_WORKSPACE);
  return !matmul.is_unknown;
}
