#include "inject/record/offload/host_memory.h"

#include "inject/record/core/address_set.h"
#include "inject/record/core/entry.h"
#include "inject/record/core/process.h"
#include "inject/record/core/spool_writer.h"
#include "inject/record/core/thread.h"
#include "inject/record/loader/binding.h"
#include "inject/record/loader/relocations.h"
#include "inject/record/offload/repair.h"
#include "inject/record/offload/watcher.h"

#include <dlfcn.h>
#include <link.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

static void find_then_free(void *block);

static _Atomic bool watching; // until something is mapped, frees are only passed on
static _Atomic(void (*)(void *)) next_free = find_then_free;
static _Atomic(void *) real_munmap, real_mremap;
static size_t (*usable_size)(void *); // NULL if the allocator has none: then only a block's start is known

static int (*sanitizer_owns)(const void *); // NULL unless the program has a sanitizer

// Records that a range of host memory is going away. The recorder's own frees are left out.
static struct spool_ticket record_end(const uint64_t *slot, enum host_free how, const void *start,
                                      size_t bytes, uint8_t flags) {
  watcher_forget((uintptr_t)start, bytes);
  if (self.busy || !spool_enter()) return (struct spool_ticket){0};
  struct event event = {.head = {.type = EVENT_HOST_FREE, .flags = flags},
                        .stack = stack_take(slot),
                        .host_free = {.address = (uintptr_t)start, .bytes = bytes, .how = how}};
  struct spool_ticket ticket = spool_add_event(&event);
  spool_leave();
  return ticket;
}

// Corrects an event to the part of its block that turned out to go away: what lies past the bytes kept.
static void finish_resize(struct spool_ticket ticket, size_t bytes_kept) {
  struct event *event = spool_open_event(ticket);
  if (!event) return;
  if (bytes_kept > event->host_free.bytes) bytes_kept = event->host_free.bytes;
  event->host_free.address += bytes_kept;
  event->host_free.bytes -= bytes_kept;
  repair_note_loss(event->host_free.address, event->host_free.bytes);
  spool_finish_event(ticket, 0);
}

// The size of a heap allocation, or 1 if it is not known. A sanitizer is not asked about memory that is not
// its own: it would blame the bad free on our question.
static size_t size_of(void *block) {
  if (!usable_size || (sanitizer_owns && !sanitizer_owns(block))) return 1;
  return usable_size(block);
}

static __attribute__((noinline)) void record_if_watched(void *block, size_t bytes, const uint64_t *slot) {
  if (!address_set_find((uintptr_t)block, bytes, false)) return;
  repair_note_loss((uintptr_t)block, bytes);
  address_set_find((uintptr_t)block, bytes, true);
  record_end(slot, FREED_BY_FREE, block, bytes, 0);
}

// Every free passes through here, so it asks only a quick question, and leaves the rest out of line.
static inline __attribute__((always_inline)) void notice_free(void *block, const uint64_t *slot) {
  if (!block) return;
  size_t bytes = size_of(block);
  if (address_set_may_hold((uintptr_t)block, bytes)) record_if_watched(block, bytes, slot);
}

// What next_free is until the allocator's own free has been looked up.
static void find_then_free(void *block) {
  static _Thread_local bool finding __attribute__((tls_model("initial-exec")));
  if (finding) return; // dlsym frees its last error message, and there is nowhere to send that yet
  finding = true;
  next_free = binding_free();
  finding = false;
  next_free(block);
}

// Looks the real functions up before the program can have an error waiting in dlerror, which a look-up would
// clear.
__attribute__((constructor)) static void look_up_early(void) {
  next_free(NULL);
  (void)REAL(munmap);
  (void)REAL(mremap);
}

static __attribute__((noinline, flatten)) void watched_free(void *block, const uint64_t *slot) {
  notice_free(block, slot);
  next_free(block);
}

EXPORTED void free(void *block) {
  if (!atomic_load_explicit(&watching, memory_order_acquire)) {
    atomic_load_explicit(&next_free, memory_order_relaxed)(block);
    return;
  }
  watched_free(block, RETURN_SLOT);
}

// The event is written before the call, while no other thread can have the address, and corrected afterwards.
EXPORTED void *realloc(void *block, size_t size) {
  if (!watching || !block) return binding_realloc(block, size);
  size_t bytes = size_of(block);
  if (!address_set_find((uintptr_t)block, bytes, false)) return binding_realloc(block, size);
  struct spool_ticket ticket = record_end(RETURN_SLOT, FREED_BY_REALLOC, block, bytes, EVENT_IN_CALL);
  uintptr_t old = (uintptr_t)block;
  void *resized = binding_realloc(block, size);
  size_t bytes_kept = 0;
  if ((uintptr_t)resized == old)
    bytes_kept = size;
  else if (!resized && size)
    bytes_kept = bytes; // it failed, and the allocation is as it was
  finish_resize(ticket, bytes_kept);
  return resized;
}

// A mapping may begin before the pages that go away, so these are recorded whatever the set holds.
EXPORTED int munmap(void *start, size_t bytes) {
  if (!watching || self.busy) return REAL(munmap)(start, bytes);
  struct spool_ticket ticket = record_end(RETURN_SLOT, FREED_BY_MUNMAP, start, bytes, EVENT_IN_CALL);
  int result = REAL(munmap)(start, bytes);
  finish_resize(ticket, result ? bytes : 0);
  return result;
}

EXPORTED void *mremap(void *start, size_t bytes, size_t size, int flags, ...) {
  va_list rest;
  va_start(rest, flags);
  void *target = flags & MREMAP_FIXED ? va_arg(rest, void *) : NULL;
  va_end(rest);
  struct spool_ticket ticket = {0};
  if (watching) ticket = record_end(RETURN_SLOT, FREED_BY_REALLOC, start, bytes, EVENT_IN_CALL);
  void *resized = REAL(mremap)(start, bytes, size, flags, target);
  size_t bytes_kept = 0;
  if (resized == start)
    bytes_kept = size;
  else if (resized == MAP_FAILED)
    bytes_kept = bytes;
  finish_resize(ticket, bytes_kept);
  return resized;
}

// jemalloc and tcmalloc have an operator delete that does not call free, so references to it are redirected.
// Every form of operator delete takes the block and at most two more words.
// clang-format off
#define DELETES(X) \
  X(_ZdlPv) X(_ZdlPvm) X(_ZdlPvSt11align_val_t) X(_ZdlPvmSt11align_val_t) \
  X(_ZdaPv) X(_ZdaPvm) X(_ZdaPvSt11align_val_t) X(_ZdaPvmSt11align_val_t)
// clang-format on

#define DEFINE_HOOK(name)                                                                                    \
  static void (*real##name)(void *, size_t, size_t);                                                         \
  static void hook##name(void *block, size_t second, size_t third) {                                         \
    notice_free(block, RETURN_SLOT);                                                                         \
    real##name(block, second, third);                                                                        \
  }
DELETES(DEFINE_HOOK)

static const struct {
  const char *name;
  void (**real)(void *, size_t, size_t);
  void (*hook)(void *, size_t, size_t);
} deletes[] = {
#define ROW(name) {#name, &real##name, hook##name},
    DELETES(ROW)};
enum { DELETE_COUNT = sizeof deletes / sizeof *deletes };

void *host_memory_delete_hook(const char *name) {
  for (size_t i = 0; i < DELETE_COUNT; i++)
    if (*deletes[i].real && !strcmp(name, deletes[i].name)) return deletes[i].hook;
  return NULL;
}

// A free that the program itself defines comes before ours. A program that merely takes the address of free
// has a stub, which is not a definition.
static bool program_defines_free(void) {
  void *first = binding_symbol(RTLD_DEFAULT, "free");
  Dl_info object;
  const ElfW(Sym) *symbol = NULL;
  return !binding_is_ours(first) && dladdr1(first, &object, (void **)&symbol, RTLD_DL_SYMENT) && symbol &&
         symbol->st_shndx != SHN_UNDEF;
}

static void on_sanitizer_malloc(const void *block, size_t bytes) {
  (void)block;
  (void)bytes;
}

static void on_sanitizer_free(const void *block) { notice_free((void *)block, RETURN_SLOT); }

// Clang links its sanitizers, and their allocator, into the program. They offer to tell of each free.
static bool hook_into_sanitizer(void) {
  int (*install)(void (*)(const void *, size_t), void (*)(const void *)) =
      binding_symbol(RTLD_DEFAULT, "__sanitizer_install_malloc_and_free_hooks");
  usable_size = binding_symbol(RTLD_DEFAULT, "__sanitizer_get_allocated_size");
  return install && usable_size && sanitizer_owns && install(on_sanitizer_malloc, on_sanitizer_free);
}

// Chooses how to learn the size of a freed allocation. Only the allocator that made it can be asked.
static void find_sizes_of_blocks(void *allocator) {
  if (program_defines_free()) {
    if (hook_into_sanitizer()) return;
    process_note_gap(GAP_HOST_FREES, "the program has an allocator linked into it", 0);
  }
  void *measure = binding_symbol(RTLD_NEXT, "malloc_usable_size");
  usable_size = binding_same_object(measure, allocator) ? measure : NULL;
  if (!usable_size) process_note_gap(GAP_HOST_FREES, "the allocator has no malloc_usable_size", 0);
}

static void start_watching(void) {
  int saved = binding_begin_lookups();
  next_free(NULL);
  sanitizer_owns = binding_symbol(RTLD_DEFAULT, "__sanitizer_get_ownership");
  void *allocator = next_free;
  find_sizes_of_blocks(allocator);
  bool bypassed = false;
  for (size_t i = 0; i < DELETE_COUNT; i++) {
    void *function = binding_symbol(RTLD_DEFAULT, deletes[i].name);
    if (!function || !binding_same_object(function, allocator)) continue;
    *deletes[i].real = function;
    bypassed = true;
  }
  binding_end_lookups(saved);
  if (bypassed) relocations_redirect_deletes();
  watching = true;
}

void host_memory_watch(uintptr_t address) {
  static pthread_once_t once = PTHREAD_ONCE_INIT;
  if (!watching) pthread_once(&once, start_watching);
  if (!address_set_add(address))
    process_note_gap(GAP_HOST_FREES, "there was no memory to watch them with", 0);
}
