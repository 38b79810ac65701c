#include "inject/record/singletons/singletons.h"

#include "format/variable_find.h"
#include "inject/record/core/hash.h"
#include "inject/record/core/own_memory.h"
#include "inject/record/core/thread.h"
#include "inject/record/loader/modules.h"
#include "inject/record/singletons/storage.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

enum { MOST_CANDIDATES = 1 << 16, MOST_STACKS = 1 << 22, MOST_FINDS_OF_A_HANDLE = 8, WORDS_AT_ONCE = 8192 };

// A stack that cannot be remembered has no number of its own, so its repeats cannot be recognised.
enum { MOST_FROM_UNNUMBERED_STACKS = 1024 };

// Handles such as cuFFT's plans and texture objects are small integers, which any variable may equal by
// chance. They count only in the variable that the call stored them in.
enum { SMALLEST_DISTINCTIVE_HANDLE = 1 << 20 };

// A handle that may be a singleton's.
struct candidate {
  uint64_t handle, context;
  uintptr_t variable; // that the call stored it in, or 0
  uint16_t call;
  uint8_t handle_bytes;
  uint8_t finds;         // how many other variables it has been found in
  _Atomic bool is_whole; // set last, since the search may begin while another thread fills this in
};

// A forked child maps its own. Pages that are never written cost nothing.
struct candidates {
  pid_t pid;
  _Atomic bool is_searched;
  _Atomic size_t count, from_unnumbered_stacks;
  struct candidate all[MOST_CANDIDATES];
  // For the search: a hash table of them by handle, and the memory that is being looked through.
  struct candidate *by_handle[4 * MOST_CANDIDATES];
  size_t slot_count;
  uint64_t words[WORDS_AT_ONCE];
  int memory; // from own_memory_open
};

static _Atomic(struct candidates *) the_candidates;
static _Atomic uint8_t stacks_seen[MOST_STACKS / 8]; // a bit for each stack's id

static struct candidates *candidates_of_this_process(void) {
  struct candidates *known = the_candidates;
  if (known && known->pid == getpid()) return known;
  struct candidates *fresh = thread_map_pages(sizeof *fresh);
  if (!fresh) return NULL;
  fresh->pid = getpid();
  if (known) storage_forget_other_threads();
  if (atomic_compare_exchange_strong(&the_candidates, &known, fresh)) return fresh;
  munmap(fresh, sizeof *fresh); // another thread was first
  return known;
}

static bool is_unnumbered(uint32_t stack) {
  return self.workspace && stack == self.workspace->stacks.scratch_id;
}

// Whether no handle has come from this stack before. From now on, one has.
static bool is_first_from(uint32_t stack) {
  const struct candidates *candidates = the_candidates;
  if (is_unnumbered(stack))
    return !candidates || candidates->from_unnumbered_stacks < MOST_FROM_UNNUMBERED_STACKS;
  uint8_t bit = (uint8_t)(1u << stack % 8);
  if (stack >= MOST_STACKS || atomic_load_explicit(&stacks_seen[stack / 8], memory_order_relaxed) & bit)
    return false;
  stacks_seen[stack / 8] |= bit;
  return true;
}

// The handle that the event gives the program.
static uint64_t handle_of(const struct event *event) {
  if (event->head.type == EVENT_PLAN_ACQUIRE) return event->plan.address;
  if (event->head.type == EVENT_LATE_HANDLE) return event->late_handle.handle;
  return event->acquire.handle;
}

static uint64_t context_of(const struct event *event) {
  if (event->head.type == EVENT_PLAN_ACQUIRE) return event->plan.context;
  if (event->head.type == EVENT_LATE_HANDLE) return 0;
  return event->acquire.context;
}

static __attribute__((cold)) void remember(const struct call *call, const struct event *event) {
  struct candidates *candidates = candidates_of_this_process();
  if (!candidates) return;
  if (is_unnumbered(event->stack)) candidates->from_unnumbered_stacks++;
  size_t index = candidates->count++;
  if (index >= MOST_CANDIDATES) return;
  struct candidate *candidate = &candidates->all[index];
  candidate->handle = handle_of(event);
  candidate->context = context_of(event);
  candidate->variable = event->head.type == EVENT_ACQUIRE ? call_destination(call) : 0;
  candidate->call = event->head.api;
  candidate->handle_bytes = call->api->operands.handle.form == FORM_OUT_INT ? sizeof(int) : sizeof(uint64_t);
  candidate->is_whole = true;
  storage_update();
}

// A pool's blocks are left out, as the pool's own lists could not be told from the program's variables.
void singletons_note(const struct call *call, const struct event *event) {
  if (event->head.flags & EVENT_NESTED || !handle_of(event) || call->api->runtime == RUNTIME_POOL) return;
  if (event->head.type == EVENT_LATE_HANDLE || is_first_from(event->stack)) remember(call, event);
}

static size_t count_of(const struct candidates *candidates) {
  size_t count = candidates->count;
  return MIN(count, (size_t)MOST_CANDIDATES);
}

static void record_find(const struct candidate *candidate, const struct storage *storage, uintptr_t address) {
  struct variable_find find = {.call = candidate->call,
                               .handle = candidate->handle,
                               .context = candidate->context,
                               .address = address,
                               .module = storage->module};
  if (address == candidate->variable) find.flags |= FOUND_WHERE_STORED;
  if (storage->is_thread_local) {
    find.flags |= FOUND_IN_THREAD_LOCAL;
    find.offset = address - storage->start;
  }
  spool_add_description(DESCRIPTION(&find));
}

// Looks whether the handle is still in the variable that its call stored it in.
static void look_where_stored(const struct candidates *candidates, const struct candidate *candidate) {
  if (!candidate->variable) return;
  const struct storage *storage = storage_holding(candidate->variable);
  if (!storage) return;
  uint64_t value = 0;
  own_memory_read(candidates->memory, candidate->variable, &value, candidate->handle_bytes);
  if (value == candidate->handle) record_find(candidate, storage, candidate->variable);
}

static size_t first_slot(const struct candidates *candidates, uint64_t handle) {
  return hash_index(handle) & (candidates->slot_count - 1);
}

static size_t next_slot(const struct candidates *candidates, size_t slot) {
  return (slot + 1) & (candidates->slot_count - 1);
}

// A runtime gives the same address out again and again. Of the candidates with one handle and one call only
// the latest is kept, since a find names just those two.
static void add_to_table(struct candidates *candidates, struct candidate *candidate) {
  size_t slot = first_slot(candidates, candidate->handle);
  for (; candidates->by_handle[slot]; slot = next_slot(candidates, slot)) {
    const struct candidate *other = candidates->by_handle[slot];
    if (other->handle == candidate->handle && other->call == candidate->call) break;
  }
  candidates->by_handle[slot] = candidate;
}

// Records a find for each candidate whose handle is `word`, the content of `address`.
static void look_at_word(struct candidates *candidates, const struct storage *storage, uintptr_t address,
                         uint64_t word) {
  for (size_t slot = first_slot(candidates, word); candidates->by_handle[slot];
       slot = next_slot(candidates, slot)) {
    struct candidate *candidate = candidates->by_handle[slot];
    if (candidate->handle != word || address == candidate->variable) continue;
    if (candidate->finds == MOST_FINDS_OF_A_HANDLE) continue;
    candidate->finds++;
    record_find(candidate, storage, address);
  }
}

// Looks at each aligned word in a stretch of memory.
static void look_through(const struct storage *storage, uintptr_t start, size_t bytes, void *context) {
  struct candidates *candidates = context;
  const size_t word_bytes = sizeof *candidates->words;
  uintptr_t end = start + bytes;
  uintptr_t first_word = (start + word_bytes - 1) & ~(word_bytes - 1);
  for (uintptr_t at = first_word; at + word_bytes <= end; at += sizeof candidates->words) {
    size_t wanted = MIN(end - at, sizeof candidates->words);
    size_t count = own_memory_read(candidates->memory, at, candidates->words, wanted) / word_bytes;
    for (size_t i = 0; i < count; i++)
      if (candidates->words[i] >= SMALLEST_DISTINCTIVE_HANDLE)
        look_at_word(candidates, storage, at + i * word_bytes, candidates->words[i]);
  }
}

static void search(struct candidates *candidates) {
  size_t count = count_of(candidates);
  candidates->slot_count = 256;
  while (candidates->slot_count < 4 * count) candidates->slot_count *= 2;
  for (struct candidate *candidate = candidates->all; candidate < candidates->all + count; candidate++) {
    if (!candidate->is_whole) continue;
    look_where_stored(candidates, candidate);
    if (candidate->handle >= SMALLEST_DISTINCTIVE_HANDLE) add_to_table(candidates, candidate);
  }
  storage_visit(candidates->memory, look_through, candidates);
}

void singletons_search(bool may_ask_loader) {
  struct candidates *candidates = the_candidates;
  if (!candidates || candidates->pid != getpid() || self.busy) return;
  if (atomic_exchange(&candidates->is_searched, true) || !spool_enter()) return;
  int saved = errno;
  int cancel_state;
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  if (may_ask_loader) {
    modules_describe_new();
    storage_update();
  }
  candidates->memory = own_memory_open();
  if (candidates->memory >= 0) {
    search(candidates);
    close(candidates->memory);
  }
  pthread_setcancelstate(cancel_state, NULL);
  errno = saved;
  spool_leave();
}
