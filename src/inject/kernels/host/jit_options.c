#include "inject/kernels/host/jit_options.h"

#include "base/text.h"
#include "runtimes/cuda/cuda_abi.h"

enum { HIGHEST_OPTIMISATION = 3 }; // of the assembler; the driver's level 4 is the same

struct jit_options jit_options_of(const struct checked_call *call) {
  const uint64_t *arguments = call->arguments;
  if (api_has(call->api, CALL_OF_LIBRARY))
    return (struct jit_options){(uint32_t)arguments[4], (int *)arguments[2], (uint64_t *)arguments[3]};
  if (api_has(call->api, CALL_TAKES_JIT_OPTIONS))
    return (struct jit_options){(uint32_t)arguments[2], (int *)arguments[3], (uint64_t *)arguments[4]};
  return (struct jit_options){0};
}

static void add_option_on_code(char **words, int name, unsigned value) {
  if (name == ABI_JIT_OPTIMISATION && value < HIGHEST_OPTIMISATION)
    text_append(words, " --opt-level=%u", value);
  if (name == ABI_JIT_CACHE_MODE && value == ABI_JIT_CACHE_GLOBALLY)
    text_append(words, " --def-load-cache=cg");
}

static void add_option_on_registers(char **words, int name, unsigned value) {
  if (!value) return;
  switch (name) {
  case ABI_JIT_MOST_REGISTERS: text_append(words, " --maxrregcount=%u", value); break;
  case ABI_JIT_THREADS_IN_BLOCK:
  case ABI_JIT_MOST_THREADS_IN_BLOCK: text_append(words, " --maxntid=%u", value); break;
  case ABI_JIT_LEAST_BLOCKS: text_append(words, " --minnctapersm=%u", value); break;
  case ABI_JIT_OVERRIDE_DIRECTIVES: text_append(words, " --override-directive-values"); break;
  default: break;
  }
}

struct assembler_options jit_options_for_assembler(struct jit_options options) {
  struct assembler_options words = {text_copy(""), text_copy("")};
  if (!options.names || !options.values) return words;
  for (size_t i = 0; i < options.count; i++) {
    unsigned value = (unsigned)options.values[i];
    add_option_on_code(&words.for_checked, options.names[i], value);
    add_option_on_code(&words.for_original, options.names[i], value);
    add_option_on_registers(&words.for_original, options.names[i], value);
  }
  return words;
}
