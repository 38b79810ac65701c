// A process's place in a parallel job, from the variables that its launcher sets. It does not allocate.
#pragma once

#include <stdbool.h>
#include <stdint.h>

enum { RANK_LIMIT = 1 << 24 };

// `count` is 0 if no launcher started the process.
struct rank {
  uint32_t number, count;
};

// A process that uses no GPU has no spool. So that its rank is not taken for missing, the first process of
// each rank leaves a marker in the run's folder, and renames it as it exits. A rank that is killed before it
// uses a GPU is then still missing. The marker is a symbolic link whose text is "PID PROGRAM": unlike a file,
// that is made whole in one call, and no limit on file size can raise a signal.
#define RANK_RUNNING_NAME "running-rank-%u-of-%u"
#define RANK_EXITED_NAME "exited-rank-%u-of-%u"

struct rank rank_of_environment(void);

// The value of a launcher's variable that holds a number, or a negative one if it does not.
long rank_variable(const char *name);

// Whether this process comes from a command that was typed in an `srun --pty` shell. It then has the
// variables of the shell's job step, but the step's other tasks do not run it.
bool rank_is_in_slurm_shell(void);
