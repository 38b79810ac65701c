// Finds the PTX behind an image that the program loads: in the image, in what was seen when the program
// compiled or linked it, or in Triton's cache. For any thread.
#pragma once

#include "base/memory.h"
#include "base/slice.h"

#include <stdbool.h>

// One of the linker's inputs. Those that no instrumenter takes are passed on as they are.
struct part {
  int type;      // an ABI_INPUT_ constant
  bool is_path;  // the content names a file
  char *content; // a zero follows it
  size_t bytes;
};

static inline struct slice part_content(const struct part *part) {
  return (struct slice){part->content, part->bytes};
}

// Whether an input of this type is something that the driver could also load by itself.
bool input_is_image(int type);

struct sources {
  LIST(struct part) parts;
  bool linked;    // the parts have to be linked
  char *why_none; // NULL if at least one part is PTX
  // The cubin that the driver would run. Its content is NULL if the driver would have to compile the PTX.
  struct part machine_code;
};

// `most_bytes` bounds the image's length, or is SIZE_MAX. `path` names the file that it was read from, or is
// NULL.
struct sources sources_find(const void *image, size_t most_bytes, const char *path, unsigned architecture);
// These add a copy of what they are given.
void sources_add(struct sources *sources, int type, struct slice content);
void sources_add_path(struct sources *sources, int type, const char *path);
void sources_free(struct sources *sources);
