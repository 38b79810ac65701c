// Maps through an old entry point of libomptarget that the recorder does not intercept, so that only OMPT
// can tell of it. With an argument it unmaps again.
#include <stdint.h>
#include <stdlib.h>

typedef void data_function(int64_t, int32_t, void **, void **, int64_t *, int64_t *);
data_function begin __asm__("__tgt_target_data_begin"), end __asm__("__tgt_target_data_end");

int main(int argc, char **argv) {
  (void)argv;
  void *block = calloc(100, 8);
#pragma omp target
  {}
  begin(0, 1, &block, &block, &(int64_t){800}, &(int64_t){1}); // the mapping
  if (argc > 1) end(0, 1, &block, &block, &(int64_t){800}, &(int64_t){0});
  free(block);
}
