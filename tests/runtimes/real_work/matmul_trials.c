// Tries cublasLtMatmul with each epilogue, and with seeded types, layouts, batches and pointer modes.
#include "runtimes/cublas/numbers.h"
#include "trial.h"

#include <cublasLt.h>
#include <stdio.h>

enum { M = 48, N = 32, K = 16, LEADING = 64, ROUNDS = 12, MASK_LEADING = 256 };
// Bits that kinds of epilogue share.
enum { OF_RELU_GRADIENT = 8, OF_GELU_GRADIENT = 64, WITH_AUX = 128, WITH_BIAS_VECTOR = 4 | 16 | 256 | 512 };

#define SET(kind, descriptor, name, type, value)                                                             \
  cublasLt##kind##SetAttribute(descriptor, name, &(type){value}, sizeof(type))
#define SET_OF_OPERATION(name, type, value)                                                                  \
  SET(MatmulDesc, operation, CUBLASLT_MATMUL_DESC_##name, type, value)

static cublasLtMatrixLayout_t make_layout(cudaDataType type, uint64_t rows, uint64_t columns, int order,
                                          int batches) {
  cublasLtMatrixLayout_t layout;
  cublasLtMatrixLayoutCreate(&layout, type, rows, columns, LEADING);
  SET(MatrixLayout, layout, CUBLASLT_MATRIX_LAYOUT_ORDER, int32_t, order);
  SET(MatrixLayout, layout, CUBLASLT_MATRIX_LAYOUT_BATCH_COUNT, int32_t, batches);
  SET(MatrixLayout, layout, CUBLASLT_MATRIX_LAYOUT_STRIDED_BATCH_OFFSET, int64_t, LEADING * LEADING);
  return layout;
}

static void set_epilogue(cublasLtMatmulDesc_t operation, cublasLtEpilogue_t epilogue, int batches) {
  bool has_mask = (epilogue & CUBLASLT_EPILOGUE_RELU) || (epilogue & OF_RELU_GRADIENT);
  int64_t leading = has_mask ? MASK_LEADING : LEADING;
  SET_OF_OPERATION(EPILOGUE, uint32_t, epilogue);
  if (epilogue & WITH_BIAS_VECTOR) {
    SET_OF_OPERATION(BIAS_POINTER, uint64_t, trial_slot());
    if (batches > 1) SET_OF_OPERATION(BIAS_BATCH_STRIDE, int64_t, LEADING);
  }
  if (epilogue & WITH_AUX) {
    SET_OF_OPERATION(EPILOGUE_AUX_POINTER, uint64_t, trial_slot());
    SET_OF_OPERATION(EPILOGUE_AUX_LD, int64_t, leading);
    if (batches > 1) SET_OF_OPERATION(EPILOGUE_AUX_BATCH_STRIDE, int64_t, leading * LEADING);
  }
}

static bool try_matmul(cublasLtHandle_t handle, cublasLtEpilogue_t epilogue, unsigned round) {
  static const cudaDataType inputs[] = {CUDA_R_32F, CUDA_R_16F, CUDA_R_16BF, CUDA_R_8F_E4M3};
  cudaDataType input = inputs[round % 4];
  bool is_narrow = input == CUDA_R_8F_E4M3;
  bool is_plain = epilogue == CUBLASLT_EPILOGUE_DEFAULT;
  cudaDataType output = is_narrow ? CUDA_R_16BF : input;
  int order = is_plain && !is_narrow ? (int)trial_random(2) : CUBLASLT_ORDER_COL;
  int batches = round < 4 ? 1 : 1 + (int)trial_random(TRIAL_BATCHES);
  int mode = round < 4 ? 0 : (int)trial_random(is_plain ? 5 : 2);
  int transposes_a = is_narrow || trial_random(2);
  int transposes_b = !is_narrow && trial_random(2);

  struct trial trial = trial_begin(&api_table[API_cublasLtMatmul]);
  cublasLtMatmulDesc_t operation;
  cublasLtMatmulDescCreate(&operation, CUBLAS_COMPUTE_32F, CUDA_R_32F);
  SET_OF_OPERATION(TRANSA, int32_t, transposes_a);
  SET_OF_OPERATION(TRANSB, int32_t, transposes_b);
  SET_OF_OPERATION(POINTER_MODE, int32_t, mode);
  if (!is_plain) set_epilogue(operation, epilogue, batches);
  if (is_narrow) {
    SET_OF_OPERATION(A_SCALE_POINTER, uint64_t, trial_slot());
    SET_OF_OPERATION(B_SCALE_POINTER, uint64_t, trial_factor(true, sizeof(float), false));
    if ((epilogue & WITH_AUX) && (epilogue & (CUBLASLT_EPILOGUE_GELU | OF_GELU_GRADIENT)))
      SET_OF_OPERATION(EPILOGUE_AUX_DATA_TYPE, int32_t, output);
  }
  cublasLtMatrixLayout_t layouts[] = {
      make_layout(input, transposes_a ? K : M, transposes_a ? M : K, order, batches),
      make_layout(input, transposes_b ? N : K, transposes_b ? K : N, order, batches),
      make_layout(output, M, N, order, batches)};

  bool has_vectors = mode >= CUBLASLT_POINTER_MODE_DEVICE_VECTOR;
  uint64_t alpha = has_vectors ? trial_slot() : trial_factor(mode, sizeof(float), false);
  uint64_t beta = mode == CUBLASLT_POINTER_MODE_DEVICE_VECTOR
                      ? trial_slot()
                      : trial_factor(mode == CUBLASLT_POINTER_MODE_DEVICE, sizeof(float), trial_random(2));
  uint64_t a = trial_slot(), b = trial_slot(), c = trial_slot();
  uint64_t d = trial_random(2) ? c : trial_slot();
  uint64_t words[] = {(uint64_t)handle,
                      (uint64_t)operation,
                      alpha,
                      a,
                      (uint64_t)layouts[0],
                      b,
                      (uint64_t)layouts[1],
                      beta,
                      c,
                      (uint64_t)layouts[2],
                      d,
                      (uint64_t)layouts[2],
                      0,
                      trial_slot(),
                      SLOT_BYTES,
                      0};
  for (size_t i = 0; i < sizeof words / sizeof *words; i++) trial.call.arguments[i] = words[i];

  char description[128];
  snprintf(description, sizeof description, "epilogue %d, type %d, order %d, %d batches, mode %d", epilogue,
           input, order, batches, mode);
  trial.description = description;
  trial.part_bytes = sizeof(float);
  trial.spreads_nans =
      !(epilogue & (CUBLASLT_EPILOGUE_RELU | OF_RELU_GRADIENT)); // a mask or a maximum may drop one
  bool is_supported = trial_run(&trial);
  for (size_t i = 0; i < 3; i++) cublasLtMatrixLayoutDestroy(layouts[i]);
  cublasLtMatmulDescDestroy(operation);
  return is_supported;
}

void try_matmuls(void) {
  static const cublasLtEpilogue_t epilogues[] = {
      CUBLASLT_EPILOGUE_DEFAULT,  CUBLASLT_EPILOGUE_DEFAULT,     CUBLASLT_EPILOGUE_DEFAULT,
      CUBLASLT_EPILOGUE_RELU,     CUBLASLT_EPILOGUE_GELU,        CUBLASLT_EPILOGUE_BIAS,
      CUBLASLT_EPILOGUE_RELU_AUX, CUBLASLT_EPILOGUE_RELU_BIAS,   CUBLASLT_EPILOGUE_RELU_AUX_BIAS,
      CUBLASLT_EPILOGUE_GELU_AUX, CUBLASLT_EPILOGUE_GELU_BIAS,   CUBLASLT_EPILOGUE_GELU_AUX_BIAS,
      CUBLASLT_EPILOGUE_DRELU,    CUBLASLT_EPILOGUE_DRELU_BGRAD, CUBLASLT_EPILOGUE_BGRADA,
      CUBLASLT_EPILOGUE_DGELU,    CUBLASLT_EPILOGUE_DGELU_BGRAD, CUBLASLT_EPILOGUE_BGRADB};
  cublasLtHandle_t handle;
  cublasLtCreate(&handle);
  for (size_t i = 0; i < sizeof epilogues / sizeof *epilogues; i++) {
    bool is_supported = false;
    for (unsigned round = 0; round < ROUNDS; round++) is_supported |= try_matmul(handle, epilogues[i], round);
    if (!is_supported) printf("never supported: epilogue %d\n", epilogues[i]);
  }
  cublasLtDestroy(handle);
}
