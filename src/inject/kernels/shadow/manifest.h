// What the host needs to know of a rewritten unit: its kernels, and what each check's number stands for.
// It is kept in comments at the end of the PTX, so that one text is all there is to cache.
#pragma once

#include "base/memory.h"
#include "base/table.h"
#include "base/slice.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

// Texts and places count from 1, so that 0 means none.
struct manifest_place {
  uint32_t caller; // an earlier place
  uint32_t function, file, line;
};

struct manifest_site {
  uint32_t place;
  uint32_t kernel; // 0 in a function that kernels call
  uint32_t variable;
  uint32_t bytes, how;
  uint32_t group;        // of a block barrier
  uint32_t span, extent; // of a deferred test, and of its variable unless that is dynamic
};

struct manifest_kernel {
  uint32_t name;
  uint32_t is_checked;
  uint32_t unchecked_instruction; // one whose accesses are not checked
  uint32_t writes_unseen;
  uint32_t may_recurse;
  uint32_t launches; // other kernels, whose arguments the host never sees
};

// A pointer that addresses are derived from. All those that are not arguments have one entry.
struct manifest_root {
  uint32_t kernel; // 0 in a function that kernels call
  uint32_t is_argument, parameter, offset;
};

// It starts zeroed.
struct manifest {
  struct table text_numbers;
  LIST(char *) texts;
  LIST(struct manifest_place) places;
  LIST(struct manifest_site) sites;
  LIST(struct manifest_kernel) kernels;
  LIST(struct manifest_root) roots;
};

// The text must have no line break. Escapes in it, as PTX has them in strings, are undone when it is read.
uint32_t manifest_add_text(struct manifest *manifest, struct slice text);
static inline const char *manifest_text(const struct manifest *manifest, uint32_t number) {
  return number ? manifest->texts.items[number - 1] : "";
}

void manifest_write(const struct manifest *manifest, FILE *out);
// False if the PTX has no whole and consistent one. It needs manifest_free either way.
bool manifest_read(struct manifest *manifest, const char *ptx);
void manifest_free(struct manifest *manifest);
