// Finds the machine code of an image that the program loads, and the PTX behind it: in the image, in what was
// seen when the program compiled or linked it, or in Triton's cache. For any thread.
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
  bool may_be_nvidias; // so only PTX that is surely not counts
  bool linked;         // the parts have to be linked
  char *why_none;      // NULL if at least one part is PTX
  // The cubin that the driver would run. Its content is NULL if the driver would have to compile the PTX.
  struct part machine_code;
};

struct given_image {
  const void *code;
  size_t most_bytes;   // a bound on its length, or SIZE_MAX
  const char *path;    // of the file that is all of it, or NULL
  bool may_be_nvidias; // it comes from a file into which one of NVIDIA's libraries is linked
};

struct sources sources_find(struct given_image image, unsigned architecture);
// These add a copy of what they are given.
void sources_add(struct sources *sources, int type, struct slice content);
void sources_add_path(struct sources *sources, int type, const char *path);
void sources_free(struct sources *sources);
