// A library that leaks LEAKED_BYTES of device memory each time it is run.
#include <openacc.h>

void *volatile kept;

void run(void) {
  kept = acc_malloc(LEAKED_BYTES); // the plugin's leak
  kept = 0;
}
