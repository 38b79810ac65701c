// Asserts that it has no arguments. It is linked with the command's handling of a failed assertion.
#include "base/invariant.h"

#include <stdio.h>

int main(int argc, char **argv) {
  (void)argv;
  ASSERT(argc == 1); // the assertion
  puts("went on");
}
