// Answers the program's dlsym for the calls in the table, and notices libraries loaded beyond our reach.
#include "record/binding.h"
#include "record/entry.h"
#include "record/process.h"
#include "record/relocations.h"

#include <dlfcn.h>

static _Atomic(void *) real_dlopen, real_dlmopen;

// Jumped to in place of dlsym, with the answer as its first argument.
static void *answer(void *symbol) { return symbol; }

void *lookup_decide_dlsym(struct call_frame *frame) {
  void *handle = (void *)frame->registers[0];
  const char *name = (const char *)frame->registers[1];
  relocations_review(); // a look-up usually follows a dlopen
  binding_forget_error();
  const struct api *api = name ? api_named(name) : NULL;
  if (!api) return binding_dlsym();

  // Another interposer is asking for what lies behind it, and only the loader knows that.
  if (handle == RTLD_NEXT && binding_caller_defines(name, frame->return_address)) return binding_dlsym();
  void *real = handle == RTLD_NEXT ? NULL : binding_symbol(handle, name);
  // Our own export must not make the program believe that a runtime is there.
  if (handle == RTLD_NEXT || binding_is_ours(real)) real = binding_visible_to(name, frame->return_address);
  frame->registers[0] = real ? (uint64_t)binding_hand_out((struct binding){api, real, 0}) : 0;
  return answer;
}

void *lookup_decide_dlopen(struct call_frame *frame) {
  const char *path = (const char *)frame->registers[0];
  if (path && (frame->registers[1] & RTLD_DEEPBIND)) process_note_gap(GAP_PRIVATE_BINDING, path, 0);
  binding_forget_error();
  return REAL(dlopen);
}

void *lookup_decide_dlmopen(struct call_frame *frame) {
  const char *path = (const char *)frame->registers[1];
  if (path && (frame->registers[0] != LM_ID_BASE || (frame->registers[2] & RTLD_DEEPBIND)))
    process_note_gap(GAP_PRIVATE_BINDING, path, 0);
  return REAL(dlmopen);
}
