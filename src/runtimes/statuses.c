#include "runtimes/statuses.h"

#include "base/memory.h"
#include "runtimes/runtimes.h"

#include <string.h>

static const struct status_row {
  enum runtime runtime;
  struct status status;
} rows[] = {
#define STATUS(code, class, name, meaning, hint)                                                             \
  {THIS_RUNTIME_NUMBER, {code, STATUS_##class, #name, meaning, hint}},
#include "runtimes/table.def"
};

static bool is_errno(enum runtime runtime, uint16_t code) {
  if (!runtime_has(runtime, RUNTIME_FAILS_WITH_ERRNO)) return false;
  for (size_t i = 0; i < COUNT_OF(rows); i++)
    if (rows[i].runtime == runtime && rows[i].status.code <= code) return false;
  return true;
}

struct status status_of(const char *runtime_id, uint16_t code) {
  enum runtime runtime = runtime_with_id(runtime_id);
  if (runtime_has(runtime, RUNTIME_IS_CUDA)) runtime = RUNTIME_CUDA;
  for (size_t i = 0; i < COUNT_OF(rows); i++)
    if (rows[i].runtime == runtime && rows[i].status.code == code) return rows[i].status;

  struct status status = {.code = code, .class = STATUS_ERROR};
  if (code && code == runtime_table[runtime].out_of_memory) {
    status.class = STATUS_OUT_OF_MEMORY;
    status.meaning = "out of memory";
  } else if (is_errno(runtime, code)) {
    status.meaning = strerror(code);
  }
  return status;
}

uint16_t status_named(const char *name) {
  for (size_t i = 0; i < COUNT_OF(rows); i++)
    if (rows[i].runtime == RUNTIME_CUDA && !strcmp(name, rows[i].status.name)) return rows[i].status.code;
  return 0;
}
