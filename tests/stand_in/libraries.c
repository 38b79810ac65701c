// A STAND-IN for the handles of NCCL, cuBLASLt and cuFFT, for tests without a GPU. It is never installed.
//
// As in NCCL, a child communicator is stored when its group ends, or with a non-blocking parent at the second
// poll; and an address is given out again once it is free. cuBLASLt has one handle for all its users.
#include <stdbool.h>
#include <stddef.h>

enum { INTERNAL_ERROR = 3, INVALID_ARGUMENT = 4, IN_PROGRESS = 7, NO_COLOUR = -1, FAILING_COLOUR = 13 };
enum { MOST = 16 };

static struct communicator { bool is_live, is_blocking; } communicators[MOST];

static struct job {
  struct communicator **child;
  int colour;
  bool is_blocking;
} jobs[MOST];
static int job_count, group_depth, polls_left, light_users, plan_count;

static struct communicator *make(bool is_blocking) {
  struct communicator *spare = communicators;
  while (spare->is_live) spare++;
  *spare = (struct communicator){true, is_blocking};
  return spare;
}

static int run_jobs(void) {
  int status = 0;
  for (struct job *job = jobs; job < jobs + job_count; job++) {
    if (job->colour == FAILING_COLOUR)
      status = INTERNAL_ERROR;
    else if (job->colour != NO_COLOUR)
      *job->child = make(job->is_blocking);
  }
  job_count = 0;
  return status;
}

int ncclGroupStart(void) { return group_depth++, 0; }

int ncclGroupEnd(void) {
  if (--group_depth || !job_count) return 0;
  if (jobs->is_blocking) return run_jobs();
  polls_left = 2;
  return IN_PROGRESS;
}

int ncclCommInitRankScalable(struct communicator **made, int ranks, int rank, int ids, void *id,
                             const int *is_blocking) {
  (void)ranks, (void)rank, (void)ids, (void)id;
  *made = make(*is_blocking);
  return *is_blocking ? 0 : IN_PROGRESS;
}

int ncclCommSplit(struct communicator *parent, int colour, int key, struct communicator **child,
                  void *config) {
  (void)key, (void)config;
  ncclGroupStart();
  *child = NULL;
  jobs[job_count++] = (struct job){child, colour, parent->is_blocking};
  return ncclGroupEnd();
}

int ncclCommShrink(struct communicator *parent, int *ranks, int count, struct communicator **child,
                   void *config, int flags) {
  (void)ranks, (void)count, (void)flags;
  return ncclCommSplit(parent, 0, 0, child, config);
}

int ncclCommGrow(struct communicator *parent, int ranks, void *id, int rank, struct communicator **child) {
  (void)ranks, (void)id, (void)rank;
  *child = make(parent->is_blocking);
  return 0;
}

int ncclCommGetAsyncError(struct communicator *communicator, int *state) {
  *state = polls_left && --polls_left ? IN_PROGRESS : run_jobs();
  return communicator->is_live ? 0 : INVALID_ARGUMENT;
}

// What NCCL's own thread does meanwhile.
void stand_in_finish(void) { run_jobs(); }

int ncclCommDestroy(struct communicator *communicator) {
  if (!communicator->is_live) return INVALID_ARGUMENT;
  communicator->is_live = false;
  return 0;
}

int ncclCommAbort(struct communicator *communicator) {
  job_count = 0;
  return ncclCommDestroy(communicator);
}

int cublasLtCreate(void **handle) { return light_users++, *handle = &light_users, 0; }
int cublasLtDestroy(void *handle) { return handle != &light_users || light_users-- <= 0; }

int cufftCreate(int *plan) { return *plan = ++plan_count, 0; }
