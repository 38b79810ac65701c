#include "runtimes/cuda/statuses.h"

#include "base/memory.h"

#include <string.h>

#define STATUS(code, class, name, meaning, hint) {code, STATUS_##class, #name, meaning, hint},
static const struct status cuda_statuses[] = {
#include "runtimes/cuda/statuses.def"
};
static const struct status cufile_statuses[] = {
#include "runtimes/cufile/cufile_statuses.def"
};
#undef STATUS

// The libraries number their errors in their own ways. These are the ones that mean "no memory".
static const struct {
  const char *runtime;
  uint16_t code;
} out_of_memory[] = {{"CUBLAS", 3},   {"CUFFT", 2},    {"CUDNN", 4004}, {"CUSPARSE", 2},
                     {"CUSOLVER", 2}, {"CURAND", 102}, {"OPENACC", 2},  {"OPENMP", 2}};

static struct status cufile_status(uint16_t code) {
  for (size_t i = 0; i < COUNT_OF(cufile_statuses); i++)
    if (cufile_statuses[i].code == code) return cufile_statuses[i];
  return (struct status){.code = code, .meaning = code < cufile_statuses->code ? strerror(code) : NULL};
}

struct status status_of(const char *runtime, uint16_t code) {
  if (!strcmp(runtime, "CUFILE")) return cufile_status(code);
  if (!strcmp(runtime, "CUDA") || !strcmp(runtime, "CUDART"))
    for (size_t i = 0; i < COUNT_OF(cuda_statuses); i++)
      if (cuda_statuses[i].code == code) return cuda_statuses[i];
  for (size_t i = 0; i < COUNT_OF(out_of_memory); i++)
    if (out_of_memory[i].code == code && !strcmp(runtime, out_of_memory[i].runtime))
      return (struct status){code, STATUS_OUT_OF_MEMORY, NULL, "out of memory", NULL};
  return (struct status){.code = code};
}

uint16_t status_named(const char *name) {
  for (size_t i = 0; i < COUNT_OF(cuda_statuses); i++)
    if (!strcmp(name, cuda_statuses[i].name)) return cuda_statuses[i].code;
  return 0;
}
