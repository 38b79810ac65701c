// Answers the program's dlsym for the calls in the table, records its search for the driver, and notices
// libraries loaded beyond our reach.
#include "base/log.h"
#include "inject/record/core/entry.h"
#include "inject/record/core/process.h"
#include "inject/record/cuda/startup.h"
#include "inject/record/cuda/unknown_calls.h"
#include "inject/record/loader/binding.h"
#include "inject/record/loader/relocations.h"
#include "inject/record/marks/named_pools.h"
#include "inject/record/marks/torch_allocator.h"
#include "inject/record/python/cupy.h"
#include "inject/record/python/frames.h"
#include "runtimes/cuda/cuda_symbols.h"
#include "runtimes/unfollowed.h"

#include <dlfcn.h>
#include <link.h>

static _Atomic(void *) real_dlopen, real_dlmopen;

// Jumped to in place of dlsym, with the answer as its first argument.
static void *answer(void *symbol) { return symbol; }

// What dlsym would return without the recorder. Our own export must not make the program believe that a
// runtime is there.
static void *find(void *handle, const char *name, uint64_t caller) {
  if (handle == RTLD_NEXT) return binding_visible_to(name, caller);
  void *real = binding_symbol(handle, name);
  // RTLD_DEFAULT also searches the caller's own dependencies, which a look-up from the recorder does not.
  if (binding_is_ours(real) || (!real && handle == RTLD_DEFAULT)) return binding_visible_to(name, caller);
  return real;
}

// Has the intercepted dlsym return `symbol`.
static void *reply(struct call_frame *frame, void *symbol) {
  frame->registers[0] = (uint64_t)symbol;
  return answer;
}

// Deals with a look-up of a function of the driver, NVML or cuFile. It is recorded, so that a program that
// does not start can be explained. Returns whether --driver or --hide-symbol hides the function.
static bool record_or_hide(struct call_frame *frame, const char *name, const void *real) {
  unsigned flags = 0;
  bool is_hidden = real && startup_hides(name, &flags);
  if (is_hidden) {
    LOG("hides %s from dlsym, as the options ask", name);
    binding_fake_error(real, name);
  }
  if (real && !is_hidden) flags |= LOOKUP_FOUND;
  startup_record_lookup(&frame->return_address, name, flags);
  return is_hidden;
}

// Returns where entry.S is to jump: to the real dlsym, or to `answer`. Sanitizers call dlsym before the C
// library can be used, so the way to the real dlsym calls nothing of that.
void *lookup_decide_dlsym(struct call_frame *frame) {
  void *handle = (void *)frame->registers[0];
  const char *name = (const char *)frame->registers[1];
  uint64_t caller = frame->return_address;
  relocations_review(); // a look-up usually follows a dlopen
  if (name && name[0] == 'P' && name[1] == 'y') python_look_for_interpreter(); // a program that embeds it
  binding_forget_error();
  if (!name) return binding_dlsym();

  const struct api *api = api_named(name);
  bool is_driver_function = cuda_symbol_provider(name) != PROVIDER_NONE;
  if (!api && handle != RTLD_NEXT && relocations_have_started() && named_pools_want(name)) {
    void *real = find(handle, name, caller);
    if (!real) return reply(frame, NULL);
    return reply(frame, named_pools_hook(name, real));
  }
  if (!api && !is_driver_function) return binding_dlsym();
  // Another interposer is asking for what lies behind it, and only the loader knows that.
  if (handle == RTLD_NEXT && (!api || binding_caller_defines(name, caller))) return binding_dlsym();

  void *real = find(handle, name, caller);
  if (is_driver_function && record_or_hide(frame, name, real)) return reply(frame, NULL);
  if (real && unknown_calls_want(name)) return reply(frame, unknown_calls_hook(name, real));
  if (!api) {
    binding_forget_error();
    return binding_dlsym();
  }
  if (!real) return reply(frame, NULL);
  return reply(frame, binding_hand_out((struct binding){.api = api, .real = real}));
}

// Whether the file's name begins with "libcuda.so". It calls nothing, since a sanitizer that is still
// starting up may be the one who opens a library.
static bool names_driver(const char *path) {
  const char *name = path;
  for (; *path; path++)
    if (*path == '/') name = path + 1;
  const char *wanted = "libcuda.so";
  for (size_t i = 0; wanted[i]; i++)
    if (name[i] != wanted[i]) return false;
  return true;
}

// Notes a library whose calls will bypass the recorder, because it looks in its own dependencies first or has
// a namespace of its own. The command needs the opener to find the library as the loader does.
static __attribute__((noinline)) void note_private_library(const char *name, uint64_t flags,
                                                           uint64_t caller) {
  struct control *control = process_control();
  if (!control || (flags & RTLD_NOLOAD)) return;
  int saved = binding_begin_lookups();
  Dl_info unused;
  const struct link_map *opener = NULL;
  dladdr1((void *)caller, &unused, (void **)&opener, RTLD_DL_LINKMAP);
  bool is_opened_by_library = opener && opener->l_name[0];
  unfollowed_note_library(control, name, is_opened_by_library ? opener->l_name : "/proc/self/exe");
  LOG("leaves out %s: it is opened with RTLD_DEEPBIND or dlmopen", name);
  binding_end_lookups(saved);
}

void *lookup_decide_dlopen(struct call_frame *frame) {
  const char *path = (const char *)frame->registers[0];
  uint64_t flags = frame->registers[1];
  if (path) {
    if (flags & RTLD_DEEPBIND) note_private_library(path, flags, frame->return_address);
    if (relocations_have_started()) cupy_notice_library(path);
    torch_allocator_notice_library();
    if (names_driver(path) && !(flags & RTLD_NOLOAD))
      startup_record_step(&frame->return_address, START_OPEN, 0, 0, NULL);
  }
  binding_forget_error();
  return REAL(dlopen);
}

void *lookup_decide_dlmopen(struct call_frame *frame) {
  bool has_own_namespace = frame->registers[0] != LM_ID_BASE;
  const char *path = (const char *)frame->registers[1];
  uint64_t flags = frame->registers[2];
  if (path && (has_own_namespace || (flags & RTLD_DEEPBIND)))
    note_private_library(path, flags, frame->return_address);
  return REAL(dlmopen);
}
