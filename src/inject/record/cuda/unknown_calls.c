#include "inject/record/cuda/unknown_calls.h"

#include "inject/record/core/process.h"
#include "inject/record/cuda/checker.h"
#include "inject/record/loader/binding.h"
#include "runtimes/cuda/cuda_symbols.h"

#include <stdio.h>
#include <string.h>

static struct unknown_function {
  char name[96];
  _Atomic(void *) real; // set last
} functions[ENTRY_UNKNOWN_COUNT];
static _Atomic uint32_t function_count;

// The functions that we know of and that have no row write no device memory. Neither do questions, which a
// runtime may ask round every launch.
bool unknown_calls_want(const char *name) {
  if (cuda_symbol_provider(name) != PROVIDER_DRIVER) return false;
  const struct control *control = process_control();
  if (!control || !(control->options & RUN_KERNELS)) return false;
  return !api_named(name) && !cuda_symbol_release(name) && !strstr(name, "Get") && !strstr(name, "Query");
}

static void *entry_point(uint32_t index) {
  return (void *)(entry_unknowns + (size_t)index * ENTRY_HANDOUT_BYTES);
}

// Other libraries have names like the driver's too.
static bool is_drivers(void *function) {
  _Atomic(void *) cache = NULL;
  const void *known = binding_sibling(function, &cache, "cuInit");
  return known && binding_same_object(known, function);
}

// Two threads may each add the same function, which does no harm.
void *unknown_calls_hook(const char *name, void *real) {
  if (binding_is_ours(real) || !is_drivers(real)) return real;
  for (uint32_t index = 0; index < function_count && index < ENTRY_UNKNOWN_COUNT; index++)
    if (functions[index].real == real) return entry_point(index);

  uint32_t index = atomic_fetch_add(&function_count, 1);
  if (index >= ENTRY_UNKNOWN_COUNT) {
    process_stop_checking("the driver has more functions that this version does not know than it can follow");
    return real;
  }
  snprintf(functions[index].name, sizeof functions[index].name, "%s", name);
  functions[index].real = real;
  return entry_point(index);
}

uint64_t unknown_calls_intercept(struct call_frame *frame, uint32_t index) {
  checker_note_unknown_call(functions[index].name);
  return entry_forward_whole(frame, functions[index].real);
}
