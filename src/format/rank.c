#include "format/rank.h"

#include <errno.h>
#include <stdlib.h>

// The innermost launchers come first: srun may start mpirun, and either may start torchrun. A batch script
// has SLURM_PROCID too, but not the size of a step.
static const struct {
  const char *number, *count;
} launchers[] = {{"RANK", "WORLD_SIZE"},
                 {"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                 {"MV2_COMM_WORLD_RANK", "MV2_COMM_WORLD_SIZE"},
                 {"PMI_RANK", "PMI_SIZE"},
                 {"FLUX_TASK_RANK", "FLUX_JOB_SIZE"},
                 {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"}};

static long value_of(const char *variable) {
  const char *text = getenv(variable);
  char *end = NULL;
  int saved = errno;
  long value = text && *text ? strtol(text, &end, 10) : -1;
  errno = saved;
  return end && !*end && value <= RANK_LIMIT ? value : -1;
}

struct rank rank_of_environment(void) {
  for (size_t i = 0; i < sizeof launchers / sizeof *launchers; i++) {
    long number = value_of(launchers[i].number), count = value_of(launchers[i].count);
    if (number >= 0 && number < count && count > 1) return (struct rank){(uint32_t)number, (uint32_t)count};
  }
  return (struct rank){0};
}
