// What each of BLAS's operations reads and writes. signatures.def names these functions.
#include "runtimes/cublas/blas_call.h"

enum { USED = EFFECT_READS | EFFECT_USES, UPDATED = USED | EFFECT_WRITES };

static void add(struct blas_call *call, struct access access, unsigned effects) {
  library_work_add(call->work, access, effects);
}

// out = alpha * first * second + beta * out. `second` may be empty.
struct product {
  struct access first, second, out;
  bool may_skip_second; // some elements of `second` meet nothing in `first`
};

static bool is_empty(const struct access *access) {
  return !access->batches || !access_matrix_span(access).end;
}

// A routine with no `beta` adds to its output. Without a product, the output is only scaled, perhaps by 1,
// and so its values need not matter.
static void add_product(struct blas_call *call, struct product product) {
  if (is_empty(&product.out)) return;
  struct factor alpha = blas_factor(call, ALPHA);
  struct factor beta = {0};
  if (call->has[BETA] || call->has[REAL_BETA]) beta = blas_factor(call, BETA);
  factor_add_input(call->work, alpha, product.first);
  if (!product.may_skip_second)
    factor_add_input(call->work, alpha, product.second);
  else if (!alpha.is_zero)
    add(call, product.second, EFFECT_READS);

  unsigned effects = EFFECT_WRITES;
  if (!beta.is_zero) effects |= EFFECT_READS;
  if (!beta.is_zero && !alpha.is_zero && !is_empty(&product.first)) effects |= EFFECT_USES;
  product.out.factor = beta.on_device;
  add(call, product.out, effects);
}

// Level 1

static struct access vector(struct blas_call *call, enum parameter name) {
  return blas_vector(call, name, call->value[N]);
}

// Routines with one vector do nothing with it unless its increment is positive.
static struct access only_vector(struct blas_call *call) {
  return blas_vector(call, X, call->value[INCX] > 0 ? call->value[N] : 0);
}

static void add_result(struct blas_call *call) {
  blas_add_scalars(call, RESULT, blas_type(call, RESULTTYPE, call->scalar).bytes, 1, EFFECT_WRITES);
}

static void norm(struct blas_call *call) {
  add(call, only_vector(call), USED);
  add_result(call);
}

static void index_of_extreme(struct blas_call *call) {
  add(call, only_vector(call), USED);
  blas_add_scalars(call, RESULT, call->has_wide_sizes ? sizeof(int64_t) : sizeof(int32_t), 1, EFFECT_WRITES);
}

static void dot(struct blas_call *call) {
  add(call, vector(call, X), USED);
  add(call, vector(call, Y), USED);
  add_result(call);
}

// Programs clear a new vector by scaling it by zero.
static void scal(struct blas_call *call) {
  struct access x = only_vector(call);
  if (is_empty(&x)) return;
  struct factor alpha = blas_factor(call, ALPHA);
  x.factor = alpha.on_device;
  add(call, x, alpha.is_zero ? EFFECT_WRITES : UPDATED);
}

static void axpy(struct blas_call *call) {
  add_product(call, (struct product){.first = vector(call, X), .out = vector(call, Y)});
}

static void copy(struct blas_call *call) {
  add(call, vector(call, X), EFFECT_READS);
  add(call, vector(call, Y), EFFECT_WRITES);
}

// Also for rotm, whose parameters may say that the rotation is the identity.
static void swap(struct blas_call *call) {
  add(call, vector(call, X), EFFECT_READS | EFFECT_WRITES);
  add(call, vector(call, Y), EFFECT_READS | EFFECT_WRITES);
}

static void rotm(struct blas_call *call) {
  enum { PARAMETERS_OF_ROTATION = 5 };
  if (call->value[N] <= 0) return;
  uint32_t bytes = blas_type(call, PARAMTYPE, call->scalar).bytes;
  blas_add_scalars(call, PARAM, bytes, PARAMETERS_OF_ROTATION, EFFECT_READS);
  swap(call);
}

static void rot(struct blas_call *call) {
  if (call->value[N] <= 0) return;
  struct number_type type = blas_type(call, CSTYPE, call->scalar);
  blas_add_scalars(call, COSINE, type.part_bytes, 1, USED);
  blas_add_scalars(call, SINE, type.bytes, 1, USED);
  add(call, vector(call, X), UPDATED);
  add(call, vector(call, Y), UPDATED);
}

// Level 2

// These routines leave `y` alone if the matrix is empty. With `has_wide_output`, y has the factors' type.
static void multiply_vector(struct blas_call *call, struct access matrix, bool has_wide_output) {
  if (call->value[M] <= 0 || call->value[N] <= 0) return;
  bool is_transposed = call->value[TRANS] != ABI_CUBLAS_OP_N;
  struct access x = blas_vector(call, X, call->value[is_transposed ? M : N]);
  if (has_wide_output) call->element = call->scalar;
  struct access y = blas_vector(call, Y, call->value[is_transposed ? N : M]);
  // A band may end before the last row or column.
  int64_t reached = is_transposed ? call->value[N] + call->value[KL] : call->value[M] + call->value[KU];
  bool may_skip_x = call->has[KL] && reached < call->value[is_transposed ? M : N];
  add_product(call, (struct product){matrix, x, y, may_skip_x});
}

static void gemv(struct blas_call *call) {
  multiply_vector(call, blas_matrix(call, A, call->value[M], call->value[N]), false);
}

static void widening_gemv(struct blas_call *call) {
  multiply_vector(call, blas_matrix(call, A, call->value[M], call->value[N]), true);
}

static void gbmv(struct blas_call *call) {
  multiply_vector(call, blas_band(call, call->value[M], call->value[N]), false);
}

static struct access triangle_or_band(struct blas_call *call) {
  if (call->has[K]) return blas_triangular_band(call, call->value[N]);
  return blas_triangle(call, A, call->value[N]);
}

static void symv(struct blas_call *call) {
  add_product(call, (struct product){
                        .first = triangle_or_band(call), .second = vector(call, X), .out = vector(call, Y)});
}

// The unit diagonal of a packed triangle is stored, but need not have been written.
static void trmv(struct blas_call *call) {
  bool has_unused_diagonal = call->has[AP] && call->value[DIAG] == ABI_CUBLAS_DIAG_UNIT;
  add(call, triangle_or_band(call), has_unused_diagonal ? EFFECT_READS : USED);
  add(call, vector(call, X), UPDATED);
}

static void ger(struct blas_call *call) {
  struct access a = blas_matrix(call, A, call->value[M], call->value[N]);
  add_product(call, (struct product){
                        .first = blas_vector(call, X, call->value[M]), .second = vector(call, Y), .out = a});
}

static void syr(struct blas_call *call) {
  struct product product = {.first = vector(call, X), .out = blas_triangle(call, A, call->value[N])};
  if (call->has[Y]) product.second = vector(call, Y);
  add_product(call, product);
}

// Level 3

static struct access m_by_n(struct blas_call *call, enum parameter name) {
  return blas_matrix(call, name, call->value[M], call->value[N]);
}

static int64_t order_of_side(const struct blas_call *call) {
  return call->value[call->value[SIDE] == ABI_CUBLAS_SIDE_LEFT ? M : N];
}

static void gemm(struct blas_call *call) {
  struct access a = blas_transposed(call, A, TRANSA, call->value[M], call->value[K]);
  struct access b = blas_transposed(call, B, TRANSB, call->value[K], call->value[N]);
  add_product(call, (struct product){.first = a, .second = b, .out = m_by_n(call, C)});
}

static void syrk(struct blas_call *call) {
  int64_t n = call->value[N];
  struct product product = {.first = blas_transposed(call, A, TRANS, n, call->value[K]),
                            .out = blas_triangle(call, C, n)};
  if (call->has[B]) product.second = blas_transposed(call, B, TRANS, n, call->value[K]);
  add_product(call, product);
}

static void symm(struct blas_call *call) {
  struct access a = blas_triangle(call, A, order_of_side(call));
  add_product(call, (struct product){.first = a, .second = m_by_n(call, B), .out = m_by_n(call, C)});
}

// trsm solves in place, and so has no C.
static void trmm(struct blas_call *call) {
  struct access out = m_by_n(call, call->has[C] ? C : B);
  if (is_empty(&out)) return;
  struct factor alpha = blas_factor(call, ALPHA);
  factor_add_input(call->work, alpha, blas_triangle(call, A, order_of_side(call)));
  factor_add_input(call->work, alpha, m_by_n(call, B));
  add(call, out, EFFECT_WRITES);
}

// Extensions

// Unless both terms are known to count, the call may only copy or transpose a matrix, with any padding.
static void geam(struct blas_call *call) {
  struct access c = m_by_n(call, C);
  if (is_empty(&c)) return;
  struct factor alpha = blas_factor(call, ALPHA);
  struct factor beta = blas_factor(call, BETA);
  unsigned effects = USED;
  if (alpha.is_zero || beta.is_zero) effects = EFFECT_READS;
  if (call->has_device_scalars) effects = EFFECT_READS | EFFECT_IS_OPTIONAL;
  if (!alpha.is_zero) add(call, blas_transposed(call, A, TRANSA, call->value[M], call->value[N]), effects);
  if (!beta.is_zero) add(call, blas_transposed(call, B, TRANSB, call->value[M], call->value[N]), effects);
  add(call, c, EFFECT_WRITES);
}

static void dgmm(struct blas_call *call) {
  struct access c = m_by_n(call, C);
  if (is_empty(&c)) return;
  add(call, m_by_n(call, A), USED);
  add(call, blas_vector(call, X, order_of_side(call)), USED);
  add(call, c, EFFECT_WRITES);
}

static const struct signature {
  void (*operation)(struct blas_call *call);
  uint8_t parameters[MOST_LIBRARY_WORDS]; // those after the handle
} signatures[SIGNATURE_COUNT] = {
#define SIGNATURE(id, operation, ...) {operation, {__VA_ARGS__}},
#include "runtimes/cublas/signatures.def"
#undef SIGNATURE
};

// The upper half of a 32-bit argument's word may hold anything.
static void take_arguments(struct blas_call *call, const struct signature *signature, const uint64_t *words) {
  for (size_t i = 0; signature->parameters[i]; i++) {
    enum parameter name = signature->parameters[i];
    bool is_wide = name >= FIRST_WORD || (name >= FIRST_SIZE && call->has_wide_sizes);
    call->has[name] = true;
    call->value[name] = is_wide ? (int64_t)words[i] : (int32_t)words[i];
  }
}

static bool ask_handle(const struct library_call *call, const char *function, void *answer) {
  int (*ask)(uint64_t, void *) = call->sibling(call->real, function);
  return ask && call->arguments[0] && !ask(call->arguments[0], answer);
}

bool blas_describe(const struct library_call *call, struct library_work *work) {
  int pointer_mode;
  if (!ask_handle(call, "cublasGetStream_v2", &work->stream)) return false;
  if (!ask_handle(call, "cublasGetPointerMode_v2", &pointer_mode)) return false;
  struct blas_call blas = {
      .work = work,
      .element = number_type_of(LIBRARY_OPERAND(call, unit)),
      .scalar = number_type_of(LIBRARY_OPERAND(call, scalar)),
      .has_wide_sizes = api_has(call->api, CALL_HAS_WIDE_SIZES),
      .has_device_scalars = pointer_mode == ABI_CUBLAS_POINTER_MODE_DEVICE,
  };
  const struct signature *signature = &signatures[LIBRARY_OPERAND(call, routine)];
  take_arguments(&blas, signature, call->arguments + 1);
  signature->operation(&blas);
  return !blas.has_unknown_type;
}
