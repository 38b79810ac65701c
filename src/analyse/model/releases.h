// Applies releases, and works out what was wrong with one that failed or that names nothing live.
#pragma once

struct action;
struct process;

void releases_apply(struct process *process, const struct action *action);
