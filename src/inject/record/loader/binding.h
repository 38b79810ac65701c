// Finds the real function behind each of the recorder's entry points. For any thread.
//
// There are two kinds of entry point. An export has the function's own name, and the loader binds programs to
// it. A handout is a nameless one that dlsym or cuGetProcAddress returns in place of the real function.
#pragma once

#include "inject/record/core/api.h"

#include <stdbool.h>

struct binding {
  const struct api *api;
  void *real;    // NULL if no loaded object defines it
  uint8_t flags; // the event_flags that its calls have
};

// A function that only some callers can see, because their library was loaded with RTLD_LOCAL.
enum { LOCAL_BINDING_COUNT = 256 };
struct local_binding {
  uint64_t caller;
  uint32_t entry, unloads;
  void *real;
};

// What the loader would have bound this caller's call to, had the recorder not been there. Keeps errno.
struct binding binding_of_entry(uint32_t entry, uint64_t caller);

// The definition of `name` that `caller` can see, other than ours. If there is none, dlerror says so.
void *binding_visible_to(const char *name, uint64_t caller);

// A function that records the call and passes it on; the real one itself if we have no more to hand out.
void *binding_hand_out(struct binding binding);

// The next definition after ours of a function of the C library, remembered in `*cache`.
void *binding_next(_Atomic(void *) *cache, const char *name);
#define REAL(name) ((__typeof__(&(name)))binding_next(&real_##name, #name))

// The function of this name in the library that defines `real`, or one that it needs; NULL if there is none.
// The answer is remembered in `*cache`, and the library stays loaded. During dlclose neither holds, and
// only that library itself is searched. Keeps errno.
void *binding_sibling(const void *real, _Atomic(void *) *cache, const char *name);

// Whether the caller's own object defines `name`.
bool binding_caller_defines(const char *name, uint64_t caller);

// Look-ups of our own go between these two, which keep errno and the message waiting in dlerror.
int binding_begin_lookups(void);
void binding_end_lookups(int saved_errno);
// Has dlerror say that the library of `function` has nothing of this name.
void binding_fake_error(const void *function, const char *name);
// For the program's own calls to the loader, which replace that message.
void binding_forget_error(void);

// The loader's own functions, which the recorder must use in place of its exported ones.
void *binding_dlsym(void);                            // the function itself, to jump to
void *binding_free(void);                             // the next after ours
void *binding_realloc(void *block, size_t bytes);     // calls the next after ours
void *binding_symbol(void *handle, const char *name); // calls dlsym
// Keeps an object loaded until it is unpinned, and returns its handle. NULL unless it is loaded already.
void *binding_pin_object(const char *path);
void binding_unpin_object(void *handle);

bool binding_is_ours(const void *function);
bool binding_same_object(const void *a, const void *b);
