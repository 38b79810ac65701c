#include "inject/kernels/host/sources.h"

#include "base/text.h"
#include "inject/kernels/host/driver.h"
#include "inject/kernels/host/origins.h"
#include "inject/kernels/host/triton.h"
#include "inject/kernels/shadow/instrumenter.h"
#include "runtimes/cuda/fatbin.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// What to say of a cubin without PTX, by a mark that its compiler leaves in the names of its symbols.
#define NUMBA_UNSEEN                                                                                         \
  "Numba's PTX for it was not seen, as happens where the program chooses Numba's cache itself"
static const struct {
  const char *mark, *lack;
} compilers[] = {
    {"__omp_offloading_", "its image has no PTX; build every file that has target code with -g"},
    {"NumbaEnv", NUMBA_UNSEEN},
    {"7mutable7aligned", NUMBA_UNSEEN},
};

void sources_add(struct sources *sources, int type, struct slice content, bool is_path) {
  char *copy = memcpy(memory_zeroed(content.length + 1), content.text, content.length);
  *LIST_ADD(sources->parts) =
      (struct part){type, is_path, copy, type == ABI_INPUT_PTX ? strlen(copy) : content.length};
}

void sources_free(struct sources *sources) {
  LIST_EACH (part, sources->parts) free(part->content);
  free(sources->parts.items);
  free(sources->why_none);
}

// Takes over `why`. The first reason stands.
static void note_lack(struct sources *sources, char *why) {
  if (sources->why_none)
    free(why);
  else
    sources->why_none = why;
}

static void note_no_ptx(struct sources *sources, const char *lack, unsigned architecture) {
  note_lack(sources, text_format("%s; build with -gencode arch=compute_%u,code=[sm_%u,compute_%u]", lack,
                                 architecture, architecture, architecture));
}

static void add_ptx(struct sources *sources, char *ptx) {
  *LIST_ADD(sources->parts) = (struct part){ABI_INPUT_PTX, false, ptx, strlen(ptx)};
}

static void add_fatbin(struct sources *sources, struct slice fatbin, unsigned architecture) {
  char *ptx;
  struct error error;
  enum ptx_search found = fatbin_find_ptx(fatbin, architecture, &ptx, &error);
  if (found == PTX_FOUND) add_ptx(sources, ptx);
  if (found != PTX_FOUND && sources->linked) sources_add(sources, ABI_INPUT_FATBIN, fatbin, false);
  if (found == PTX_ABSENT) note_no_ptx(sources, "its image has no PTX", architecture);
  if (found == PTX_FOR_ANOTHER_GPU)
    note_no_ptx(sources, "its image has no PTX for this GPU's code", architecture);
  if (found == PTX_UNREADABLE) note_lack(sources, text_format("%s", error.message));
}

static void add_unknown_cubin(struct sources *sources, struct slice cubin, unsigned architecture) {
  unit_code_list texts = ptx_instrumenter.recover_from_cubin(cubin);
  LIST_EACH (text, texts) add_ptx(sources, text->bytes);
  free(texts.items);
  sources->linked |= texts.count > 1;
  if (texts.count) return;
  if (sources->linked) sources_add(sources, ABI_INPUT_CUBIN, cubin, false);
  for (size_t i = 0; i < COUNT_OF(compilers); i++)
    if (memmem(cubin.text, cubin.length, compilers[i].mark, strlen(compilers[i].mark)))
      note_lack(sources, text_copy(compilers[i].lack));
  note_no_ptx(sources, "its image has no PTX", architecture);
}

// A driver takes the machine code of a later toolkit of its major release, but not the PTX. Compilers write
// their own version whatever they use, and PTX that does need it is still refused.
static void lower_version(char *ptx) {
  int driver = 0;
  DRIVER(cuDriverGetVersion, WORD(&driver));
  int major = driver / 1000 - 4, minor = driver % 1000 / 10; // CUDA 13.1 has PTX 9.1
  if (major == 8 && minor >= 6) minor--;                     // CUDA 12.6 brought none
  struct phrase start;
  int length = snprintf(start.text, sizeof start.text, ".version %d.", major);
  char *directive = strstr(ptx, start.text), *digit = directive ? directive + length : NULL;
  if (digit && isdigit((unsigned char)*digit) && *digit - '0' > minor) *digit = (char)('0' + minor);
}

static void add_image(struct sources *sources, const void *image, size_t most, unsigned architecture);

// `path` is NULL unless the cubin is the whole of a file.
static void add_cubin(struct sources *sources, struct slice cubin, const char *path, unsigned architecture) {
  const struct sources *origin = origins_find(cubin);
  if (!origin) {
    const char *lack = NULL;
    struct sources found = {0};
    char *ptx = triton_find_ptx(cubin, path, &lack);
    if (lack) note_lack(sources, text_copy(lack));
    if (ptx) add_ptx(&found, ptx);
    origin = origins_add(cubin, found);
  }
  if (!origin) {
    add_unknown_cubin(sources, cubin, architecture);
    return;
  }
  if (origin->why_none) note_lack(sources, text_copy(origin->why_none));
  if (origin->why_none && sources->linked) sources_add(sources, ABI_INPUT_CUBIN, cubin, false);
  sources->linked |= origin->parts.count > 1;
  size_t first = sources->parts.count;
  LIST_EACH (part, origin->parts) {
    if (!part->is_path && part->type <= ABI_INPUT_FATBIN)
      add_image(sources, part->content, part->bytes, architecture);
    else
      sources_add(sources, part->type, (struct slice){part->content, part->bytes}, part->is_path);
  }
  for (size_t i = first; i < sources->parts.count; i++)
    if (sources->parts.items[i].type == ABI_INPUT_PTX) lower_version(sources->parts.items[i].content);
}

static void add_image(struct sources *sources, const void *image, size_t most, unsigned architecture) {
  enum image_form form = image_form_of(image, most);
  const struct fatbin_wrapper *wrapper = image;
  if (form == IMAGE_TEXT) sources_add(sources, ABI_INPUT_PTX, image_extent(image, most), false);
  if (form == IMAGE_ELF) add_cubin(sources, image_extent(image, most), NULL, architecture);
  if (form == IMAGE_FATBIN) add_fatbin(sources, image_extent(image, most), architecture);
  if (form != IMAGE_WRAPPER || most != SIZE_MAX) return; // its pointers mean something in memory only
  if (wrapper->version != WRAPPER_WITH_PARTS || !wrapper->parts) {
    add_image(sources, wrapper->fatbin, SIZE_MAX, architecture);
    return;
  }
  sources->linked = true;
  for (const void *const *part = wrapper->parts; *part; part++)
    add_image(sources, *part, SIZE_MAX, architecture);
}

struct sources sources_find(const void *image, size_t most, const char *path, unsigned architecture) {
  struct sources sources = {0};
  if (image_form_of(image, most) == IMAGE_ELF)
    add_cubin(&sources, image_extent(image, most), path, architecture);
  else
    add_image(&sources, image, most, architecture);
  note_no_ptx(&sources, "its image has no PTX", architecture);
  LIST_EACH (part, sources.parts) {
    if (part->type != ABI_INPUT_PTX) continue;
    free(sources.why_none);
    sources.why_none = NULL;
  }
  return sources;
}
