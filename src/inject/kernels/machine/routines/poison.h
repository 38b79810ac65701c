// Finds reads of shared memory that nothing has written.
//
// In the first and the last thread block of a launch, the kernel starts by filling its shared memory with a
// poison. Each warp there then looks for that in its first few loads whose values matter. A uniform register
// says how many are left. It also holds the limit that their quick tests compare with, so those fail while
// any are left, and other thread blocks pay nothing for them.
#pragma once

#include "inject/kernels/machine/isa/code.h"
#include "inject/kernels/machine/patch/checks.h"

struct poison_plan {
  const struct code *code;
  unsigned limit; // the uniform register, or URZ if the function cannot be poisoned
  bool is_needed;
};

struct poison_plan poison_plan_make(const struct cubin_function *function, const struct code *code);

// Whether to look for the poison in this access, whose HOW_USES says whether its value matters.
bool poison_plan_add(struct poison_plan *plan, const struct check_target *target,
                     const struct checked_access *access);

// Sets the flag in the lanes that may be about to load the poison, and leaves it set in others. It must be
// set already in all those whose address is not right.
void emit_poison_test(struct emitter *emitter, const struct poison_plan *plan,
                      const struct memory_address *address, const struct scratch *scratch, unsigned allowed);

// Emits the kernel's new beginning, if it needs one, where control cannot fall into it.
void emit_poisoning(struct emitter *emitter, const struct poison_plan *plan);
