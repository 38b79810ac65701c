// What the command does about the two failures that it cannot go on from.
#include "analyse/findings/verdict.h"
#include "base/invariant.h"
#include "base/log.h"
#include "base/memory.h"

#include <stdio.h>
#include <unistd.h>

void memory_exhausted(void) {
  LOG("out of memory");
  fputs("gputally: error: out of memory\n", stderr);
  _exit(EXIT_TROUBLE);
}

void invariant_report(const char *failure) {
  LOG("internal error: %s", failure);
  fprintf(stderr, "gputally: error: internal error at %s; please report it\n", failure);
  _exit(EXIT_TROUBLE);
}
