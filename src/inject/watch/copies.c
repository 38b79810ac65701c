#include "inject/watch/copies.h"

#include "inject/watch/interposing.h"
#include "inject/watch/mappings.h"

enum { MOST_UNDER_WAY = 256 }; // any more are taken to be done at once
static struct copy {
  uintptr_t start, end;
  uint32_t stack;
} under_way[MOST_UNDER_WAY];
static _Atomic size_t count;

// Needs the lock.
static bool sees_waits(void) {
  static bool does;
  if (!does) does = interposing_comes_before("libgomp.so.1");
  return does;
}

// Unset cells that are copied to the host become stale there, as its values are then garbage.
//
// GCC shows no stores for a memcpy that it inlines. If that writes what an earlier run of the construct left
// in the shared memory, the cells still seem unset. So only the first results at an address are trusted.
static void copy_now(struct mapping *mapping, const struct watched_item *item, uintptr_t start,
                     uintptr_t end) {
  bool has_unset = shadow_change_some(start, end, CELL_UNSET, ~(cell)CELL_HOST_STALE, 0);
  if (!mapping || !overwrites_copy(mapping, item, start, end))
    shadow_change_some(start, end, CELL_OVERWRITTEN | copies_mended_flags(item), CELL_LASTING, 0);
  if (has_unset && mapping && !copies_go_to_device(item) &&
      (item->has_own_memory || !mapping->is_over_old_results))
    shadow_change_some(start, end, CELL_UNSET, ~(cell)0, CELL_HOST_STALE);
}

void copies_make(struct mapping *mapping, const struct watched_item *item, uintptr_t start, uintptr_t end) {
  bool is_late = item->is_async && (item->event.mapping.copies & COPIES_TO_HOST) &&
                 item->event.head.type != EVENT_MAP && count < MOST_UNDER_WAY && !item->is_openmp &&
                 sees_waits();
  if (!is_late) {
    copy_now(mapping, item, start, end);
    return;
  }
  shadow_change_some(start, end, CELL_DEVICE_STALE | CELL_UNSET, CELL_LASTING, 0);
  under_way[count++] = (struct copy){start, end, item->event.stack};
}

void copies_finish(void) {
  if (!count || !watch_is_on()) return;
  watch_lock();
  for (size_t i = 0; i < count; i++)
    shadow_change_some(under_way[i].start, under_way[i].end, CELL_HOST_STALE, CELL_LASTING, 0);
  count = 0;
  watch_unlock();
}

uint32_t copies_under_way(uintptr_t host) {
  for (size_t i = 0; i < count; i++)
    if (under_way[i].start <= host && host < under_way[i].end) return under_way[i].stack;
  return 0;
}

// OpenACC's routines that wait or ask. libgomp calls them for the `wait` directive and clause too. Those that
// name no queue ignore the argument, and those that only wait leave nothing in the result.
#define DEFINE_WAIT(name)                                                                                    \
  EXPORTED int name(int queue) {                                                                             \
    static _Atomic(void *) cache;                                                                            \
    copies_finish();                                                                                         \
    return REAL(&cache, "libgomp.so.1", name)(queue);                                                        \
  }
DEFINE_WAIT(acc_wait)
DEFINE_WAIT(acc_wait_all)
DEFINE_WAIT(acc_async_wait)
DEFINE_WAIT(acc_async_wait_all)
DEFINE_WAIT(acc_async_test)
DEFINE_WAIT(acc_async_test_all)
