// What was made of each distinct image. Programs and their units last as long as the process, since a fault
// may be read after its code is unloaded. Everything here needs the lock.
#pragma once

#include "base/text.h"
#include "inject/kernels/host/cache.h"
#include "inject/kernels/shadow/manifest.h"

struct rewritten {
  struct digest id;
  char *text;
  struct manifest manifest;
  uint32_t first_site;
  const char *carrier; // the file that held the image
};

struct program {
  LIST(struct rewritten *) units;
  bool linked;
  bool has_unchecked_part;
  char *why_unchecked; // NULL if it has units
  char *cubin;         // of a linked one
  struct table kernels;
};

struct kernel {
  const char *name;
  const struct program *program;
  bool is_checked, writes_unseen, may_recurse, launches;
  LIST(struct manifest_root) roots; // those among its arguments
  bool loads_roots;
  char *shortfall; // why it is not checked, or not wholly; or NULL
};

// The name of the unit's constant.
struct phrase programs_state_name(const struct digest *id);

// NULL if no program has been added under this name.
struct program *programs_named(const struct digest *name);
// Keeps the program, and gives its units their sites.
void programs_add(const struct digest *name, struct program *program);
struct program *programs_unchecked(const char *why);
// For one that was never added. It needs no lock.
void program_free(struct program *program);

struct kernel *program_kernel(struct program *program, const char *name);
bool program_has_unit(const struct program *program, const struct rewritten *unit);

// Gives the first of `count` new numbers for sites.
uint32_t programs_reserve_sites(size_t count);
// NULL if the number is not that of a site in a unit.
const struct manifest_site *programs_site(uint32_t number, const struct rewritten **unit);
