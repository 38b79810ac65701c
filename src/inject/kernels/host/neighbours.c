#include "inject/kernels/host/neighbours.h"

#include "inject/kernels/host/memory_pressure.h"
#include "inject/kernels/host/recorder.h"

#include <errno.h>
#include <poll.h>
#include <signal.h>
#include <stdatomic.h>
#include <unistd.h>

// A process that is suspended never answers, and one that is to free memory must first wait for its kernels.
// It does so in short tries, since its program cannot launch meanwhile.
enum { MOST_COUNT_WAIT_MS = 3000, MOST_RELIEF_WAIT_MS = 60000, ONE_TRY_MS = 500 };

// By slot: this process's context there, or 0.
static _Atomic uint64_t own_serials[GPU_USER_SLOTS];

// Each process numbers the GPUs in its own way, so they are told apart by UUID. 0 stands for any GPU.
static uint64_t current_gpu(void) {
  int device;
  uint64_t uuid[2];
  if (DRIVER(cuCtxGetDevice, WORD(&device)) || DRIVER(cuDeviceGetUuid_v2, WORD(uuid), (uint64_t)device))
    return 0;
  return uuid[0] ^ uuid[1];
}

static bool is_alive(uint32_t pid) { return pid && (!kill((pid_t)pid, 0) || errno == EPERM); }

void neighbours_join(struct context *context) {
  struct control *control = recorder->control();
  if (!control) return;
  for (size_t slot = 0; slot < GPU_USER_SLOTS; slot++) {
    struct gpu_user *user = &control->gpu_users[slot];
    uint32_t former_pid = user->pid;
    if (is_alive(former_pid)) continue;
    if (!atomic_compare_exchange_strong(&user->pid, &former_pid, (uint32_t)getpid())) continue;
    user->gpu = current_gpu();
    context->gpu_user = user;
    own_serials[slot] = context->serial;
    return;
  }
}

void neighbours_leave(struct context *context) {
  struct gpu_user *user = context->gpu_user;
  if (!user) return;
  own_serials[user - recorder->control()->gpu_users] = 0;
  user->pid = 0;
  context->gpu_user = NULL;
}

// One of the contexts that are asked.
struct neighbour {
  struct gpu_user *user;
  uint32_t pid;
  uint32_t reliefs_before;
  uint32_t awaited; // the number of the open request
};

struct neighbourhood {
  struct neighbour all[GPU_USER_SLOTS];
  size_t count;
};

static void find_neighbours(struct neighbourhood *found, const struct gpu_user *asker) {
  struct control *control = recorder->control();
  uint64_t gpu = asker ? asker->gpu : 0;
  found->count = 0;
  for (size_t slot = 0; control && slot < GPU_USER_SLOTS; slot++) {
    struct gpu_user *user = &control->gpu_users[slot];
    uint32_t pid = user->pid;
    if (user == asker || !is_alive(pid)) continue;
    if (gpu && user->gpu && user->gpu != gpu) continue;
    found->all[found->count++] =
        (struct neighbour){.user = user, .pid = pid, .reliefs_before = user->reliefs};
  }
}

static bool is_present(const struct neighbour *neighbour) {
  return neighbour->user->pid == neighbour->pid && is_alive(neighbour->pid);
}

// Asks all at once. Those that have not answered in time are dropped from the list.
static void ask_all(struct neighbourhood *neighbours, enum gpu_request request, unsigned limit_ms) {
  for (size_t i = 0; i < neighbours->count; i++)
    neighbours->all[i].awaited = ++neighbours->all[i].user->asked[request];

  unsigned waited_ms = 0;
  size_t answers = 0;
  for (size_t i = 0; i < neighbours->count; i++) {
    const struct neighbour *neighbour = &neighbours->all[i];
    const _Atomic uint32_t *answered = &neighbour->user->answered[request];
    for (; *answered < neighbour->awaited && is_present(neighbour) && waited_ms < limit_ms; waited_ms++)
      poll(NULL, 0, 1);
    if (*answered >= neighbour->awaited) neighbours->all[answers++] = *neighbour;
  }
  neighbours->count = answers;
}

static struct neighbours_reply get_relief(struct neighbourhood *neighbours, uint64_t missing_bytes,
                                          unsigned limit_ms) {
  struct neighbours_reply reply = {0};
  ask_all(neighbours, REQUEST_COUNT, MOST_COUNT_WAIT_MS);
  for (size_t i = 0; i < neighbours->count; i++)
    reply.reclaimable_bytes += neighbours->all[i].user->reclaimable_bytes;
  if (!reply.reclaimable_bytes || reply.reclaimable_bytes < missing_bytes) return reply;

  size_t asked = neighbours->count;
  ask_all(neighbours, REQUEST_RELIEF, limit_ms);
  reply.are_busy = neighbours->count < asked;
  for (size_t i = 0; i < neighbours->count; i++)
    if (neighbours->all[i].user->reliefs != neighbours->all[i].reliefs_before) reply.has_freed = true;
  return reply;
}

struct neighbours_reply neighbours_ask_for_memory(const struct context *context, uint64_t missing_bytes,
                                                  unsigned limit_ms) {
  struct neighbourhood neighbours;
  find_neighbours(&neighbours, context ? context->gpu_user : NULL);
  if (!neighbours.count) return (struct neighbours_reply){0};
  // They may be asking this process at the same time.
  lock_give();
  struct neighbours_reply reply = get_relief(&neighbours, missing_bytes, limit_ms);
  lock_take();
  return reply;
}

static void answer_count(struct gpu_user *user, uint64_t serial) {
  uint32_t number = user->asked[REQUEST_COUNT];
  if (number == user->answered[REQUEST_COUNT]) return;
  lock_take_to_collect();
  const struct context *context = contexts_find_serial(serial);
  user->reclaimable_bytes = context ? memory_pressure_reclaimable(context) : 0;
  lock_give_after_collecting();
  user->answered[REQUEST_COUNT] = number;
}

// While the context's kernels run on, the request stays open for the next try.
static void answer_relief(struct gpu_user *user, uint64_t serial) {
  uint32_t number = user->asked[REQUEST_RELIEF];
  if (number == user->answered[REQUEST_RELIEF] || !lock_take_within(1)) return;
  struct context *context = contexts_find_serial(serial);
  enum relief relief = NOTHING_TO_FREE;
  if (context && memory_pressure_reclaimable(context)) {
    driver_push_context(context->handle);
    relief = memory_pressure_give_up(context, ONE_TRY_MS);
    driver_pop_context();
  }
  lock_give();
  if (relief == HAS_FREED) user->reliefs++;

  // The asker has long gone after this many tries, and a kernel that never ends must not slow the program.
  static unsigned tries;
  if (relief == IS_BUSY && ++tries < MOST_RELIEF_WAIT_MS / ONE_TRY_MS) return;
  tries = 0;
  user->answered[REQUEST_RELIEF] = number;
}

void neighbours_answer(void) {
  struct control *control = recorder->control();
  for (size_t slot = 0; control && slot < GPU_USER_SLOTS; slot++) {
    uint64_t serial = own_serials[slot];
    if (!serial) continue;
    answer_count(&control->gpu_users[slot], serial);
    answer_relief(&control->gpu_users[slot], serial);
  }
}
