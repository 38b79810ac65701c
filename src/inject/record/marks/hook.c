// The other end of gputally.h, of the Fortran module and of the Python package.
//
// They ask confstr for a name that the C library does not know. That needs no library to be linked and no
// weak symbol, which a program that is not position-independent would lose.
#include "../include/gputally.h"
#include "inject/record/core/process.h"
#include "inject/record/loader/binding.h"
#include "inject/record/marks/marks.h"
#include "inject/record/marks/tensor_requests.h"
#include "inject/record/python/cupy.h"

#include <fcntl.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

// The requests that only Python makes. Those that ask give a buffer, and get the length of the answer, or -1.
enum {
  END_IGNORING = 32,
  END_AND_ASK = 33,
  END_AND_SHOW = 34,
  END_KEEPING_AND_ASK = 35,
  END_OVERLAPPING = 36,
  CUPY_FOLLOWED = 64,
  CUPY_ALLOC = 65,
  CUPY_FREE = 66,
  CHECKS_KERNELS = 67,
  CUPY_BEGIN_REQUEST = 68, // its address is a stream
  CUPY_REPEAT_REQUEST = 69,
  CUPY_END_REQUEST = 70,
};
enum { POLL_MICROSECONDS = 500, TIMEOUT_SECONDS = 300 };

static _Atomic(void *) real_confstr;

// Ends the thread's scope, and waits for the command to write that scope's findings to a file. Returns the
// length of the answer, or -1 if none came.
static long end_scope_and_ask(const uint64_t *slot, enum scope_end how, char *answer, size_t room) {
  struct control *control = process_control();
  uint32_t question = ++control->questions;
  char path[PATH_MAX + 32];
  snprintf(path, sizeof path, "%s/" ANSWER_FILE_FORMAT, process_run_folder(), question);
  if (!mark_scope_end(slot, 0, how, question)) return -1;

  time_t deadline = time(NULL) + TIMEOUT_SECONDS;
  while (!control->closed && time(NULL) < deadline) {
    int file = open(path, O_RDONLY | O_CLOEXEC);
    if (file >= 0) {
      long length = read(file, answer, room);
      close(file);
      unlink(path);
      return length;
    }
    usleep(POLL_MICROSECONDS);
  }
  return -1;
}

// The function that the program is given. What `address` and `bytes` mean depends on the request.
static long serve(int request, const void *address, size_t bytes) {
  const uint64_t *slot = RETURN_SLOT;
  uint64_t block = (uintptr_t)address;
  int saved = errno;
  long result = 0;
  switch (request) {
  case GPUTALLY_STEP: mark_step(slot); break;
  case GPUTALLY_BEGIN: mark_scope_begin(slot, 0, address); break;
  case GPUTALLY_END: mark_scope_end(slot, 0, SCOPE_JUDGES, 0); break;
  case GPUTALLY_END_KEEPING: mark_scope_end(slot, 0, SCOPE_KEEPS, 0); break;
  case END_IGNORING: mark_scope_end(slot, 0, SCOPE_IGNORES, 0); break;
  case END_OVERLAPPING: mark_scope_end(slot, 0, SCOPE_OVERLAPS, 0); break;
  case END_AND_ASK: result = end_scope_and_ask(slot, SCOPE_JUDGES, (char *)address, bytes); break;
  case END_AND_SHOW: result = end_scope_and_ask(slot, SCOPE_IGNORES, (char *)address, bytes); break;
  case END_KEEPING_AND_ASK: result = end_scope_and_ask(slot, SCOPE_KEEPS, (char *)address, bytes); break;
  case GPUTALLY_KEEP: mark_keep(slot, block); break;
  case GPUTALLY_POOL_ALLOC:
    mark_block(slot, API_gputally_announced_block, EVENT_ACQUIRE, block, bytes);
    break;
  case GPUTALLY_POOL_FREE: mark_block(slot, API_gputally_announced_block, EVENT_RELEASE, block, 0); break;
  case GPUTALLY_POOL_CLEAR:
    mark_block(slot, API_gputally_announced_block, EVENT_TAKE_BACK, block, bytes);
    break;
  case CUPY_FOLLOWED: cupy_notice_followed(); break;
  case CUPY_ALLOC: mark_block(slot, API_gputally_cupy_block, EVENT_ACQUIRE, block, bytes); break;
  case CUPY_FREE: mark_block(slot, API_gputally_cupy_block, EVENT_TAKE_BACK, block, 0); break;
  case CHECKS_KERNELS: result = process_control() && (process_control()->options & RUN_KERNELS); break;
  case CUPY_BEGIN_REQUEST:
  case CUPY_REPEAT_REQUEST:
    result =
        (long)tensor_requests_begin((struct pool_request){.pool = POOL_OF_CUPY,
                                                          .bytes = bytes,
                                                          .stream = block,
                                                          .has_failed_once = request == CUPY_REPEAT_REQUEST});
    break;
  case CUPY_END_REQUEST: tensor_requests_end(); break;
  default: result = -1; // from a later version's header
  }
  errno = saved;
  return result;
}

// Answers gputally's own name with the address of serve(), and passes any other name on.
EXPORTED size_t confstr(int name, char *answer, size_t bytes) {
  gputally_hook hook = serve;
  if (name == GPUTALLY_CONFSTR_NAME && answer && bytes == sizeof hook && process_control()) {
    memcpy(answer, &hook, sizeof hook);
    return sizeof hook;
  }
  int saved = binding_begin_lookups();
  __typeof__(&confstr) real = REAL(confstr);
  binding_end_lookups(saved);
  return real(name, answer, bytes);
}
