#include "inject/kernels/host/stack_growth.h"

#include "base/table.h"

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

// The program's own frames came from another assembler, and may be smaller than those that are compared here.
enum { LEAST_FACTOR = 2, SPARE_BYTES = 256 };

struct frame_remark {
  const char *name;
  size_t name_length;
  uint32_t bytes;
};

// Reads the next remark of the form "Function properties for NAME\n    64 bytes stack frame".
static bool next_frame(const char **rest, struct frame_remark *frame) {
  static const char start[] = "Function properties for ";
  const char *found = strstr(*rest, start);
  if (!found) return false;
  frame->name = found + strlen(start);
  frame->name_length = strcspn(frame->name, "\n");
  *rest = frame->name + frame->name_length;
  *rest += strcspn(*rest, "0123456789");
  frame->bytes = (uint32_t)strtoul(*rest, NULL, 10);
  return true;
}

// A function that had a frame may be on the stack many times, so it sets the factor. One that had none called
// nothing, or is a kernel, or is one of the checks' own. Few of those can be on the stack at once.
struct stack_growth stack_growth_between(const char *original_remarks, const char *checked_remarks) {
  enum { MOST_NEW_FRAMES = 3 };
  struct table originals = {0};
  struct frame_remark frame;
  while (next_frame(&original_remarks, &frame))
    *table_slot(&originals, frame.name, frame.name_length) = (void *)(uintptr_t)frame.bytes;

  uint32_t factor = LEAST_FACTOR;
  uint32_t largest_new_frame = 0;
  while (next_frame(&checked_remarks, &frame)) {
    uint32_t before = (uint32_t)(uintptr_t)table_get(&originals, frame.name, frame.name_length);
    if (!before && frame.bytes > largest_new_frame) largest_new_frame = frame.bytes;
    if (before && frame.bytes > factor * before) factor = (frame.bytes + before - 1) / before;
  }
  table_free(&originals, NULL);
  return (struct stack_growth){factor, SPARE_BYTES + MOST_NEW_FRAMES * largest_new_frame};
}
