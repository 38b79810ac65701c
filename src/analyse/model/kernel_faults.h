// What the kernel checker recorded: the calls that launch kernels, and the faults found in them.
#pragma once

#include "format/description.h"

struct action;
struct process;

void kernel_faults_note_call_site(struct process *process, const struct action *action);
bool kernel_faults_learn(struct process *process, const struct kernel_fault_description *described);
