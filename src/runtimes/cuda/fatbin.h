// Reads the containers in which programs carry their kernels.
#pragma once

#include "base/error.h"
#include "base/slice.h"

#include <stdint.h>

enum image_form { IMAGE_TEXT, IMAGE_ELF, IMAGE_FATBIN, IMAGE_WRAPPER };

// What nvcc puts round a fatbin. In a program linked from relocatable device code, the fatbin has machine
// code only, and `parts` lists those that it was linked from, up to a NULL.
struct fatbin_wrapper {
  uint32_t magic, version;
  const void *fatbin;
  const void *const *parts;
};
enum { WRAPPER_WITH_PARTS = 2 };

// The driver's calls give an image no length. `most` bounds it where something does, or is SIZE_MAX.
enum image_form image_form_of(const void *image, size_t most);
// Its whole extent; empty if it does not fit in `most`, or is a wrapper.
struct slice image_extent(const void *image, size_t most);

// The kernels of one source file, compiled for one architecture: 90 for sm_90.
enum reach { REACH_USUAL, REACH_ONE_FAMILY, REACH_ONE_ARCHITECTURE }; // as in sm_100, sm_100f and sm_100a
struct fatbin_code {
  unsigned architecture;
  unsigned ptx_version; // 84 for 8.4, or 0 for machine code
  enum reach reach;
};
bool fatbin_code_runs_on(struct fatbin_code code, unsigned architecture);

// Calls `visit` for each piece of code. False if the fatbin is damaged.
bool fatbin_list(struct slice fatbin, void (*visit)(struct fatbin_code code, void *context), void *context);

enum ptx_search {
  PTX_FOUND,
  PTX_ABSENT,
  PTX_FOR_ANOTHER_GPU, // compiled with another __CUDA_ARCH__ than the machine code that this GPU would run
  PTX_UNREADABLE,
};

// The PTX of what a GPU of this architecture (90 for sm_90) would run, to be released with free().
enum ptx_search fatbin_find_ptx(struct slice fatbin, unsigned architecture, char **ptx, struct error *error);
// The machine code that such a GPU would run, to be released with free(). NULL if there is none to be read.
char *fatbin_find_cubin(struct slice fatbin, unsigned architecture, size_t *bytes);
