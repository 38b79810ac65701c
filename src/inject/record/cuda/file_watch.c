#include "inject/record/cuda/file_watch.h"

#include "inject/record/core/call.h"
#include "inject/record/core/process.h"
#include "inject/record/core/thread.h"
#include "inject/record/loader/relocations.h"

#include <dlfcn.h>
#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

enum { DESCRIPTOR_LIMIT = 1 << 20 };

static _Atomic uint64_t watched[DESCRIPTOR_LIMIT / 64]; // a bit for each descriptor
static _Atomic pid_t owner; // a child has copies of the descriptors, and closing those does no harm
static _Atomic(void *) next_close, next_fclose;

// Records the close of a watched descriptor, unless it is cuFile itself that closes it.
static void notice_close(int descriptor, const uint64_t *slot) {
  if (descriptor < 0 || descriptor >= DESCRIPTOR_LIMIT) return;
  uint64_t bit = 1ull << descriptor % 64;
  if (!(watched[descriptor / 64] & bit) || self.busy || getpid() != owner) return;
  watched[descriptor / 64] &= ~bit;
  if (call_in_progress(slot) && self.outer.runtime == RUNTIME_CUFILE) return;
  if (!spool_enter()) return;
  spool_add_event(&(struct event){.head.type = EVENT_FILE_CLOSE,
                                  .stack = stack_take(slot),
                                  .file_close.descriptor_plus_one = (uint64_t)descriptor + 1});
  spool_leave();
}

static int hook_close(int descriptor) {
  notice_close(descriptor, RETURN_SLOT);
  return ((__typeof__(&close))next_close)(descriptor);
}

static int hook_fclose(FILE *file) {
  int saved = errno;
  if (file) notice_close(fileno(file), RETURN_SLOT);
  errno = saved;
  return ((__typeof__(&fclose))next_fclose)(file);
}

void *file_watch_hook(const char *name) {
  if (next_close && !strcmp(name, "close")) return (void *)hook_close;
  if (next_fclose && !strcmp(name, "fclose")) return (void *)hook_fclose;
  return NULL;
}

// The C library's function of this name, or NULL if the program has its own, which must go on being called.
static void *only_definition(const char *name) {
  void *next = binding_symbol(RTLD_NEXT, name);
  return next == binding_symbol(RTLD_DEFAULT, name) ? next : NULL;
}

void file_watch_add(int descriptor) {
  if (descriptor < 0 || descriptor >= DESCRIPTOR_LIMIT) return;
  if (!atomic_exchange(&owner, getpid())) {
    int saved = binding_begin_lookups();
    next_close = only_definition("close");
    next_fclose = only_definition("fclose");
    binding_end_lookups(saved);
    if (!next_close) process_note_gap(GAP_FILE_CLOSES, "the program defines close, or takes its address", 0);
  }
  relocations_redirect_closes();
  watched[descriptor / 64] |= 1ull << descriptor % 64;
}
