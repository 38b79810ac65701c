#include "inject/record/python/stacks.h"

#include "inject/record/core/hash.h"
#include "inject/record/core/spool_writer.h"
#include "inject/record/core/thread.h"
#include "inject/record/python/frames.h"

#include <errno.h>
#include <string.h>

enum { ENTRY_COUNT = 1 << 16, MOST_FRAMES = MERGED_STACK_MAX_DEPTH - STACK_MAX_DEPTH };

// Stacks and frames are known by a 64-bit hash. When the table fills, it starts again.
struct merged_stacks {
  uint64_t validity;
  size_t used;
  struct python_frame frames[MOST_FRAMES];
  uint64_t merged[MERGED_STACK_MAX_DEPTH];
  char file[PYTHON_NAME_BYTES], function[PYTHON_NAME_BYTES];
  struct entry {
    uint64_t hash;
    uint32_t id; // 0 while it is free
  } entries[ENTRY_COUNT];
};

// The entry that has this hash, or the free one where it would go.
static struct entry *entry_for(struct merged_stacks *known, uint64_t hash) {
  for (size_t index = hash >> 32;; index++) {
    struct entry *entry = &known->entries[index % ENTRY_COUNT];
    if (!entry->id || entry->hash == hash) return entry;
  }
}

// Puts the frame into the spool unless it is there, and returns the number that stands for it in a stack.
static uint64_t describe_frame(struct merged_stacks *known, const struct python_frame *frame) {
  uint64_t address = frame->identity | SCRIPT_FRAME_BIT;
  struct entry *entry = entry_for(known, address);
  if (entry->id) return address;
  *entry = (struct entry){.hash = address, .id = 1}; // a frame has no id, and this only takes the entry
  known->used++;
  uint64_t line = python_describe(frame, known->file, known->function);
  struct script_frame_description script_frame = {
      .number = address, .line = line, .file = known->file, .function = known->function};
  spool_add_description(DESCRIPTION(&script_frame));
  return address;
}

// Puts a new merged stack into the spool. Each Python frame comes after the native frames that lie below its
// anchor.
static __attribute__((noinline)) uint32_t
describe_stack(struct merged_stacks *known, const struct stack_memory *native, size_t count, uint64_t hash) {
  int saved = errno;
  uint32_t id = stack_new_id();
  uint64_t *out = known->merged;
  const struct stack_frame *next = native->frames;
  const struct stack_frame *end = native->frames + native->depth;
  for (const struct python_frame *frame = known->frames; frame < known->frames + count; frame++) {
    for (; next < end && stack_frame_end(next) <= frame->anchor; next++) *out++ = next->return_address;
    *out++ = describe_frame(known, frame);
  }
  for (; next < end; next++) *out++ = next->return_address;
  struct stack_description stack = {.number = id, .frames = {known->merged, (size_t)(out - known->merged)}};
  spool_add_description(DESCRIPTION(&stack));
  *entry_for(known, hash) = (struct entry){hash, id};
  known->used++;
  errno = saved;
  return id;
}

static uint64_t hash_of_stack(const struct stack_memory *native, const struct python_frame *frames,
                              size_t count) {
  uint64_t hash = hash_add_word(0, native->id);
  // All native stacks that cannot be remembered share one id, so their frames must tell them apart.
  if (native->id == native->scratch_id)
    for (size_t i = 0; i < native->depth; i++) hash = hash_add_word(hash, native->frames[i].return_address);
  for (size_t i = 0; i < count; i++) hash = hash_add_word(hash, frames[i].identity);
  return hash;
}

uint32_t python_merge_stack(struct merged_stacks **memory, const struct stack_memory *native) {
  if (!*memory) { // only a thread that has Python frames gets the table
    struct python_frame innermost;
    if (!python_read_frames(&innermost, 1)) return native->id;
    *memory = thread_map_pages(sizeof **memory);
    if (!*memory) return native->id;
  }
  struct merged_stacks *known = *memory;
  size_t count = python_read_frames(known->frames, MOST_FRAMES);
  if (!count) return native->id;
  uint64_t validity = spool_generation(); // native stacks get new ids when a library is unloaded
  if (known->validity != validity || known->used > ENTRY_COUNT / 2) {
    if (known->used) memset(known->entries, 0, sizeof known->entries);
    known->used = 0;
    known->validity = validity;
  }
  uint64_t hash = hash_of_stack(native, known->frames, count);
  uint32_t id = entry_for(known, hash)->id;
  return id ? id : describe_stack(known, native, count, hash);
}
