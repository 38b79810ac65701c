// Answers the program's dlsym for the calls in the table, records its search for the driver, and notices
// libraries loaded beyond our reach.
#include "format/unfollowed.h"
#include "inject/record/core/entry.h"
#include "inject/record/core/process.h"
#include "inject/record/cuda/startup.h"
#include "inject/record/loader/binding.h"
#include "inject/record/loader/relocations.h"
#include "inject/record/marks/named_pools.h"
#include "inject/record/python/cupy.h"
#include "inject/record/python/frames.h"
#include "runtimes/cuda/cuda_symbols.h"

#include <dlfcn.h>
#include <link.h>

static _Atomic(void *) real_dlopen, real_dlmopen;

// Jumped to in place of dlsym, with the answer as its first argument.
static void *answer(void *symbol) { return symbol; }

// Our own export must not make the program believe that a runtime is there.
static void *find(void *handle, const char *name, uint64_t caller) {
  void *real = handle == RTLD_NEXT ? NULL : binding_symbol(handle, name);
  bool depends_on_caller = handle == RTLD_NEXT || binding_is_ours(real) || (!real && handle == RTLD_DEFAULT);
  return depends_on_caller ? binding_visible_to(name, caller) : real;
}

void *lookup_decide_dlsym(struct call_frame *frame) {
  void *handle = (void *)frame->registers[0];
  const char *name = (const char *)frame->registers[1];
  relocations_review(); // a look-up usually follows a dlopen
  if (name && name[0] == 'P' && name[1] == 'y') python_look_for_interpreter(); // a program that embeds it
  binding_forget_error();
  const struct api *api = name ? api_named(name) : NULL;
  bool is_recorded = name && cuda_symbol_provider(name) != PROVIDER_NONE;
  if (!api && name && handle != RTLD_NEXT && relocations_have_started() && named_pools_want(name)) {
    void *real = find(handle, name, frame->return_address);
    frame->registers[0] = real ? (uint64_t)named_pools_hook(name, real) : 0;
    return answer;
  }
  if (!api && !is_recorded) return binding_dlsym();

  // Another interposer is asking for what lies behind it, and only the loader knows that.
  if (handle == RTLD_NEXT && (!api || binding_caller_defines(name, frame->return_address)))
    return binding_dlsym();
  void *real = find(handle, name, frame->return_address);
  unsigned flags = 0;
  bool is_hidden = real && is_recorded && startup_hides(name, &flags);
  if (is_hidden) binding_fake_error(real, name);
  if (is_recorded)
    startup_record_lookup(&frame->return_address, name, flags | (real && !is_hidden ? LOOKUP_FOUND : 0));
  if (!api && !is_hidden) {
    binding_forget_error();
    return binding_dlsym();
  }
  frame->registers[0] = real && !is_hidden ? (uint64_t)binding_hand_out((struct binding){api, real, 0}) : 0;
  return answer;
}

// Like api_named, it calls nothing.
static bool names_driver(const char *path) {
  const char *name = path;
  for (; *path; path++)
    if (*path == '/') name = path + 1;
  const char *wanted = "libcuda.so";
  while (*wanted && *wanted == *name) wanted++, name++;
  return !*wanted;
}

static __attribute__((noinline)) void note_private_library(const char *name, uint64_t flags,
                                                           uint64_t caller) {
  struct control *control = process_control();
  if (!control || (flags & RTLD_NOLOAD)) return;
  int saved = binding_begin_lookups();
  Dl_info unused;
  const struct link_map *opener = NULL;
  dladdr1((void *)caller, &unused, (void **)&opener, RTLD_DL_LINKMAP);
  unfollowed_note_library(control, name, opener && opener->l_name[0] ? opener->l_name : "/proc/self/exe");
  binding_end_lookups(saved);
}

void *lookup_decide_dlopen(struct call_frame *frame) {
  const char *path = (const char *)frame->registers[0];
  if (path && (frame->registers[1] & RTLD_DEEPBIND))
    note_private_library(path, frame->registers[1], frame->return_address);
  if (path && relocations_have_started()) cupy_notice_library(path);
  if (path && names_driver(path) && !(frame->registers[1] & RTLD_NOLOAD))
    startup_record_step(&frame->return_address, START_OPEN, 0, 0, NULL);
  binding_forget_error();
  return REAL(dlopen);
}

void *lookup_decide_dlmopen(struct call_frame *frame) {
  const char *path = (const char *)frame->registers[1];
  if (path && (frame->registers[0] != LM_ID_BASE || (frame->registers[2] & RTLD_DEEPBIND)))
    note_private_library(path, frame->registers[2], frame->return_address);
  return REAL(dlmopen);
}
