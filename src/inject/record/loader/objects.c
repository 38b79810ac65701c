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

// Walks and forks wait for each other, but not for ever: the other may need a lock that this thread holds.
enum { MOST_YIELDS = 200000 };

_Atomic uint32_t objects_unloads;
static _Atomic int walkers,
    forkers; // how many threads are walking the loader's list, and how many are forking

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
  if (in_child) {
    forkers = 0;
    walkers = 0;
  } else {
    forkers--;
  }
}

struct walk {
  int (*callback)(struct dl_phdr_info *, size_t, void *);
  void *data;
};

static bool is_mapped(const void *address) {
  int saved = errno;
  void *page = (void *)((uintptr_t)address & ~((uintptr_t)getpagesize() - 1));
  bool is_there = !msync(page, 1, MS_ASYNC);
  errno = saved;
  return is_there;
}

// dlclose unmaps an object before it takes it off the list, so a child that was forked in between must skip
// it.
static int pass_on_if_mapped(struct dl_phdr_info *object, size_t size, void *argument) {
  const struct walk *walk = argument;
  if (loader_state_is_torn() && !is_mapped(object->dlpi_phdr)) return 0;
  return walk->callback(object, size, walk->data);
}

// dl_iterate_phdr, made safe against forks and cancellation.
static int walk(int (*callback)(struct dl_phdr_info *, size_t, void *), void *data) {
  int cancel_state; // visitors open files, which must not give the thread a new place to be cancelled at
  pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
  objects_hold_off_fork();
  int result = dl_iterate_phdr(pass_on_if_mapped, &(struct walk){callback, data});
  objects_allow_fork();
  pthread_setcancelstate(cancel_state, NULL);
  return result;
}

struct visitor {
  struct object_watch *watch;
  bool (*visit)(const struct dl_phdr_info *, void *);
  void *data;
  bool begun; // the walk is past its first object
};

// The entry of the watch's hash table that holds this object, or the empty one where it would go.
static const void **entry_for(struct object_watch *watch, const struct dl_phdr_info *object) {
  for (size_t index = (uintptr_t)object->dlpi_phdr >> 12;; index++) {
    const void **entry = &watch->seen[index % OBJECT_WATCH_SLOTS];
    if (!*entry || *entry == object->dlpi_phdr) return entry;
  }
}

// The loader runs one thread's callbacks at a time, which is all the locking that a watch needs.
static int visit_if_new(struct dl_phdr_info *object, size_t size, void *argument) {
  (void)size;
  struct visitor *visitor = argument;
  struct object_watch *watch = visitor->watch;
  if (!visitor->begun) {
    bool is_unchanged = watch->loads == object->dlpi_adds && watch->unloads == object->dlpi_subs;
    if (is_unchanged) return 1;
    // After an unload, another object may be at an address that the watch has seen.
    if (watch->unloads != object->dlpi_subs) memset(watch, 0, sizeof *watch);
    watch->loads = object->dlpi_adds;
    watch->unloads = object->dlpi_subs;
    visitor->begun = true;
  }
  const void **entry = entry_for(watch, object);
  if (*entry) return 0;
  if (!visitor->visit(object, visitor->data)) {
    watch->loads = 0; // so that the next walk does not take the list for unchanged
  } else if (watch->count < OBJECT_WATCH_SLOTS * 3 / 4) {
    *entry = object->dlpi_phdr;
    watch->count++;
  }
  return 0;
}

void objects_visit_new(struct object_watch *watch, bool (*visit)(const struct dl_phdr_info *, void *),
                       void *data) {
  walk(visit_if_new, &(struct visitor){.watch = watch, .visit = visit, .data = data});
}

static int visit_each(struct dl_phdr_info *object, size_t size, void *argument) {
  (void)size;
  const struct visitor *visitor = argument;
  visitor->visit(object, visitor->data);
  return 0;
}

void objects_visit_all(bool (*visit)(const struct dl_phdr_info *, void *), void *data) {
  walk(visit_each, &(struct visitor){.visit = visit, .data = data});
}

struct name_query {
  size_t objects_to_skip; // for objects_name
  uintptr_t address;      // for objects_file_name_at
  char *name;             // where the answer goes
  size_t size;
};

static int copy_name(struct dl_phdr_info *object, size_t size, void *argument) {
  (void)size;
  struct name_query *query = argument;
  if (query->objects_to_skip) {
    query->objects_to_skip--;
    return 0;
  }
  snprintf(query->name, query->size, "%s", object->dlpi_name);
  return 1;
}

bool objects_name(size_t index, char *name, size_t size) {
  return walk(copy_name, &(struct name_query){.objects_to_skip = index, .name = name, .size = size});
}

static bool holds(const struct dl_phdr_info *object, uintptr_t address) {
  for (size_t i = 0; i < object->dlpi_phnum; i++) {
    const ElfW(Phdr) *segment = &object->dlpi_phdr[i];
    uintptr_t start = object->dlpi_addr + segment->p_vaddr;
    if (segment->p_type == PT_LOAD && address - start < segment->p_memsz) return true;
  }
  return false;
}

static int copy_name_if_holding(struct dl_phdr_info *object, size_t size, void *argument) {
  (void)size;
  struct name_query *query = argument;
  if (!holds(object, query->address)) return 0;
  const char *slash = strrchr(object->dlpi_name, '/');
  snprintf(query->name, query->size, "%s", slash ? slash + 1 : object->dlpi_name);
  return 1;
}

void objects_file_name_at(const void *address, char *name, size_t size) {
  name[0] = '\0';
  walk(copy_name_if_holding, &(struct name_query){.address = (uintptr_t)address, .name = name, .size = size});
}

struct function_query {
  const void *near;
  const char *name;
  void *function;
};

// Keeps the first definition, unless the object that holds `near` has one too. That one ends the walk.
static int find_function(struct dl_phdr_info *object, size_t size, void *argument) {
  (void)size;
  struct function_query *query = argument;
  bool is_near = holds(object, (uintptr_t)query->near);
  if ((query->function && !is_near) || binding_is_ours(object->dlpi_phdr)) return 0;
  void *function = exports_function(object, query->name);
  if (function) query->function = function;
  return function && is_near;
}

void *objects_function(const void *near, const char *name) {
  struct function_query query = {.near = near, .name = name};
  walk(find_function, &query);
  return query.function;
}

struct version_query {
  uintptr_t address;
  enum runtime runtime;
  bool needs_versions;
};

static int find_needed_versions(struct dl_phdr_info *object, size_t size, void *argument) {
  (void)size;
  struct version_query *query = argument;
  if (!holds(object, query->address)) return 0;
  const char *names = NULL;
  const ElfW(Verneed) *need = NULL;
  for (const ElfW(Dyn) *entry = exports_dynamic_section(object); entry->d_tag != DT_NULL; entry++) {
    if (entry->d_tag == DT_STRTAB) names = exports_dynamic_address(object->dlpi_addr, entry);
    if (entry->d_tag == DT_VERNEED) need = exports_dynamic_address(object->dlpi_addr, entry);
  }
  while (need && names) {
    if (runtime_of_file(names + need->vn_file, RUNTIME_IS_LIBRARY) == query->runtime)
      query->needs_versions = true;
    need = need->vn_next ? (const void *)((const char *)need + need->vn_next) : NULL;
  }
  return 1;
}

bool objects_need_versions_of(const void *address, enum runtime runtime) {
  struct version_query query = {.address = (uintptr_t)address, .runtime = runtime};
  walk(find_needed_versions, &query);
  return query.needs_versions;
}

static int store_unloads(struct dl_phdr_info *object, size_t size, void *unused) {
  (void)size;
  (void)unused;
  objects_unloads = (uint32_t)object->dlpi_subs;
  return 1;
}

void objects_notice_unloads(void) { walk(store_unloads, NULL); }
