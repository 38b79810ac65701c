// Finds the PTX behind an image that the program loads: in the image, or else in what was seen when the
// program compiled or linked it. For any thread.
#pragma once

#include "base/memory.h"
#include "ptx/tokens.h"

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

// `most` bounds the image's length, or is SIZE_MAX.
struct sources sources_find(const void *image, size_t most, unsigned architecture);
void sources_free(struct sources *sources);
