#include "analyse/system/gpu_code.h"
#include "analyse/system/library.h"
#include "readers.h"

void read_program(struct input input) {
  struct binary *binary = binary_open(save("input.so", input), &(struct error){0});
  if (!binary) return;
  struct gpu_code code;
  gpu_code_read(binary, &code);
  free(gpu_code_listed(&code));
  gpu_code_runs_on(&code, 90, &(unsigned){0});
  free(code.kinds.items);
  library_runtime(binary);
  struct words names = {0};
  library_requirements(binary, &names);
  library_lookups(binary, "cuInit", &names);
  LIST_EACH (import, binary->imports) binary_exports(binary, import->name, import->version);
  words_free(&names);
  binary_close(binary);
}
