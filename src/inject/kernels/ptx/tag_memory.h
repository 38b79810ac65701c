// Takes tags (tags.h) from memory at loads, and leaves them there at stores.
//
// In global memory, a copy of an unwritten value leaves its target unwritten in the shadow. Shared memory has
// no shadow, so tags for it go to a table in the work area. A thread block that has left one there sets a
// flag, and from then on takes the detour of each stretch that uses shared memory.
//
// All calls are made before or after the stretch. One in its midst would keep the assembler from fusing a
// product and a sum, and so change the program's results.
#pragma once

#include "inject/kernels/ptx/writer.h"

struct stretch;

void tag_memory_declare(struct writer *writer);

// Whether the stretch has accesses that concern the table.
bool tag_memory_uses_shared(const struct writer *writer, const struct stretch *stretch);

void tag_memory_begin_thorough_way(struct writer *writer, const struct stretch *stretch);
void tag_memory_put_before_access(struct writer *writer, const struct access *access);
void tag_memory_end_stretch(struct writer *writer);
