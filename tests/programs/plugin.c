// A library that leaks LEAKED_BYTES of device memory each time it is run. With CALLER_FREES, it leaves
// the block in `kept` instead.
#include <openacc.h>

void *volatile kept;

void run(void) {
  kept = acc_malloc(LEAKED_BYTES); // the plugin's leak
#ifndef CALLER_FREES
  kept = 0;
#endif
}
