// What the kernel checker recorded: the places that launch kernels, and the faults found in them.
#pragma once

#include "format/description.h"
#include "format/event.h"

struct process;
struct step;

void kernel_faults_note_place(struct process *process, const struct step *step);
bool kernel_faults_learn(struct process *process, const struct description *description);
