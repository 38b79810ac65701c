#include "format/rank.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>

// Who sets a pair of variables. Slurm's reach processes that are no ranks, and need a second look.
enum set_by { OTHERS, SLURM, SLURM_OR_HYDRA };

// The innermost launchers come first: srun may start mpirun, and either may start torchrun. A batch script
// has SLURM_PROCID too, but not the size of a step.
static const struct launcher {
  const char *number, *count;
  enum set_by set_by;
} launchers[] = {{"RANK", "WORLD_SIZE", OTHERS},
                 {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE", OTHERS},
                 {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE", OTHERS},
                 {"PMI_RANK", "PMI_SIZE", SLURM_OR_HYDRA},
                 {"FLUX_TASK_RANK", "FLUX_JOB_SIZE", OTHERS},
                 {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS", SLURM}};

long rank_variable(const char *name) {
  const char *text = getenv(name);
  if (!text || !*text) return -1;
  char *end;
  int saved = errno;
  long value = strtol(text, &end, 10);
  errno = saved;
  return !*end && value <= RANK_LIMIT ? value : -1;
}

// `srun --pty` gives its first task the terminal, and so a session of its own. If that task is an interactive
// shell, it puts each command in a new process group, whereas a script or a program keeps its children in its
// own. SLURM_PTY_PORT alone would not do, since an srun that is typed in the shell passes it on.
bool rank_is_in_slurm_shell(void) {
  pid_t task = (pid_t)rank_variable("SLURM_TASK_PID");
  if (!getenv("SLURM_PTY_PORT") || task <= 0) return false;
  int saved = errno;
  bool task_has_terminal = getsid(task) == task;
  errno = saved;
  return task_has_terminal && getpgrp() != task;
}

// Whether a launcher's variables were only inherited from a Slurm task that is no rank of this program: an
// interactive shell, or the daemon that Open MPI starts on each further node.
static bool is_inherited(const struct launcher *launcher) {
  if (launcher->set_by == OTHERS) return false;
  // Hydra, the mpiexec of MPICH and Intel MPI, sets the same PMI variables as `srun --mpi=pmi2`.
  if (launcher->set_by == SLURM_OR_HYDRA && getenv("MPI_LOCALRANKID")) return false;
  return getenv("OMPI_COMM_WORLD_SIZE") || rank_is_in_slurm_shell();
}

struct rank rank_of_environment(void) {
  for (size_t i = 0; i < sizeof launchers / sizeof *launchers; i++) {
    long number = rank_variable(launchers[i].number);
    long count = rank_variable(launchers[i].count);
    if (number >= 0 && number < count && count > 1 && !is_inherited(&launchers[i]))
      return (struct rank){(uint32_t)number, (uint32_t)count};
  }
  return (struct rank){0};
}
