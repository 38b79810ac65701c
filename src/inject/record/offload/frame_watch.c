#include "inject/record/offload/frame_watch.h"

#include "inject/record/core/spool_writer.h"
#include "inject/record/core/thread.h"
#include "inject/record/offload/repair.h"

#include <errno.h>
#include <pthread.h>

// Finds the extent of this thread's stack. If that fails, no address counts as being on it.
static void find_stack(struct frame_watch *watch) {
  int saved = errno;
  pthread_attr_t attributes;
  void *start = NULL;
  size_t bytes = 1;
  if (!pthread_getattr_np(pthread_self(), &attributes)) {
    pthread_attr_getstack(&attributes, &start, &bytes);
    pthread_attr_destroy(&attributes);
  }
  watch->stack_start = (uintptr_t)start;
  watch->stack_end = (uintptr_t)start + bytes;
  errno = saved;
}

// False on a coroutine's stack or a signal stack, where frames that seem gone may only be suspended.
static bool on_own_stack(const struct frame_watch *watch, const void *address) {
  return (uintptr_t)address >= watch->stack_start && (uintptr_t)address < watch->stack_end;
}

void frame_watch_add(uintptr_t address) {
  if (!self.workspace) return;
  const struct stack_memory *stack = &self.workspace->stacks;
  struct frame_watch *watch = &self.workspace->frames;
  if (!stack->depth || address < stack_frame_end(&stack->frames[0]) ||
      address >= stack_frame_end(&stack->frames[stack->depth - 1]))
    return;
  if (!watch->stack_end) find_stack(watch);
  if (!on_own_stack(watch, stack->frames[0].slot) || stack->id == stack->scratch_id) return;

  uint32_t index = 0;
  while (stack_frame_end(&stack->frames[index + 1]) <= address) index++;
  struct stack_frame end = stack->frames[index + 1];

  // A frame is watched once, from the lowest of its variables that have been mapped.
  for (size_t i = 0; i < watch->count; i++) {
    struct watched_frame *frame = &watch->frames[i];
    if (frame->slot != end.slot) continue;
    if (address < frame->start) frame->start = address;
    return;
  }
  if (watch->count == WATCHED_FRAME_LIMIT) return;
  watch->frames[watch->count++] = (struct watched_frame){.start = address,
                                                         .end = stack_frame_end(&end),
                                                         .slot = end.slot,
                                                         .return_address = end.return_address,
                                                         .stack = stack->id,
                                                         .index = index};
}

static void record_return(const struct watched_frame *frame) {
  repair_note_loss(frame->start, frame->end - frame->start);
  spool_add_event(&(struct event){.head.type = EVENT_HOST_FREE,
                                  .head.flags = VARIABLES_REACH_FRAME_TOP ? EVENT_TO_FRAME_TOP : 0,
                                  .stack = frame->stack,
                                  .host_free = {.address = frame->start,
                                                .bytes = frame->end - frame->start,
                                                .frame = frame->index,
                                                .how = FREED_BY_RETURN}});
}

// A frame is still there if its return address is still in the same slot of the stack.
static bool is_live(const struct watched_frame *frame, const struct stack_memory *stack) {
  if (frame->slot > stack->frames[stack->depth - 1].slot) // beyond where the unwinder got to
    return return_address_in(frame->slot) == frame->return_address;
  for (size_t i = 0; i < stack->depth; i++)
    if (stack->frames[i].slot == frame->slot) return stack->frames[i].return_address == frame->return_address;
  return false;
}

void frame_watch_judge(void) {
  if (!self.workspace || !self.workspace->frames.count) return;
  const struct stack_memory *stack = &self.workspace->stacks;
  struct frame_watch *watch = &self.workspace->frames;
  if (!on_own_stack(watch, stack->frames[0].slot)) return;
  size_t kept = 0;
  for (size_t i = 0; i < watch->count; i++)
    if (is_live(&watch->frames[i], stack))
      watch->frames[kept++] = watch->frames[i];
    else
      record_return(&watch->frames[i]);
  watch->count = kept;
}

void frame_watch_exit(const uint64_t *slot) {
  if (!self.workspace || !self.workspace->frames.count || !spool_enter()) return;
  stack_take(slot);
  frame_watch_judge();
  spool_leave();
}

void frame_watch_end_thread(void) {
  struct frame_watch *watch = &self.workspace->frames;
  if (watch->count && spool_enter()) {
    for (size_t i = 0; i < watch->count; i++) record_return(&watch->frames[i]);
    spool_leave();
  }
  watch->count = 0;
  watch->stack_start = 0;
  watch->stack_end = 0;
}
