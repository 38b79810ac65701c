// Finds loads of uninitialised shared memory.
//
// A kernel first fills its shared variables with the poison, a word that programs hardly ever hold. Where a
// loaded value is sure to matter (effects.h), each thread remembers the first line at which it loaded that
// word, and reports it as it ends. Other loads give the value a tag (tags.h). If a thread stores the word
// without having loaded it, it reports that, and the host then believes none of the kernel's loads.
//
// Only memory that nothing has written ever holds the poison. No value of the program's own is replaced.
#pragma once

#include "inject/kernels/ptx/passes.h"

// Decides what is tested in a function; poison_plan.c. It comes after tag_plan_pass.
extern const struct pass poison_plan_pass;
// Writes the tests; poison.c.
extern const struct pass poison_pass;

// Whether the function is a kernel whose every store to shared memory can be tested.
bool poison_plan_is_possible(const struct writer *writer);
// Whether the access is a load or atomic update that could be tested in such a kernel.
bool poison_plan_can_test(const struct writer *writer, const struct access *access);

// What becomes of the poison in one element of a load, from the least to the most.
enum poison_test {
  POISON_IGNORED,
  POISON_FOLLOWED, // the value gets a tag
  POISON_UNSURE,   // it is sure to spread in shared memory, and cannot be followed there
  POISON_SURE,     // it is sure to matter
};

enum poison_test poison_plan_test(const struct writer *writer, const struct access *access,
                                  struct element element);
