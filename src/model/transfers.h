// Checks that copies and fills stay inside live blocks.
#pragma once

struct process;
struct step;

void transfers_check(struct process *process, const struct step *step);
