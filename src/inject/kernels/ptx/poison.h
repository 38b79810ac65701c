// Finds loads of uninitialised shared memory.
//
// A kernel first fills its shared variables with the poison, a word that programs hardly ever hold. Each
// thread remembers the first line at which it loaded that word, and reports it as it ends. If instead it
// stores the word without having loaded it, it reports that,
// and the host then believes none of the kernel's loads.
#pragma once

#include "inject/kernels/ptx/passes.h"

// Decides what is tested in a function; poison_plan.c.
extern const struct pass poison_plan_pass;
// Writes the tests; poison.c.
extern const struct pass poison_pass;

// Whether the access is a load or atomic update that the plan wants tested.
bool poison_plan_tests_load(struct writer *writer, const struct access *access);
// Whether it also wants this element of such a load tested.
bool poison_plan_tests_element(const struct writer *writer, const struct statement *load,
                               struct element element);
