// Finds the PTX behind an image that the program loads: in the image, in what was seen when the program
// compiled or linked it, or in Triton's cache. For any thread.
#pragma once

#include "base/memory.h"
#include "base/slice.h"

#include <stdbool.h>

// One of the linker's inputs. Those that are not PTX are passed on as they are.
struct part {
  int type;     // an ABI_INPUT_ constant
  bool is_path; // the content names a file
  char *content;
  size_t bytes;
};

struct sources {
  LIST(struct part) parts;
  bool linked;
  char *why_none; // NULL if at least one part is PTX
};

// `most` bounds the image's length, or is SIZE_MAX. `path` names the file that it was read from, or is NULL.
struct sources sources_find(const void *image, size_t most, const char *path, unsigned architecture);
// Adds a copy of `content`.
void sources_add(struct sources *sources, int type, struct slice content, bool is_path);
void sources_free(struct sources *sources);
