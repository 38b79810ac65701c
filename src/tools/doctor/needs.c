#include "tools/doctor/needs.h"

#include "analyse/system/releases.h"
#include "base/text.h"
#include "runtimes/cuda/cuda_symbols.h"

#include <stdlib.h>

// Raises the need to `release`, if that is higher, with the reason "FILE VERB WHAT".
static void raise_to(struct need *need, unsigned release, const struct binary *binary, const char *verb,
                     const char *what) {
  if (release <= need->release) return;
  free(need->reason);
  need->release = release;
  need->reason = text_format("%s %s %s", text_file_name(binary->path), verb, what);
}

void needs_add(struct need *need, const struct binary *binary) {
  unsigned runtime = library_runtime(binary);
  char *name = text_format("the runtime of CUDA %u", runtime / 1000);
  raise_to(need, runtime, binary, "has", name);
  free(name);
  struct words symbols = {0};
  library_requirements(binary, &symbols);
  LIST_EACH (symbol, symbols) raise_to(need, cuda_symbol_release(*symbol), binary, "needs", *symbol);
  words_free(&symbols);
}

void needs_check(struct findings *findings, const struct binary *binary, const struct circumstances *at) {
  struct words wanted = {0};
  struct words missing = {0};
  library_requirements(binary, &wanted);
  driver_find_missing(at->driver, &wanted, &missing);
  unsigned runtime = library_runtime(binary);
  bool is_too_new = at->driver->release && runtime > at->driver->release;
  if (missing.count || is_too_new) {
    struct library asker;
    library_describe(&asker, binary->path, binary);
    // The file may look up more symbols by name as it runs. Those are searched for only once one is missing.
    if (missing.count) library_lookups(binary, missing.items[0], &wanted);
    driver_find_missing(at->driver, &wanted, &missing);
    asker.missing = words_joined(&missing, " ");
    struct circumstances here = *at;
    here.asker = &asker;
    struct finding *finding;
    if (is_too_new)
      finding = cause_new_runtime(findings, &here, runtime);
    else
      finding = cause_missing_symbol(findings, &here, missing.items[0], false);
    if (!finding->advice.file) finding->advice.file = text_copy(binary->path);
    library_free(&asker);
  }
  words_free(&missing);
  words_free(&wanted);
}
