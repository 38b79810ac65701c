// What tells one job from the others that use the same output folder, read from its launcher's variables.
#pragma once

#include <stdbool.h>

// Appends text that is the same for all ranks of this job, on every node. Returns whether it is sure to
// differ from that of an earlier job: torchrun's variables, for one, may be the same in the next run.
bool job_identity_append(char **identity);
