// Makes a checked image from an image's sources. It needs a current context, and no lock.
#pragma once

#include "base/error.h"
#include "inject/kernels/host/images.h"
#include "inject/kernels/host/sources.h"

struct build {
  const struct sources *sources;
  const void *original; // the program's image, so that the driver can say what its kernels need
  const char *file;     // that held it; the text lasts as long as the process
  struct digest name;
  bool has_new_units; // some did not come from the cache
};

// What the image is known by: its sources, and everything else that the result depends on.
struct digest builds_name(const struct sources *sources, unsigned architecture);

// NULL if it cannot be made. `is_retry` is as for an instrumenter, and also leaves the cache aside.
struct image *builds_make(struct build *build, bool is_retry, struct error *error);
// Puts its units in the cache. This is for when the driver has accepted it.
void builds_keep(const struct build *build, const struct image *image);

// What to give the driver.
static inline const void *image_code(const struct image *image) {
  return image->linked ? image->cubin : image->units.items[0]->code.bytes;
}
