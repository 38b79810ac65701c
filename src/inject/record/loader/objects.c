#include "inject/record/loader/objects.h"

#include "inject/record/loader/binding.h"
#include "inject/record/loader/exports.h"
#include "inject/record/loader/loader_state.h"

#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum { MOST_YIELDS = 200000 }; // the other side may be waiting for a lock that this thread holds

_Atomic uint32_t objects_unloads;
static _Atomic int walkers, forkers;

void objects_hold_off_fork(void) {
  for (int yields = 0;; yields++) {
    walkers++;
    if (!forkers || yields == MOST_YIELDS) return;
    walkers--;
    sched_yield();
  }
}

void objects_allow_fork(void) { walkers--; }

void objects_before_fork(void) {
  forkers++;
  for (int yields = 0; walkers > 0 && yields < MOST_YIELDS; yields++) sched_yield();
}

void objects_after_fork(bool in_child) {
  if (in_child)
    forkers = walkers = 0;
  else
    forkers--;
}

struct walk {
  int (*callback)(struct dl_phdr_info *, size_t, void *);
  void *data;
};

// dlclose unmaps an object before it takes it off the list.
static int pass_on_if_mapped(struct dl_phdr_info *object, size_t size, void *argument) {
  const struct walk *walk = argument;
  int saved = errno;
  void *page = (void *)((uintptr_t)object->dlpi_phdr & ~((uintptr_t)getpagesize() - 1));
  bool is_gone = loader_state_is_torn() && msync(page, 1, MS_ASYNC);
  errno = saved;
  return is_gone ? 0 : walk->callback(object, size, walk->data);
}

static int walk(int (*callback)(struct dl_phdr_info *, size_t, void *), void *data) {
  int cancel_state; // visitors open files, which must not give the thread a new place to be cancelled at
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  objects_hold_off_fork();
  int result = dl_iterate_phdr(pass_on_if_mapped, &(struct walk){callback, data});
  objects_allow_fork();
  pthread_setcancelstate(cancel_state, NULL);
  return result;
}

struct visit {
  struct object_watch *watch;
  bool (*visit)(const struct dl_phdr_info *, void *);
  void *data;
  bool begun;
};

// The loader runs one thread's callbacks at a time, which is all the locking that a watch needs.
static int visit_if_new(struct dl_phdr_info *object, size_t size, void *argument) {
  (void)size;
  struct visit *visit = argument;
  struct object_watch *watch = visit->watch;
  if (!visit->begun) {
    if (watch->loads == object->dlpi_adds && watch->unloads == object->dlpi_subs) return 1;
    if (watch->unloads != object->dlpi_subs) memset(watch, 0, sizeof *watch);
    watch->loads = object->dlpi_adds;
    watch->unloads = object->dlpi_subs;
    visit->begun = true;
  }
  size_t slot = (uintptr_t)object->dlpi_phdr >> 12;
  for (; watch->seen[slot % OBJECT_WATCH_SLOTS]; slot++)
    if (watch->seen[slot % OBJECT_WATCH_SLOTS] == object->dlpi_phdr) return 0;
  if (!visit->visit(object, visit->data)) {
    watch->loads = 0;
  } else if (watch->count < OBJECT_WATCH_SLOTS * 3 / 4) {
    watch->seen[slot % OBJECT_WATCH_SLOTS] = object->dlpi_phdr;
    watch->count++;
  }
  return 0;
}

void objects_visit_new(struct object_watch *watch, bool (*visit)(const struct dl_phdr_info *, void *),
                       void *data) {
  walk(visit_if_new, &(struct visit){watch, visit, data, false});
}

static int visit_each(struct dl_phdr_info *object, size_t size, void *argument) {
  (void)size;
  const struct visit *visit = argument;
  visit->visit(object, visit->data);
  return 0;
}

void objects_visit_all(bool (*visit)(const struct dl_phdr_info *, void *), void *data) {
  walk(visit_each, &(struct visit){.visit = visit, .data = data});
}

struct naming {
  uintptr_t wanted; // an index or an address
  size_t size;
  char *name;
};

static int copy_name(struct dl_phdr_info *object, size_t size, void *argument) {
  (void)size;
  struct naming *naming = argument;
  if (naming->wanted--) return 0;
  snprintf(naming->name, naming->size, "%s", object->dlpi_name);
  return 1;
}

bool objects_name(size_t index, char *name, size_t size) {
  return walk(copy_name, &(struct naming){index, size, name});
}

static bool holds(const struct dl_phdr_info *object, uintptr_t address) {
  for (size_t i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    if (segment->p_type == PT_LOAD && address - object->dlpi_addr - segment->p_vaddr < segment->p_memsz)
      return true;
  }
  return false;
}

static int copy_name_if_holding(struct dl_phdr_info *object, size_t size, void *argument) {
  (void)size;
  struct naming *naming = argument;
  if (!holds(object, naming->wanted)) return 0;
  const char *slash = strrchr(object->dlpi_name, '/');
  snprintf(naming->name, naming->size, "%s", slash ? slash + 1 : object->dlpi_name);
  return 1;
}

void objects_file_name_at(const void *address, char *name, size_t size) {
  name[0] = '\0';
  walk(copy_name_if_holding, &(struct naming){(uintptr_t)address, size, name});
}

struct finding {
  const void *near;
  const char *name;
  void *function;
};

static int find_function(struct dl_phdr_info *object, size_t size, void *argument) {
  (void)size;
  struct finding *finding = argument;
  bool is_near = holds(object, (uintptr_t)finding->near);
  if ((finding->function && !is_near) || binding_is_ours(object->dlpi_phdr)) return 0;
  void *function = exports_function(object, finding->name);
  if (function) finding->function = function;
  return function && is_near;
}

void *objects_function(const void *near, const char *name) {
  struct finding finding = {near, name, NULL};
  walk(find_function, &finding);
  return finding.function;
}

static int store_unloads(struct dl_phdr_info *object, size_t size, void *unused) {
  (void)size, (void)unused;
  objects_unloads = (uint32_t)object->dlpi_subs;
  return 1;
}

void objects_notice_unloads(void) { walk(store_unloads, NULL); }
