// A library that leaks BYTES of device memory each time it is run.
#include <openacc.h>

void *volatile kept;

void run(void) {
  kept = acc_malloc(BYTES); // the plugin's leak
}
