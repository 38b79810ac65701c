// What the checker made of each distinct image of GPU code that the program loads. Images and their units
// last as long as the process, since a fault may be read after its code is unloaded. Everything here needs
// the lock.
#pragma once

#include "base/text.h"
#include "inject/kernels/host/cache.h"
#include "inject/kernels/host/stack_growth.h"
#include "inject/kernels/shadow/instrumenter.h"

// One instrumented unit of code. An image that has to be linked has several.
struct checked_unit {
  struct digest id;
  struct manifest manifest;
  uint32_t first_site; // the manifest's sites count from this, so that each has its own number in the process
  const char *file;    // that held the image
  bool is_machine_code; // as its image is
};

// How the reason begins for a kernel that has PTX, but could not be given its checks.
#define CHECKS_NOT_ADDED "its checks could not be added: "

struct left_out_kernel {
  char *name, *why;
};
typedef LIST(struct left_out_kernel) left_out_list;

struct image {
  LIST(struct checked_unit *) units;
  char *why_unchecked;  // NULL if it has units
  bool is_machine_code; // its checks were added to machine code, or were to be
  char *why_not_ptx;    // with that: why not to PTX, or NULL if the user chose machine code
  bool linked;
  bool has_unchecked_part;
  struct stack_growth stack_growth;
  left_out_list left_out; // the kernels that the assembler failed on, or that could not be patched
  struct unit_code cubin; // what to give the driver
  struct table kernels;   // by name
};

struct kernel {
  const char *name;
  const struct image *image;
  bool is_checked;
  bool is_machine_code; // it is checked, and not through its PTX
  bool writes_unseen;   // some of its writes leave no mark in the shadow
  bool launches_kernels;
  uint32_t flag_uses;                           // enum flag_use bits
  bool may_launch_unchecked;                    // one of the kernels that it could launch has no checks
  LIST(struct manifest_root) pointer_arguments; // those that it derives addresses from
  bool has_other_pointers;                      // such as those that it loads from memory
  char *what_is_unchecked;                      // why it is not checked, or not wholly; or NULL
};

// These seven need no lock.
struct digest images_unit_id(const struct digest *image_name, size_t index);
// The name of the unit's state constant.
struct phrase images_state_name(const struct digest *unit_id);
// NULL if the kernel is not in the list.
const char *images_why_left_out(const left_out_list *left_out, const char *kernel);
void images_free_left_out(left_out_list *left_out);
// For an image that is still being made. The unit's manifest is empty.
struct checked_unit *image_add_unit(struct image *image, const struct digest *image_name, const char *file);

// Likewise. It frees the units and the code, and leaves what says why there are none.
void image_drop_code(struct image *image);
size_t image_count_checked_kernels(const struct image *image);

bool image_may_recurse(const struct image *image);

// NULL if no image has been added under this name.
struct image *images_named(const struct digest *name);
// Keeps the image, and gives its units their sites.
void images_add(const struct digest *name, struct image *image);
// The one image that stands for all that go unchecked for this reason.
struct image *images_unchecked(const char *why);
// For one that was never added. It needs no lock.
void image_free(struct image *image);

const struct kernel *image_kernel(struct image *image, const char *name);
bool image_has_unit(const struct image *image, const struct checked_unit *unit);

// Gives the first of `count` new numbers for sites.
uint32_t images_reserve_sites(size_t count);

// Both are NULL if the number is not that of a site in a unit.
struct checked_site {
  const struct checked_unit *unit;
  const struct manifest_site *site;
};
struct checked_site images_find_site(uint32_t number);
