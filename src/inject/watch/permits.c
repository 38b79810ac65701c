#include "inject/watch/permits.h"

#include <errno.h>
#include <pthread.h>
#include <stddef.h>
#include <sys/mman.h>

_Static_assert(offsetof(struct permit, count) == 8 && offsetof(struct permit, caller) == 16 &&
                   offsetof(struct permit, written) == 24 && offsetof(struct permit, cells) == 32 &&
                   sizeof(struct permit) == 64 && BANK_SIZE == 512 && STORE_BANK == 5,
               "inlined_checks.s must change too, and the number in gputally_permits_1");

enum { GROUP_COUNT = 64, GROUP_SIZE = PERMIT_COUNT / GROUP_COUNT };

// One thread's permits. These are never freed, but pass to a later thread.
struct holder {
  struct permit permits[PERMIT_COUNT];
  char unused_cells[PAGE_BYTES];
  _Atomic uint64_t granted_groups; // a bit for each group of permits of which some may be in force
  _Atomic bool is_taken;
  struct holder *next;
};
static _Atomic(struct holder *) all_holders;
static pthread_key_t holder_key; // passes a thread's holder on when it ends
static _Atomic bool has_key;

// Threads share these until they first ask for a permit. None of them is ever granted.
EXPORTED struct permit gputally_no_permits[PERMIT_COUNT];
_Thread_local struct permit *gputally_permits_1 __attribute__((tls_model("initial-exec"))) =
    gputally_no_permits;

static _Atomic uint64_t era; // odd while the permits are suspended

// NULL if this thread has none yet.
static struct holder *own_holder(void) {
  return gputally_permits_1 == gputally_no_permits ? NULL : (struct holder *)gputally_permits_1;
}

static void revoke_permits(struct holder *holder) {
  if (!holder->granted_groups) return;
  for (uint64_t groups = atomic_exchange(&holder->granted_groups, 0); groups; groups &= groups - 1) {
    struct permit *group = &holder->permits[(size_t)__builtin_ctzll(groups) * GROUP_SIZE];
    for (size_t i = 0; i < GROUP_SIZE; i++) atomic_store_explicit(&group[i].count, 0, memory_order_relaxed);
  }
}

static void release_holder(void *taken) {
  struct holder *holder = taken;
  gputally_permits_1 = gputally_no_permits;
  revoke_permits(holder);
  holder->is_taken = false;
}

void permits_prepare(void) { has_key = !pthread_key_create(&holder_key, release_holder); }

// NULL if there is no memory. The watch then goes on without permits, only more slowly.
static struct holder *find_holder(void) {
  for (struct holder *holder = all_holders; holder; holder = holder->next)
    if (!holder->is_taken && !atomic_exchange(&holder->is_taken, true)) return holder;
  struct holder *holder =
      mmap(NULL, sizeof *holder, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (holder == MAP_FAILED) return NULL;
  holder->is_taken = true;
  holder->next = all_holders;
  while (!atomic_compare_exchange_weak(&all_holders, &holder->next, holder)) continue;
  return holder;
}

static void take_holder(void) {
  if (!has_key) return;
  int saved = errno;
  struct holder *holder = find_holder();
  if (holder) {
    gputally_permits_1 = holder->permits;
    pthread_setspecific(holder_key, holder);
  }
  errno = saved;
}

bool permits_begin_grant(struct grant *grant, struct permit *permit) {
  if (!own_holder()) take_holder();
  bool is_shared = (uintptr_t)permit - (uintptr_t)gputally_no_permits < sizeof gputally_no_permits;
  *grant = (struct grant){permit, era};
  if (is_shared || grant->era % 2) return false;
  atomic_store_explicit(&permit->count, 0, memory_order_relaxed);
  return true;
}

// A thread that suspends permits first advances the era, and then reads the groups. This does the reverse, so
// one of the two sees the other.
bool permits_end_grant(struct grant grant, uintptr_t start, size_t count) {
  struct holder *holder = own_holder();
  grant.permit->start = start;
  atomic_store_explicit(&grant.permit->count, count, memory_order_release);
  holder->granted_groups |= (uint64_t)1 << (grant.permit - holder->permits) / GROUP_SIZE;
  if (era == grant.era) return true;
  grant.permit->count = 0;
  return false;
}

char *permits_unused_cells(void) { return own_holder()->unused_cells; }

void permits_suspend(void) {
  era++;
  permits_revoke_all();
}

void permits_resume(void) { era++; }

void permits_revoke_all(void) {
  for (struct holder *holder = all_holders; holder; holder = holder->next) revoke_permits(holder);
}

void permits_revoke_own(void) {
  if (own_holder()) revoke_permits(own_holder());
}
