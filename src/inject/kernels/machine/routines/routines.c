#include "inject/kernels/machine/routines/routines.h"

#include "inject/kernels/machine/routines/embedded.h"

#include <string.h>

struct slice routines_source(const struct architecture *architecture) {
  const char *text = architecture->sm >= 90 ? embedded_routines_sm_90 : embedded_routines_sm_80;
  return (struct slice){text, strlen(text)};
}
