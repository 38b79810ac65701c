// Records when a function whose local variables were mapped has returned.
//
// A return makes no call, so it is noticed afterwards: at the thread's next recorded call, at its end, or
// at exit. Each thread watches its own stack only.
#pragma once

#include <stddef.h>
#include <stdint.h>

struct watched_frame {
  uintptr_t start, end;
  const uint64_t *slot; // where its return address is stored
  uint64_t return_address;
  uint32_t stack, index; // a stack that it was part of, and its index there
};

enum { WATCHED_FRAME_LIMIT = 128 };
struct frame_watch {
  uintptr_t stack_start, stack_end; // 0 until needed
  size_t count;
  struct watched_frame frames[WATCHED_FRAME_LIMIT];
};

// Watches the frame that holds `address`, if there is one in the stack that this thread took last.
void frame_watch_add(uintptr_t address);

// Records the watched frames that are not in the stack just taken. Needs spool_enter.
void frame_watch_judge(void);

// Takes a stack at exit, and records the watched frames that are not in it.
void frame_watch_exit(const uint64_t *slot);

// Records every watched frame, since none outlives its thread.
void frame_watch_end_thread(void);
