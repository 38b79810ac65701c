// The model's own present table: which host ranges a device would hold, whether or not there is a device.
#pragma once

#include "base/rangemap.h"
#include "format/record.h"
#include "model/facts.h"

struct process;
struct step;

struct mappings {
  struct rangemap tables; // by device
};

void mappings_map(struct process *process, const struct step *step);
void mappings_unmap(struct process *process, const struct step *step);
void mappings_require(struct process *process, const struct step *step);
void mappings_attach(struct process *process, const struct step *step);
void mappings_detach(struct process *process, const struct step *step);
void mappings_assume_present(struct process *process, const struct step *step);
void mappings_shut_down(struct process *process, const struct step *step);
void mappings_host_free(struct process *process, const struct step *step);

// The range stopped being the program's at `stack`. For FREED_BY_RETURN, `frame` is the function's place there.
void mappings_lose_host_memory(struct process *process, const struct stack *stack, uint64_t start, uint64_t bytes,
                               enum host_free how, uint64_t frame);

// Makes facts of what is still mapped, and releases the state.
void mappings_finish(struct process *process);
