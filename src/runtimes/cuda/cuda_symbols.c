#include "runtimes/cuda/cuda_symbols.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

const struct cuda_symbol cuda_symbols[] = {
#define SYMBOL(name, release) {#name, release},
#include "runtimes/cuda/cuda_symbols.def"
#undef SYMBOL
    {"", 0}};

static int by_name(const void *name, const void *symbol) {
  return strcmp(name, ((const struct cuda_symbol *)symbol)->name);
}

unsigned cuda_symbol_release(const char *name) {
  size_t count = sizeof cuda_symbols / sizeof *cuda_symbols - 1;
  const struct cuda_symbol *symbol = bsearch(name, cuda_symbols, count, sizeof *symbol, by_name);
  return symbol ? symbol->release : 0;
}

// Whether the name is the prefix and then a capital letter. It calls nothing, since sanitizers look symbols
// up before they can serve the C library.
static bool has_prefix(const char *name, const char *prefix) {
  while (*prefix && *prefix == *name) {
    prefix++;
    name++;
  }
  return !*prefix && *name >= 'A' && *name <= 'Z';
}

enum provider cuda_symbol_provider(const char *name) {
  if (has_prefix(name, "cuFile")) return PROVIDER_CUFILE;
  if (has_prefix(name, "cu")) return PROVIDER_DRIVER;
  if (has_prefix(name, "nvml")) return PROVIDER_NVML;
  return PROVIDER_NONE;
}
