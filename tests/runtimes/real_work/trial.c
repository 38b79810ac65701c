#include "trial.h"

#include <cuda_runtime_api.h>
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { NOT_SUPPORTED = 15, ARCHITECTURE_MISMATCH = 8, A_NAN = 0xFF };
// The arena starts with the factors and arrays of pointers, which keep their values.
enum { SMALL_BYTES = 4096, ARENA_BYTES = SMALL_BYTES + SLOT_COUNT * SLOT_BYTES };

static uint64_t arena, small_end, slots_end;
static uint8_t before[ARENA_BYTES], after[ARENA_BYTES], spoilt[ARENA_BYTES], effects[ARENA_BYTES];
static unsigned failures, tried, unsupported;
static bool plants_fault; // the calls are then taken to write one column less

unsigned trial_random(unsigned limit) {
  static uint64_t state = 1;
  state = state * 6364136223846793005 + 1442695040888963407;
  return (unsigned)(state >> 33) % limit;
}

static void *look_up(const void *real, const char *name) {
  (void)real;
  return dlsym(RTLD_DEFAULT, name);
}

struct trial trial_begin(const struct api *api) {
  small_end = 0;
  slots_end = SMALL_BYTES;
  return (struct trial){.call = {.api = api, .sibling = look_up, .real = look_up(NULL, api->name)}};
}

uint64_t trial_slot(void) {
  if (slots_end == ARENA_BYTES) abort();
  slots_end += SLOT_BYTES;
  return arena + slots_end - SLOT_BYTES;
}

static uint8_t *take_small(void) {
  small_end += 64;
  return memset(before + small_end - 64, 0, 64);
}

uint64_t trial_pointer_array(void) {
  uint64_t slot = trial_slot();
  uint64_t pointers[TRIAL_BATCHES] = {slot + SLOT_BYTES / 2, slot};
  uint8_t *array = memcpy(take_small(), pointers, sizeof pointers);
  return arena + (uint64_t)(array - before);
}

static void put_number(uint8_t *at, uint32_t bytes) {
  double wide = 1 + (1 + trial_random(64)) / 128.0;
  float single = (float)wide;
  uint16_t half = (uint16_t)(0x3F81 + trial_random(32)); // near 2 as a half, and near 1 as a bfloat16
  if (bytes == sizeof wide) memcpy(at, &wide, bytes);
  if (bytes == sizeof single) memcpy(at, &single, bytes);
  if (bytes == sizeof half) memcpy(at, &half, bytes);
  if (bytes == 1) *at = 0x38; // 1 in eight bits
}

uint64_t trial_factor(bool is_on_device, uint32_t part_bytes, bool is_zero) {
  uint8_t *factor = take_small();
  for (size_t part = 0; part < 2 && !is_zero; part++) put_number(factor + part * part_bytes, part_bytes);
  return is_on_device ? arena + (uint64_t)(factor - before) : (uint64_t)factor;
}

// Lists the offsets in the arena of the access's elements, and gives their number.
static size_t list_elements(const struct access *access, size_t *offsets) {
  size_t count = 0;
  for (uint64_t batch = 0; batch < access->batches; batch++) {
    uint64_t matrix = access->start + batch * (uint64_t)access->batch_stride;
    if (access->is_pointer_array)
      memcpy(&matrix, before + (access->start - arena) + 8 * batch, sizeof matrix);
    if (matrix < arena + SMALL_BYTES) continue;
    bool is_cut_short = plants_fault && (access->effects & EFFECT_WRITES);
    for (uint64_t column = is_cut_short; column < access->columns; column++) {
      struct access_span span = access_column(access, column);
      for (uint64_t at = span.first; at < span.end; at += access->element_bytes)
        offsets[count++] = matrix - arena + column * access->pitch + at;
    }
  }
  return count;
}

static size_t elements[SLOT_BYTES];

static bool is_all(const uint8_t *bytes, size_t count, uint8_t value) {
  for (size_t i = 0; i < count; i++)
    if (bytes[i] != value) return false;
  return true;
}

static unsigned effects_of(const struct access *access) {
  const struct device_scalar *factor = &access->factor;
  if (factor->address && is_all(before + (factor->address - arena), factor->bytes, 0))
    return access->effects & EFFECT_WRITES;
  return access->effects;
}

static uint32_t part_of(const struct trial *trial, const struct access *access) {
  return access->element_bytes < trial->part_bytes ? access->element_bytes : trial->part_bytes;
}

static void fill(const struct trial *trial, const struct library_work *work) {
  memset(before + SMALL_BYTES, A_NAN, slots_end - SMALL_BYTES);
  memset(effects, 0, slots_end);
  for (const struct access *access = work->accesses; access < work->accesses + work->count; access++) {
    uint32_t part = part_of(trial, access);
    for (size_t count = list_elements(access, elements); count--;) {
      for (size_t at = elements[count]; at < elements[count] + access->element_bytes; at++) {
        effects[at] |= (uint8_t)effects_of(access);
        if ((effects[at] & EFFECT_READS) && (at - elements[count]) % part == 0) put_number(before + at, part);
      }
    }
  }
}

#define EIGHT(words, first)                                                                                  \
  (words)[first], (words)[(first) + 1], (words)[(first) + 2], (words)[(first) + 3], (words)[(first) + 4],    \
      (words)[(first) + 5], (words)[(first) + 6], (words)[(first) + 7]
#define EIGHT_WORDS uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t, uint64_t

static int make_call(const struct trial *trial, uint8_t *result) {
  int (*function)(EIGHT_WORDS, EIGHT_WORDS, EIGHT_WORDS) = (void *)trial->call.real;
  const uint64_t *words = trial->call.arguments;
  cudaMemcpy((void *)arena, before, slots_end, cudaMemcpyHostToDevice);
  int status = function(EIGHT(words, 0), EIGHT(words, 8), EIGHT(words, 16));
  if (cudaMemcpy(result, (void *)arena, slots_end, cudaMemcpyDeviceToHost)) {
    printf("%s: the GPU failed\n", trial->call.api->name);
    exit(1);
  }
  return status;
}

static void fail(const struct trial *trial, const char *what, const char *argument) {
  printf("%s(", trial->call.api->name);
  for (size_t i = 1; i < trial->call.api->words; i++) {
    uint64_t word = trial->call.arguments[i];
    if (word - arena < ARENA_BYTES)
      printf(" device");
    else
      printf(" %d", (int)word);
  }
  printf(") %s: %s %s\n", trial->description ? trial->description : "", what, argument);
  failures++;
}

static bool is_nan(const uint8_t *bytes, uint32_t count) {
  uint16_t top;
  if (count < sizeof top) return false;
  memcpy(&top, bytes + count - sizeof top, sizeof top);
  return (top & 0x7FF8) == 0x7FF8;
}

// A few elements of an update may keep their values, as the first does in a triangular solve.
static void judge_output(const struct trial *trial, const struct access *access) {
  size_t count = list_elements(access, elements);
  size_t changed = 0;
  for (size_t i = 0; i < count; i++) {
    changed += memcmp(before + elements[i], after + elements[i], access->element_bytes) != 0;
    if (!is_nan(after + elements[i], part_of(trial, access))) continue;
    fail(trial, "reads more than is described, or does not write all of", access->argument);
    return;
  }
  if (trial->spreads_nans && 2 * changed + 1 < count) fail(trial, "changes little of", access->argument);
}

// The results must depend on the first and the last element.
static void judge_input(const struct trial *trial, const struct access *access) {
  size_t count = list_elements(access, elements);
  for (size_t end = 0; count && end < 2; end++) {
    size_t offset = elements[end ? count - 1 : 0];
    uint8_t kept[16];
    memcpy(kept, before + offset, access->element_bytes);
    memset(before + offset, A_NAN, access->element_bytes);
    make_call(trial, spoilt);
    memcpy(before + offset, kept, access->element_bytes);
    if (!(effects[offset] & EFFECT_WRITES)) memcpy(spoilt + offset, kept, access->element_bytes);
    if (!memcmp(spoilt, after, slots_end)) fail(trial, "does not use an end of", access->argument);
  }
}

bool trial_run(const struct trial *trial) {
  struct library_work work;
  if (!library_work_describe(&trial->call, &work)) {
    fail(trial, "is not described", "");
    return true;
  }
  fill(trial, &work);
  int status = make_call(trial, after);
  if (status == NOT_SUPPORTED || status == ARCHITECTURE_MISMATCH) {
    unsupported++;
    return false;
  }
  tried++;
  if (status) {
    fail(trial, "fails", "");
    return true;
  }
  for (size_t at = 0; at < slots_end; at++) {
    if (before[at] == after[at] || (effects[at] & EFFECT_WRITES)) continue;
    char place[64];
    snprintf(place, sizeof place, "byte %zu of slot %zu", (at - SMALL_BYTES) % SLOT_BYTES,
             (at - SMALL_BYTES) / SLOT_BYTES);
    fail(trial, "writes more than is described:", place);
    break;
  }
  for (const struct access *access = work.accesses; access < work.accesses + work.count; access++) {
    if ((effects_of(access) & (EFFECT_WRITES | EFFECT_IS_OPTIONAL)) == EFFECT_WRITES)
      judge_output(trial, access);
    if ((effects_of(access) & EFFECT_USES) && trial->spreads_nans) judge_input(trial, access);
  }
  return true;
}

// usage: trial blas|matmul|nccl|planted...
int main(int argc, char **argv) {
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (cudaMalloc((void **)&arena, ARENA_BYTES)) return 2;
  for (int i = 1; i < argc; i++) {
    tried = unsupported = failures = 0;
    plants_fault = !strcmp(argv[i], "planted");
    if (!strcmp(argv[i], "blas")) try_blas_routines();
    if (!strcmp(argv[i], "matmul")) try_matmuls();
    if (!strcmp(argv[i], "nccl") || plants_fault) try_collectives();
    printf("%s: %u tried, %u unsupported, %u failures\n", argv[i], tried, unsupported, failures);
  }
  cudaFree((void *)arena);
  return 0;
}
