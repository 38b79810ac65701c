/* Tells gputally about a program's steps, scopes and pools. For C and C++; docs/growth-and-scopes.md is the
 * manual.
 *
 * There is no library to link. Without gputally, each call tests one variable and returns. Any thread may
 * call. Copy this file into your project if you like: it works with every later gputally. MIT licence.
 */
#ifndef GPUTALLY_H
#define GPUTALLY_H

#include <errno.h>
#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

/* What follows, down to the next comment, is the private protocol. Its numbers never change. */
enum {
  GPUTALLY_CONFSTR_NAME = 0x47505554,
  GPUTALLY_STEP = 1,
  GPUTALLY_BEGIN = 2,
  GPUTALLY_END = 3,
  GPUTALLY_END_KEEPING = 4,
  GPUTALLY_KEEP = 5,
  GPUTALLY_POOL_ALLOC = 6,
  GPUTALLY_POOL_FREE = 7,
  GPUTALLY_POOL_CLEAR = 8
};
typedef long (*gputally_hook)(int request, const void *address, size_t bytes);

#if defined(__linux__) && defined(__GNUC__)
size_t gputally_confstr(int name, void *answer, size_t bytes) __asm__("confstr");

static __inline__ gputally_hook gputally_find_hook(void) {
  static gputally_hook hook;
  static int has_asked;
  if (!__atomic_load_n(&has_asked, __ATOMIC_ACQUIRE)) {
    int saved = errno;
    gputally_hook answer = 0;
    if (gputally_confstr(GPUTALLY_CONFSTR_NAME, &answer, sizeof answer) == sizeof answer)
      __atomic_store_n(&hook, answer, __ATOMIC_RELAXED);
    errno = saved;
    __atomic_store_n(&has_asked, 1, __ATOMIC_RELEASE);
  }
  return __atomic_load_n(&hook, __ATOMIC_RELAXED);
}

static __inline__ void gputally_send(int request, const void *address, size_t bytes) {
  gputally_hook hook = gputally_find_hook();
  if (!hook) return;
  hook(request, address, bytes);
  __asm__ __volatile__(""); /* not a tail call, which would hide the caller's line */
}
#define GPUTALLY_FUNCTION static __inline__
#else
#define gputally_find_hook() 0
#define gputally_send(request, address, bytes) ((void)(address), (void)(bytes))
#define GPUTALLY_FUNCTION static inline
#endif

/* Whether the program runs under gputally. */
GPUTALLY_FUNCTION int gputally_running(void) { return gputally_find_hook() != 0; }

/* Call it once in each round of the main loop. Growth is then measured, and reported, by the step. */
GPUTALLY_FUNCTION void gputally_step(void) { gputally_send(GPUTALLY_STEP, 0, 0); }

/* What is acquired between these two, and still held at the second, is a leak. Scopes nest. */
GPUTALLY_FUNCTION void gputally_scope_begin(const char *name) { gputally_send(GPUTALLY_BEGIN, name, 0); }
GPUTALLY_FUNCTION void gputally_scope_end(void) { gputally_send(GPUTALLY_END, 0, 0); }

/* This block, handle or mapped host address is kept on purpose: it is neither a leak nor growth. */
GPUTALLY_FUNCTION void gputally_keep(const void *resource) { gputally_send(GPUTALLY_KEEP, resource, 0); }

/* The same for all that is acquired between these two, and still held at the second. */
GPUTALLY_FUNCTION void gputally_keep_begin(void) { gputally_send(GPUTALLY_BEGIN, 0, 0); }
GPUTALLY_FUNCTION void gputally_keep_end(void) { gputally_send(GPUTALLY_END_KEEPING, 0, 0); }

/* For a pool: call the first once a block is the caller's, and the second before the block can be used again.
 */
GPUTALLY_FUNCTION void gputally_pool_alloc(const void *block, size_t bytes) {
  gputally_send(GPUTALLY_POOL_ALLOC, block, bytes);
}
GPUTALLY_FUNCTION void gputally_pool_free(const void *block) { gputally_send(GPUTALLY_POOL_FREE, block, 0); }

/* The pool takes back every block that begins in this range, as an arena does. */
GPUTALLY_FUNCTION void gputally_pool_clear(const void *start, size_t bytes) {
  gputally_send(GPUTALLY_POOL_CLEAR, start, bytes);
}

#ifdef __cplusplus
}

namespace gputally {
/* A scope that ends with the object. Declare it before the objects that must be gone by then. */
class scope {
public:
  explicit scope(const char *name) { gputally_scope_begin(name); }
  ~scope() { gputally_scope_end(); }
  scope(const scope &) = delete;
  scope &operator=(const scope &) = delete;
};
} // namespace gputally
#endif

#undef GPUTALLY_FUNCTION
#endif
