#include "inject/watch/strays.h"

#include "inject/watch/reports.h"
#include "inject/watch/shadow.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

enum { PLACE_COUNT = 512, LARGEST_STRUCTURE = 4096 };

// For each load or store, the last address at an edge and the last that was not mapped. Each thread has its
// own.
struct history {
  uintptr_t caller, edge, stray;
};
static _Thread_local struct history *histories __attribute__((tls_model("initial-exec")));
static pthread_key_t histories_key; // frees them when the thread ends
static _Atomic bool has_device_memory;

void strays_note_device_memory(void) { has_device_memory = true; }

static void free_histories(void *allocated) {
  histories = NULL;
  free(allocated);
}

static void make_key(void) {
  if (pthread_key_create(&histories_key, free_histories))
    watch_stop("the program has used up its thread keys");
}

static void make_histories(void) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  int saved = errno;
  pthread_once(&once, make_key);
  if (watch_is_on()) histories = calloc(PLACE_COUNT, sizeof *histories);
  if (histories) pthread_setspecific(histories_key, histories);
  errno = saved;
}

// NULL if there is no memory for it.
static struct history *history_of(struct access access) {
  if (!histories) make_histories();
  if (!histories) return NULL;
  struct history *history = &histories[access.caller / 4 % PLACE_COUNT];
  if (history->caller != access.caller) *history = (struct history){.caller = access.caller};
  return history;
}

static void check_neighbours(struct access access, uintptr_t edge, uintptr_t stray) {
  if (!edge || !stray || (edge + access.bytes != stray && stray + access.bytes != edge)) return;
  watch_lock();
  uintptr_t host_edge = mappings_host_address(edge);
  const struct mapping *mapping = mappings_find(host_edge);
  bool is_still_unmapped = !(shadow_cell(stray) & (CELL_MAPPED | CELL_DEVICE_COPY));
  // A scalar's neighbour is just another variable.
  bool is_array = mapping && mapping->end - mapping->start > access.bytes && !mapping->is_declared;
  if (is_array && is_still_unmapped && reports_is_new(access, CONFLICT_OUTSIDE_SECTION)) {
    struct conflict_description conflict = {.kind = CONFLICT_OUTSIDE_SECTION,
                                            .address = host_edge + (stray - edge),
                                            .bytes = access.bytes,
                                            .element_bytes = access.bytes};
    reports_add(conflict, access, mapping);
  }
  watch_unlock();
}

void strays_note_edge(struct access access) {
  struct history *history = history_of(access);
  if (!history || history->edge == access.address) return;
  history->edge = access.address;
  check_neighbours(access, history->edge, history->stray);
}

// Where in the mapping the host put a pointer to `target`, or 0. The runtime's own pointers are exempt.
static uintptr_t pointer_in(const struct mapping *mapping, uintptr_t target) {
  if (mapping->end - mapping->start > LARGEST_STRUCTURE || mapping->start % sizeof target) return 0;
  for (uintptr_t at = mapping->start; at + sizeof target <= mapping->end; at += sizeof target) {
    if (shadow_cell(at) & (CELL_OUT_OF_DATE | CELL_EXEMPT) || !(shadow_cell(at) & CELL_MAPPED)) continue;
    if (!memcmp((const void *)at, &target, sizeof target)) return at;
  }
  return 0;
}

// Scalars and strings that a structure points to may have been passed by value, or be constants of the
// device's own. So the target must be neither on this stack nor in a loaded file.
static bool is_on_heap(uintptr_t address) {
  enum { LARGEST_STACK = 1 << 20 };
  Dl_info object;
  uintptr_t stack = (uintptr_t)__builtin_frame_address(0);
  return address - stack > LARGEST_STACK && !dladdr((const void *)address, &object);
}

// The search is slow, so a run has a budget for it, counted in mappings.
static void check_pointers(struct access access) {
  static _Atomic long budget = 1 << 22;
  if (has_device_memory || budget <= 0 || !is_on_heap(access.address)) return;
  watch_lock();
  for (const struct mapping *mapping = mappings_next(NULL); mapping; mapping = mappings_next(mapping)) {
    budget--;
    uintptr_t pointer = pointer_in(mapping, access.address);
    if (!pointer) continue;
    struct conflict_description conflict = {
        .kind = CONFLICT_UNMAPPED_TARGET, .address = pointer, .bytes = sizeof pointer};
    if (reports_is_new(access, CONFLICT_UNMAPPED_TARGET)) reports_add(conflict, access, mapping);
    break;
  }
  watch_unlock();
}

// A loop begins where its pointer points, so only the first stray access of each load or store is searched
// for.
void strays_note_unmapped(struct access access) {
  struct history *history = history_of(access);
  if (!history || history->stray == access.address) return;
  if (!history->stray) check_pointers(access);
  history->stray = access.address;
  check_neighbours(access, history->edge, history->stray);
}
