// Follows which executables and shared libraries the loader has in this process. For any thread.
#pragma once

#include "runtimes/runtimes.h"

#include <link.h>
#include <stdatomic.h>
#include <stdbool.h>

// What one observer has already been shown. Start it zeroed.
enum { OBJECT_WATCH_SLOTS = 4096 };
struct object_watch {
  unsigned long long loads, unloads; // the loader's counts at the last walk
  size_t count;
  const void *seen[OBJECT_WATCH_SLOTS]; // a hash table of the objects' program headers
};

// Shows `visit` the objects that `watch` has not seen; after an unload, that is all of them. The loader's
// list is locked meanwhile, so `visit` must not load or look up anything. It returns false to be shown the
// object again next time.
void objects_visit_new(struct object_watch *watch, bool (*visit)(const struct dl_phdr_info *, void *),
                       void *data);

// The same for all objects, whatever `visit` returns.
void objects_visit_all(bool (*visit)(const struct dl_phdr_info *, void *), void *data);

// Copies the name of the loader's object number `index`. False if there are fewer.
bool objects_name(size_t index, char *name, size_t size);

// Copies the file name, without its folder, of the object that holds `address`; "" if there is none.
void objects_file_name_at(const void *address, char *name, size_t size);

// The function `name` of the object that holds `near`, else of the first one that has it, other than the
// recorder; NULL if there is none. It opens nothing, so nothing keeps that object loaded.
void *objects_function(const void *near, const char *name);

// Whether the object that holds `address` was linked with versioned symbols of one of the runtime's
// libraries.
bool objects_need_versions_of(const void *address, enum runtime runtime);

// Rises whenever an object is unloaded, after which an address may mean something else.
extern _Atomic uint32_t objects_unloads;
static inline uint32_t objects_unload_count(void) {
  return atomic_load_explicit(&objects_unloads, memory_order_relaxed);
}
void objects_notice_unloads(void);

// A child forked while another thread walks the loader's list would find it locked for ever. So walks go
// between these two, and fork waits for them.
void objects_hold_off_fork(void);
void objects_allow_fork(void);
void objects_before_fork(void);
void objects_after_fork(bool in_child);
