// What the host needs to know of an instrumented unit: its kernels, and what each site stands for. A site is
// one check in the code, and faults are logged under its number.
//
// A manifest is stored as text at the end of the unit's code, so that the code is all there is to cache.
#pragma once

#include "base/memory.h"
#include "base/slice.h"
#include "base/table.h"

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

// Fields that name something are numbers of texts. Texts and locations count from 1, so that 0 means none.

// A source location.
struct manifest_location {
  uint32_t caller; // the earlier location into which this one was inlined
  uint32_t function, file, line;
};

struct manifest_site {
  uint32_t location;
  uint32_t kernel; // 0 in a function that kernels call
  uint32_t variable;
  uint32_t bytes;
  uint32_t how;          // the HOW_ flags of protocol.h
  uint32_t group;        // of a thread block's barrier; those of one group can be confused
  uint32_t span, extent; // of a deferred test, and of its variable unless that is dynamic
  uint32_t code_offset;  // in machine code: that of the instruction in its original function
};

// How a kernel could order itself with other kernels or the host, through flags and locks in memory.
enum flag_use {
  FLAG_ORDERS = 1,     // it has a fence, a volatile access or the like, so its other accesses may be ordered
  FLAG_MAY_WAIT = 2,   // it may poll
  FLAG_MAY_SIGNAL = 4, // it may set a flag that the host polls
};

struct manifest_kernel {
  uint32_t name; // 0 for an entry that speaks of the unit's functions
  uint32_t is_checked;
  uint32_t unchecked_instruction; // one whose accesses are not checked
  uint32_t writes_unseen;
  uint32_t may_recurse;
  uint32_t launches;      // other kernels, whose arguments the host never sees
  uint32_t why_unchecked; // words that can follow "because"; 0 if it is checked, or was not wanted
  uint32_t flag_uses;     // enum flag_use bits
};

// A root is a pointer that addresses are derived from. All those that are not arguments share one entry.
struct manifest_root {
  uint32_t kernel; // 0 in a function that kernels call
  uint32_t is_argument, parameter, offset;
  uint32_t is_tensor_map; // the argument is a map, and the pointer is the start of its tensor
};

// It starts zeroed.
struct manifest {
  struct table text_numbers;
  LIST(char *) texts;
  LIST(struct manifest_location) locations;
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
