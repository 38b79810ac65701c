// Finds array sections that do not fit in their host allocation. The extent of an allocation is known only
// when it is freed, so each section is remembered until then, even after it has been unmapped.
#pragma once

#include "analyse/model/spans.h"

struct action;
struct host_loss;
struct process;

// For a map that may make a new mapping.
void sections_note(struct process *process, const struct action *action);

// Makes a fact of each section that sticks out of a freed allocation, and forgets those in any lost memory.
void sections_check(struct process *process, const struct host_loss *loss);
