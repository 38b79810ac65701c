#include "inject/watch/launches.h"

#include "inject/watch/copies.h"
#include "inject/watch/interposing.h"
#include "inject/watch/mappings.h"
#include "inject/watch/seals.h"

#include <errno.h>
#include <link.h>
#include <pthread.h>
#include <stdlib.h>

static const char UNSEEN_CODE[] =
    "a compute construct showed no accesses: it ran on a GPU, or in Clang's host "
    "fallback, or was built without `gputally flags`";

// The launch that a thread has under way.
static _Thread_local struct {
  struct watched_launch launch;
  bool is_in_kernel; // it launched the code of LLVM's device that it is running
  struct watched_item *deferred;
  size_t deferred_count;
} current;

// Where the code for LLVM's device lies. Each executable or library has an image of its own.
enum { MOST_IMAGES = 64 };
static struct segment { uintptr_t start, end; } images[MOST_IMAGES];
static _Atomic size_t image_count;

static void seal(void) {
  if (!watch_is_on()) return;
  watch_lock();
  seals_apply();
  watch_unlock();
}

// ---- GCC's threads

struct thread_start {
  void *(*function)(void *);
  void *argument;
};

static void *start_on_device(void *allocated) {
  struct thread_start start = *(struct thread_start *)allocated;
  free(allocated);
  watch_set_side(true);
  return start.function(start.argument);
}

// libgomp starts new threads for each target region that it runs on the host, and ends them with it.
EXPORTED int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*function)(void *),
                            void *argument) {
  static _Atomic(void *) cache;
  __typeof__(&pthread_create) real = REAL(&cache, "libpthread.so.0", pthread_create);
  if (!this_thread.is_device || this_thread.device_depth) return real(thread, attributes, function, argument);
  struct thread_start *start = malloc(sizeof *start);
  if (!start) return EAGAIN;
  *start = (struct thread_start){function, argument};
  int error = real(thread, attributes, start_on_device, start);
  if (error) free(start);
  return error;
}

static bool sees_new_threads(void) {
  static _Atomic bool does;
  if (!does) does = interposing_comes_first("pthread_create");
  return does;
}

// ---- LLVM's device

static bool is_device_code(uintptr_t address) {
  for (size_t i = 0; i < image_count; i++)
    if (images[i].start <= address && address < images[i].end) return true;
  return false;
}

// For dl_iterate_phdr. Widens a segment that is only an address to the loaded segment that holds it.
static int widen(struct dl_phdr_info *object, size_t size, void *argument) {
  (void)size;
  struct segment *segment = argument;
  for (size_t i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *header = &object->dlpi_phdr[i];
    uintptr_t start = object->dlpi_addr + header->p_vaddr;
    if (header->p_type != PT_LOAD || segment->start - start >= header->p_memsz) continue;
    *segment = (struct segment){start, start + header->p_memsz};
    return true;
  }
  return false;
}

// A launch first runs the program's mappers, which lie beside the directive. Code elsewhere is the kernel.
static void learn_image(uintptr_t address) {
  struct segment segment = {address, address};
  if (!dl_iterate_phdr(widen, &segment)) return;
  uintptr_t directive = (uintptr_t)current.launch.caller;
  if (segment.start <= directive && directive < segment.end) return;
  watch_lock();
  if (image_count < MOST_IMAGES && !is_device_code(address)) {
    images[image_count] = segment;
    image_count++;
  }
  watch_unlock();
}

// Only now has the runtime made the construct's own mappings.
static void begin_kernel(void) {
  this_thread.awaits_kernel = false;
  current.is_in_kernel = true;
  if (!watch_is_on()) return;
  watch_lock();
  mappings_locate(current.launch.device_address);
  seals_apply();
  watch_unlock();
}

static __attribute__((noinline)) void enter_function(uintptr_t address) {
  if (this_thread.awaits_kernel && !is_device_code(address)) learn_image(address);
  if (!is_device_code(address)) return;
  if (this_thread.awaits_kernel) begin_kernel();
  this_thread.device_depth = 1;
  watch_set_side(true);
}

EXPORTED void __tsan_func_entry(void *caller) {
  (void)caller;
  this_thread.has_entered_code = true;
  if (this_thread.device_depth)
    this_thread.device_depth++;
  else if (this_thread.awaits_kernel || atomic_load_explicit(&image_count, memory_order_relaxed))
    enter_function(CALLER);
}

// A kernel's cells are sealed as it returns, before the runtime frees the construct's own mappings.
EXPORTED void __tsan_func_exit(void) {
  if (!this_thread.device_depth || --this_thread.device_depth) return;
  watch_set_side(false);
  if (current.is_in_kernel) seal();
}

// ---- Both

static _Atomic bool latest_is_openmp;

bool launches_are_openmp(void) { return latest_is_openmp; }

void launches_defer(const struct watched_item *item) {
  struct watched_item *items = realloc(current.deferred, (current.deferred_count + 1) * sizeof *items);
  if (!items) {
    watch_stop("there was no memory to follow them with");
    return;
  }
  current.deferred = items;
  items[current.deferred_count] = *item;
  items[current.deferred_count++].follows_kernel = false;
}

static int read_unload_count(struct dl_phdr_info *object, size_t size, void *count) {
  (void)size;
  *(unsigned long long *)count = object->dlpi_subs;
  return true;
}

// A library may have been unloaded while its globals awaited their seals.
static void notice_unloads(void) {
  static _Atomic unsigned long long known_count;
  unsigned long long count = 0;
  dl_iterate_phdr(read_unload_count, &count);
  if (count == known_count) return;
  watch_lock();
  mappings_forget_unreadable();
  known_count = count;
  watch_unlock();
}

bool launches_begin(const struct watched_launch *launch) {
  if (launch->is_openmp && !launch->device_address && !sees_new_threads())
    watch_stop("the executable itself was not linked with `gputally flags`");
  if (!watch_is_on()) return false;
  copies_finish();
  notice_unloads();
  current.launch = *launch;
  latest_is_openmp = launch->is_openmp;
  if (launch->device_address) {
    this_thread.awaits_kernel = true;
    return true;
  }
  seal();
  this_thread.has_entered_code = false;
  watch_set_side(true);
  return true;
}

bool launches_end(void) {
  bool was_seen = current.launch.device_address ? current.is_in_kernel : this_thread.has_entered_code;
  if (!was_seen) watch_stop(UNSEEN_CODE);
  this_thread.awaits_kernel = false;
  current.is_in_kernel = false;
  watch_set_side(false);
  if (!current.launch.device_address) seal();
  for (size_t i = 0; i < current.deferred_count; i++) mappings_apply(&current.deferred[i]);
  free(current.deferred);
  current.deferred = NULL;
  current.deferred_count = 0;
  return was_seen;
}
