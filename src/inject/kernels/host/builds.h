// Makes a program from an image's sources. It needs a current context, and no lock.
#pragma once

#include "base/error.h"
#include "inject/kernels/host/programs.h"
#include "inject/kernels/host/sources.h"

struct build {
  const struct sources *sources;
  const void *image;   // the original, for the driver to say what its kernels need
  const char *carrier; // lasts as long as the process
  struct digest name;
  bool is_fresh; // some of its text did not come from the cache
};

// What the program is known by: its sources, and everything else that the result depends on.
struct digest builds_name(const struct sources *sources, unsigned architecture);

// NULL if it cannot be made. `standard_calls` is as for the rewriter, and also leaves the cache aside.
struct program *builds_make(struct build *build, bool standard_calls, struct error *error);
// Once the driver has accepted it.
void builds_keep(const struct build *build, const struct program *program);

// What to give the driver.
static inline const void *program_image(const struct program *program) {
  return program->linked ? program->cubin : program->units.items[0]->text;
}
