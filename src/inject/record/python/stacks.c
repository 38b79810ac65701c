#include "inject/record/python/stacks.h"

#include "inject/record/core/spool_writer.h"
#include "inject/record/core/thread.h"
#include "inject/record/python/frames.h"

#include <errno.h>
#include <string.h>

enum { SLOT_COUNT = 1 << 16, MOST_FRAMES = MERGED_STACK_MAX_DEPTH - STACK_MAX_DEPTH };

// Stacks and frames are known by a 64-bit hash. When the table fills, it starts again.
struct merged_stacks {
  uint64_t validity;
  size_t used;
  struct python_frame frames[MOST_FRAMES];
  uint64_t merged[MERGED_STACK_MAX_DEPTH];
  char file[PYTHON_NAME_BYTES], function[PYTHON_NAME_BYTES];
  struct slot {
    uint64_t hash;
    uint32_t id; // 0 while it is free
  } slots[SLOT_COUNT];
};

static struct slot *slot_for(struct merged_stacks *known, uint64_t hash) {
  struct slot *slot = &known->slots[(hash >> 32) % SLOT_COUNT];
  while (slot->id && slot->hash != hash)
    slot = slot + 1 < known->slots + SLOT_COUNT ? slot + 1 : known->slots;
  return slot;
}

static uint64_t describe_frame(struct merged_stacks *known, const struct python_frame *frame) {
  uint64_t address = frame->identity | SCRIPT_FRAME_BIT;
  struct slot *slot = slot_for(known, address);
  if (slot->id) return address;
  *slot = (struct slot){address, 1};
  known->used++;
  uint64_t line = python_describe(frame, known->file, known->function);
  struct script_frame_description script_frame = {
      .number = address, .line = line, .file = known->file, .function = known->function};
  spool_add_description(DESCRIPTION(&script_frame));
  return address;
}

static __attribute__((noinline)) uint32_t
describe_stack(struct merged_stacks *known, const struct stack_memory *native, size_t count, uint64_t hash) {
  int saved = errno;
  uint32_t id = stack_new_id();
  uint64_t *out = known->merged;
  const struct stack_frame *next = native->frames, *end = next + native->depth;
  for (const struct python_frame *frame = known->frames; frame < known->frames + count; frame++) {
    while (next < end && stack_frame_end(next) <= frame->anchor) *out++ = next++->return_address;
    *out++ = describe_frame(known, frame);
  }
  while (next < end) *out++ = next++->return_address;
  struct stack_description stack = {.number = id, .frames = {known->merged, (size_t)(out - known->merged)}};
  spool_add_description(DESCRIPTION(&stack));
  *slot_for(known, hash) = (struct slot){hash, id};
  known->used++;
  errno = saved;
  return id;
}

static uint64_t folded(uint64_t hash, uint64_t word) {
  return ((hash << 23 | hash >> 41) ^ word) * 0x9E3779B97F4A7C15u;
}

uint32_t python_merge_stack(struct merged_stacks **memory, const struct stack_memory *native) {
  if (!*memory &&
      (!python_read_frames(&(struct python_frame){0}, 1) || !(*memory = thread_map_pages(sizeof **memory))))
    return native->id;
  struct merged_stacks *known = *memory;
  size_t count = python_read_frames(known->frames, MOST_FRAMES);
  if (!count) return native->id;
  uint64_t validity = spool_generation(); // native stacks get new ids when a library is unloaded
  if (known->validity != validity || known->used > SLOT_COUNT / 2) {
    if (known->used) memset(known->slots, 0, sizeof known->slots);
    known->used = 0;
    known->validity = validity;
  }
  uint64_t hash = folded(0, native->id);
  for (size_t i = 0; native->id == native->scratch_id && i < native->depth; i++)
    hash = folded(hash, native->frames[i].return_address);
  for (size_t i = 0; i < count; i++) hash = folded(hash, known->frames[i].identity);
  uint32_t id = slot_for(known, hash)->id;
  return id ? id : describe_stack(known, native, count, hash);
}
