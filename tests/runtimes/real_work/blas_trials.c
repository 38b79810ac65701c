// Tries each routine of cuBLAS's that has a row, with seeded options, sizes and pointer modes.
#include "runtimes/cublas/blas_call.h"
#include "trial.h"

#include <cublas_v2.h>
#include <stdio.h>
#include <string.h>

enum { ROUNDS = 4 };

static const uint8_t signatures[][MOST_LIBRARY_WORDS] = {
#define SIGNATURE(id, operation, ...) {__VA_ARGS__},
#include "runtimes/cublas/signatures.def"
#undef SIGNATURE
};

struct choices {
  uint64_t data_type;
  uint32_t scalar_part_bytes;
  unsigned size; // no dimension is larger
  bool is_on_device, has_one_vector;
};

static int64_t increment(const struct choices *choices) {
  int64_t size = 1 + trial_random(3);
  return choices->has_one_vector || trial_random(2) ? size : -size;
}

static uint64_t argument_for(enum parameter name, const struct choices *choices, const struct api *api) {
  static double on_host[8];
  switch (name) {
  case TRANS:
  case TRANSA:
  case TRANSB: {
    bool is_hermitian = strstr(api->name, "her");
    return trial_random(2) * (is_hermitian ? CUBLAS_OP_C : CUBLAS_OP_T);
  }
  case UPLO:
  case DIAG:
  case SIDE: return trial_random(2);
  case ALGO: return (uint64_t)CUBLAS_GEMM_DEFAULT;
  case COMPUTETYPE: return choices->scalar_part_bytes == 8 ? CUBLAS_COMPUTE_64F : CUBLAS_COMPUTE_32F;
  case M:
  case N: return choices->size - trial_random(4);
  case K: return choices->size - 4 - trial_random(3);
  case KL:
  case KU: return trial_random(4);
  case LDA:
  case LDB:
  case LDC: return choices->size + trial_random(4);
  case INCX:
  case INCY: return (uint64_t)increment(choices);
  case BATCHCOUNT: return TRIAL_BATCHES;
  case STRIDEA:
  case STRIDEB:
  case STRIDEC:
  case STRIDEX:
  case STRIDEY: return (choices->size + 4ul) * choices->size;
  case AARRAY:
  case BARRAY:
  case CARRAY:
  case XARRAY:
  case YARRAY: return trial_pointer_array();
  case ALPHA:
  case COSINE:
  case SINE: return trial_factor(choices->is_on_device, choices->scalar_part_bytes, false);
  case BETA:
  case REAL_BETA: return trial_factor(choices->is_on_device, choices->scalar_part_bytes, trial_random(2));
  case PARAM: return trial_factor(choices->is_on_device, choices->scalar_part_bytes, true);
  case RESULT: return choices->is_on_device ? trial_slot() : (uint64_t)on_host;
  default: return name < FIRST_SIZE ? choices->data_type : trial_slot();
  }
}

// For a routine whose arguments give the types.
static uint64_t choose_type(const struct api *api, unsigned round) {
  if (!strncmp(api->name, "cublasC", strlen("cublasC")) && strcmp(api->name, "cublasCopyEx") != 0 &&
      strcmp(api->name, "cublasCopyEx_64") != 0)
    return ABI_C_32F;
  bool has_given_scalars = api->operands.scalar.value == ABI_GIVEN;
  return has_given_scalars && round % 2 ? ABI_R_64F : ABI_R_32F;
}

static bool try_routine(const struct api *api, cublasHandle_t handle, unsigned round) {
  enum blas_signature signature = api->operands.routine.value;
  const uint8_t *parameters = signatures[signature];
  struct choices choices = {.data_type = choose_type(api, round),
                            .size = round ? 11 : 60,
                            .is_on_device = trial_random(2),
                            .has_one_vector = !strchr((const char *)parameters, Y) &&
                                              !strchr((const char *)parameters, LDA)};
  struct number_type scalar = number_type_of((uint64_t)(int64_t)api->operands.scalar.value);
  struct number_type element = number_type_of((uint64_t)(int64_t)api->operands.unit.value);
  if (!scalar.bytes) scalar = element.bytes ? element : number_type_of(choices.data_type);
  choices.scalar_part_bytes = scalar.part_bytes;
  cublasSetPointerMode(handle, choices.is_on_device ? CUBLAS_POINTER_MODE_DEVICE : CUBLAS_POINTER_MODE_HOST);

  struct trial trial = trial_begin(api);
  trial.part_bytes = scalar.part_bytes;
  bool is_index = signature == SIGNATURE_INDEX || signature == SIGNATURE_INDEX_EX;
  bool is_identity = signature == SIGNATURE_ROTM || signature == SIGNATURE_ROTM_EX;
  bool has_result_on_host = !choices.is_on_device && strchr((const char *)parameters, RESULT);
  trial.spreads_nans = !is_index && !is_identity && !has_result_on_host;
  trial.call.arguments[0] = (uint64_t)handle;
  for (size_t i = 0; parameters[i]; i++)
    trial.call.arguments[1 + i] = argument_for(parameters[i], &choices, api);
  return trial_run(&trial);
}

void try_blas_routines(void) {
  cublasHandle_t handle;
  cublasCreate(&handle);
  for (const struct api *api = api_table; api < api_table + API_COUNT; api++) {
    if (api->operands.work.form == FORM_NONE || api->operands.work.value != WORK_OF_BLAS) continue;
    bool is_supported = false;
    for (unsigned round = 0; round < ROUNDS; round++) is_supported |= try_routine(api, handle, round);
    if (!is_supported) printf("never supported: %s\n", api->name);
  }
  cublasDestroy(handle);
}
