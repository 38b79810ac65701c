// What the readers of a validation file's sections share.
#pragma once

#include "tools/validate/plan/plan.h"

// Reads one command, or with `is_list` a list of them. `allowed` is as for command_read.
void plan_read_steps(struct reader *reader, const struct node *node, bool is_list, unsigned allowed,
                     steps *list);
void plan_read_variables(struct reader *reader, const struct node *node, unsigned allowed, variables *list);

// The plan must have its builds and data sets already.
void plan_read_workflows(struct reader *reader, const struct node *node, struct plan *plan);

// `allowed` is as for command_read.
void plan_read_checks(struct reader *reader, const struct node *map, unsigned allowed,
                      struct workflow *workflow);

enum { DEFAULT_TIMEOUT_SECONDS = 3600 };
