// Makes a checked image from an image's sources. It needs no context, and no lock.
#pragma once

#include "inject/kernels/host/images.h"
#include "inject/kernels/host/jit_options.h"
#include "inject/kernels/host/sources.h"

struct build_request {
  const struct sources *sources;
  unsigned architecture;
  struct assembler_options options;
  const char *file;            // that held the image; the text lasts as long as the process
  const char *why_not_ptx;     // NULL if its PTX is to be tried first, or if the user chose machine code
  const char *why_not_patched; // NULL unless its machine code must be left alone; words that follow "because"
  struct digest name;
};

// What the image is known by: its sources, and everything else that the result depends on.
struct digest builds_name(const struct build_request *request);

// Takes the image from the cache, or else makes it and puts it there. If it cannot be made, the image given
// is one that says why it is unchecked.
struct image *builds_get(const struct build_request *request);
