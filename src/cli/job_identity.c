#include "cli/job_identity.h"

#include "base/text.h"
#include "format/rank.h"

#include <stdlib.h>

// The variables by which each launcher names a job. Each list ends in NULL.
static const char *const open_mpi_job[] = {"PMIX_NAMESPACE", "OMPI_MCA_ess_base_jobid",
                                           "OMPI_MCA_orte_precondition_transports", NULL};
static const char *const launch[] = {"SLURM_STEP_ID", "PMIX_NAMESPACE", "PMI_JOBID",
                                     "PMI_KVSNAME",   "FLUX_JOB_ID",    NULL};
static const char *const slurm_job[] = {"SLURM_JOB_ID", "SLURM_RESTART_COUNT", NULL};
static const char *const torchrun_job[] = {"TORCHELASTIC_RUN_ID", "TORCHELASTIC_RESTART_COUNT", "MASTER_PORT",
                                           NULL};

// Returns whether any of the variables is set.
static bool append_values(char **identity, const char *const *variables) {
  bool has_any = false;
  for (const char *const *variable = variables; *variable; variable++) {
    const char *value = getenv(*variable);
    if (!value) continue;
    text_append(identity, " %s=%s", *variable, value);
    has_any = true;
  }
  return has_any;
}

// A batch script may start each node's torchrun with an srun of its own. GROUP_WORLD_SIZE counts them.
static bool spans_several_steps(void) {
  long torchruns = rank_variable("GROUP_WORLD_SIZE");
  return getenv("SLURM_JOB_ID") && torchruns > 1 && torchruns > rank_variable("SLURM_STEP_NUM_TASKS");
}

bool job_identity_append(char **identity) {
  append_values(identity, torchrun_job);
  // Open MPI starts the ranks of its own node directly, and the others through srun or ssh, so Slurm's
  // variables differ between the nodes of one job.
  if (getenv("OMPI_COMM_WORLD_SIZE")) return append_values(identity, open_mpi_job);
  append_values(identity, slurm_job);
  // One interactive shell is one step, however many jobs are started in it.
  if (spans_several_steps() || rank_is_in_slurm_shell()) return false;
  return append_values(identity, launch);
}
