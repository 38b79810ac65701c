#include "inject/record/offload/repair.h"

#include "inject/record/core/address_set.h"
#include "inject/record/loader/binding.h"
#include "inject/record/offload/offload.h"
#include "inject/record/offload/pretend.h"

#include <pthread.h>
#include <sched.h>

enum { GRAIN = 8 }; // the set of watched addresses knows each only to within this many bytes
enum { PENDING_LIMIT = 1 << 20 };

// The grains in which stale mappings may begin. The runtime frees memory during a repair, which adds to the
// list, so the list has a lock of its own.
static uintptr_t pending[PENDING_LIMIT];
static _Atomic size_t pending_count;
static atomic_flag list_is_busy = ATOMIC_FLAG_INIT;

// No thread may map anything until the list has been dealt with.
static pthread_mutex_t repairing = PTHREAD_MUTEX_INITIALIZER;

static bool is_asked(void) { return process_control()->options & RUN_REPAIR; }

// This is called from inside free, so it spins and never sleeps on a mutex.
static void lock_list(void) {
  while (atomic_flag_test_and_set(&list_is_busy)) sched_yield();
}

static void add_pending(uintptr_t address) {
  lock_list();
  if (pending_count < PENDING_LIMIT) pending[pending_count++] = address;
  atomic_flag_clear(&list_is_busy);
}

// Returns 0 if the list is empty.
static uintptr_t take_pending(void) {
  uintptr_t address = 0;
  lock_list();
  if (pending_count) address = pending[--pending_count];
  atomic_flag_clear(&list_is_busy);
  return address;
}

// The set can only say whether a range holds a watched address, so the range is halved down to single grains.
void repair_note_loss(uintptr_t start, size_t bytes) {
  if (!is_asked() || !address_set_find(start, bytes, false)) return;
  uintptr_t middle = (start + bytes / 2) / GRAIN * GRAIN;
  if (middle <= start) middle = (start / GRAIN + 1) * GRAIN;
  if (middle >= start + bytes) {
    add_pending(start);
    return;
  }
  repair_note_loss(start, middle - start);
  repair_note_loss(middle, start + bytes - middle);
}

static void unmap_openacc(const struct call *call, void *address) {
  static _Atomic(void *) present_cache, finalize_cache, delete_cache;
  int (*is_present)(void *, size_t) = binding_sibling(call->real, &present_cache, "acc_is_present");
  void (*unmap)(void *, size_t) = binding_sibling(call->real, &finalize_cache, "acc_delete_finalize");
  if (!unmap) unmap = binding_sibling(call->real, &delete_cache, "acc_delete");
  if (is_present && unmap && is_present(address, 1)) unmap(address, 1);
}

// OpenMP has no routine that unmaps, so this makes the call that `target exit data map(delete:)` compiles to.
static void unmap_openmp(const struct construct *construct, void *address) {
  enum { GCC_DELETE = 0x07, GCC_EXIT_DATA = 2, LLVM_DELETE = 0x8 };
  static _Atomic(void *) gcc_cache, llvm_cache;
  void (*llvm)(void *, int64_t, int32_t, void **, void **, int64_t *, int64_t *, void *, void *) =
      binding_sibling(construct->call->real, &llvm_cache, "__tgt_target_data_end_mapper");
  void (*gcc)(int, size_t, void **, size_t *, uint16_t *, unsigned, void *) =
      binding_sibling(construct->call->real, &gcc_cache, "GOMP_target_enter_exit_data");
  if (llvm)
    llvm(NULL, construct->device, 1, &address, &address, &(int64_t){1}, &(int64_t){LLVM_DELETE}, NULL, NULL);
  else if (gcc)
    gcc((int)construct->device, 1, &address, &(size_t){1}, &(uint16_t){GCC_DELETE}, GCC_EXIT_DATA, NULL);
}

// Removes the mapping that holds this byte, if there is one.
static void unmap_byte(const struct construct *construct, uintptr_t address) {
  if (construct->call->api->runtime == RUNTIME_OPENACC)
    unmap_openacc(construct->call, (void *)address);
  else
    unmap_openmp(construct, (void *)address);
  if (!pretend_is_asked()) return;
  struct event event = {
      .mapping = {.address = address, .bytes = 1, .device = construct->device, .mode = MAPPING_FINALIZE}};
  pretend_apply(EVENT_UNMAP, &event);
}

void repair_before_mapping(const struct construct *construct) {
  if (!is_asked() || construct->device == OFFLOAD_HOST) return;
  pthread_mutex_lock(&repairing);
  for (uintptr_t start = take_pending(); start; start = take_pending()) {
    // Only a mapping's grain is known, so each of its bytes is tried.
    uintptr_t end = (start / GRAIN + 1) * GRAIN;
    for (uintptr_t address = start; address < end; address++) unmap_byte(construct, address);
  }
  pthread_mutex_unlock(&repairing);
}
