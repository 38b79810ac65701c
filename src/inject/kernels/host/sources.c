#include "inject/kernels/host/sources.h"

#include "base/text.h"
#include "inject/kernels/host/driver.h"
#include "inject/kernels/host/origins.h"
#include "inject/kernels/host/triton.h"
#include "inject/kernels/host/vendors.h"
#include "inject/kernels/shadow/instrumenter.h"
#include "runtimes/cuda/fatbin.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define NO_PTX "its image has no PTX"
#define MAY_BE_NVIDIAS                                                                                       \
  "its PTX may be that of a library of NVIDIA's that is linked statically; build with -lineinfo"
#define NUMBA_UNSEEN                                                                                         \
  "Numba's PTX for it was not seen, as happens where the program chooses Numba's cache itself"

// What to say of a cubin without PTX, by a mark that its compiler leaves in the names of its symbols.
static const struct {
  const char *mark, *why;
} compilers[] = {
    {"__omp_offloading_", NO_PTX "; build every file that has target code with -g"},
    {"NumbaEnv", NUMBA_UNSEEN},
    {"7mutable7aligned", NUMBA_UNSEEN},
};

bool input_is_image(int type) {
  return type == ABI_INPUT_CUBIN || type == ABI_INPUT_PTX || type == ABI_INPUT_FATBIN;
}

void sources_add(struct sources *sources, int type, struct slice content) {
  struct part part = {.type = type, .content = memory_zeroed(content.length + 1), .bytes = content.length};
  memcpy(part.content, content.text, content.length);
  if (type == ABI_INPUT_PTX) part.bytes = strlen(part.content); // callers may count the zero at its end
  *LIST_ADD(sources->parts) = part;
}

void sources_add_path(struct sources *sources, int type, const char *path) {
  struct part part = {.type = type, .is_path = true, .content = text_copy(path), .bytes = strlen(path)};
  *LIST_ADD(sources->parts) = part;
}

// Takes over `ptx`.
static void add_ptx(struct sources *sources, char *ptx) {
  *LIST_ADD(sources->parts) = (struct part){.type = ABI_INPUT_PTX, .content = ptx, .bytes = strlen(ptx)};
}

// Code that has no PTX is needed only if there is to be a link.
static void add_if_linked(struct sources *sources, int type, struct slice content) {
  if (sources->linked) sources_add(sources, type, content);
}

void sources_free(struct sources *sources) {
  LIST_EACH (part, sources->parts) free(part->content);
  free(sources->parts.items);
  free(sources->why_none);
  free(sources->machine_code.content);
}

// The first reason stands.
static void note_why_none(struct sources *sources, const char *why) {
  if (!sources->why_none) sources->why_none = text_copy(why);
}

static void advise_gencode(struct sources *sources, const char *why, unsigned architecture) {
  if (sources->why_none) return;
  sources->why_none = text_format("%s; build with -gencode arch=compute_%u,code=[sm_%u,compute_%u]", why,
                                  architecture, architecture, architecture);
}

// NVIDIA's libraries are built without it.
static bool has_line_information(struct slice ptx) {
  return memmem(ptx.text, ptx.length, ".loc", strlen(".loc")) &&
         memmem(ptx.text, ptx.length, ".file", strlen(".file"));
}

static void count_machine_code(struct fatbin_code code, void *count) {
  if (!code.ptx_version) ++*(unsigned *)count;
}

// Where NVIDIA's libraries have PTX, they have machine code for several architectures too.
static bool may_be_nvidias_ptx(const struct sources *sources, struct slice fatbin, const char *ptx) {
  if (strstr(ptx, DEVICE_RUNTIME_MARK)) return true;
  if (!sources->may_be_nvidias || has_line_information((struct slice){ptx, strlen(ptx)})) return false;
  unsigned cubins = 0;
  fatbin_list(fatbin, count_machine_code, &cubins);
  return cubins > 1;
}

static void add_text(struct sources *sources, struct slice ptx) {
  if (sources->may_be_nvidias && !has_line_information(ptx)) {
    note_why_none(sources, MAY_BE_NVIDIAS);
  } else {
    sources_add(sources, ABI_INPUT_PTX, ptx);
  }
}

static void add_fatbin(struct sources *sources, struct slice fatbin, unsigned architecture) {
  char *ptx;
  struct error error;
  switch (fatbin_find_ptx(fatbin, architecture, &ptx, &error)) {
  case PTX_FOUND:
    if (!may_be_nvidias_ptx(sources, fatbin, ptx)) {
      add_ptx(sources, ptx);
      return;
    }
    free(ptx);
    note_why_none(sources, MAY_BE_NVIDIAS);
    break;
  case PTX_ABSENT: advise_gencode(sources, NO_PTX, architecture); break;
  case PTX_FOR_ANOTHER_GPU: advise_gencode(sources, NO_PTX " for this GPU's code", architecture); break;
  case PTX_UNREADABLE: note_why_none(sources, error.message); break;
  }
  add_if_linked(sources, ABI_INPUT_FATBIN, fatbin);
}

// For a cubin whose making was not seen. One that was built with -g may still hold its PTX.
static void add_cubin_of_unknown_origin(struct sources *sources, struct slice cubin, unsigned architecture) {
  unit_code_list recovered = ptx_instrumenter.recover_from_cubin(cubin);
  LIST_EACH (unit, recovered) add_ptx(sources, unit->bytes);
  free(recovered.items);
  if (recovered.count > 1) sources->linked = true;
  if (recovered.count) return;

  add_if_linked(sources, ABI_INPUT_CUBIN, cubin);
  for (size_t i = 0; i < COUNT_OF(compilers); i++)
    if (memmem(cubin.text, cubin.length, compilers[i].mark, strlen(compilers[i].mark)))
      note_why_none(sources, compilers[i].why);
  advise_gencode(sources, NO_PTX, architecture);
}

// A driver takes the machine code of a later toolkit of its major release, but not the PTX. Compilers write
// their own version whatever features they use, so it can be lowered. PTX that does need it is still refused.
static void lower_version(char *ptx) {
  int driver = driver_version();
  int major = driver / 1000 - 4; // CUDA 13.1 has PTX 9.1
  int minor = driver % 1000 / 10;
  if (major == 8 && minor >= 6) minor--; // CUDA 12.6 brought no new version

  struct phrase start;
  int length = snprintf(start.text, sizeof start.text, ".version %d.", major);
  char *directive = strstr(ptx, start.text);
  if (!directive) return;
  char *digit = directive + length;
  if (isdigit((unsigned char)*digit) && *digit - '0' > minor) *digit = (char)('0' + minor);
}

static void add_image(struct sources *sources, const void *image, size_t most_bytes, unsigned architecture);

// Adds the inputs from which a cubin was made, in place of that cubin.
static void add_origin(struct sources *sources, const struct sources *origin, unsigned architecture) {
  if (origin->parts.count > 1) sources->linked = true;
  LIST_EACH (part, origin->parts) {
    if (part->is_path)
      sources_add_path(sources, part->type, part->content);
    else if (input_is_image(part->type))
      add_image(sources, part->content, part->bytes, architecture);
    else
      sources_add(sources, part->type, part_content(part));
  }
}

static const struct sources *origin_from_triton(struct sources *sources, struct slice cubin,
                                                const char *path) {
  const char *why_none = NULL;
  char *ptx = triton_find_ptx(cubin, path, &why_none);
  if (why_none) note_why_none(sources, why_none);
  if (!ptx) return NULL;
  struct sources found = {0};
  add_ptx(&found, ptx);
  return origins_add(cubin, found);
}

// `path` is NULL unless the cubin is the whole of a file.
static void add_cubin(struct sources *sources, struct slice cubin, const char *path, unsigned architecture) {
  const struct sources *origin = origins_find(cubin);
  if (!origin) origin = origin_from_triton(sources, cubin, path);
  if (!origin) {
    add_cubin_of_unknown_origin(sources, cubin, architecture);
    return;
  }
  if (origin->why_none) {
    note_why_none(sources, origin->why_none);
    add_if_linked(sources, ABI_INPUT_CUBIN, cubin);
  }
  add_origin(sources, origin, architecture);
}

// Where the program was built with relocatable device code, the wrapper lists the fatbins that were linked.
static void add_wrapped(struct sources *sources, const struct fatbin_wrapper *wrapper,
                        unsigned architecture) {
  if (wrapper->version != WRAPPER_WITH_PARTS || !wrapper->parts) {
    add_image(sources, wrapper->fatbin, SIZE_MAX, architecture);
    return;
  }
  sources->linked = true;
  for (const void *const *part = wrapper->parts; *part; part++)
    add_image(sources, *part, SIZE_MAX, architecture);
}

static void add_image(struct sources *sources, const void *image, size_t most_bytes, unsigned architecture) {
  switch (image_form_of(image, most_bytes)) {
  case IMAGE_TEXT: add_text(sources, image_extent(image, most_bytes)); break;
  case IMAGE_ELF: add_cubin(sources, image_extent(image, most_bytes), NULL, architecture); break;
  case IMAGE_FATBIN: add_fatbin(sources, image_extent(image, most_bytes), architecture); break;
  case IMAGE_WRAPPER:
    // Its pointers mean nothing if it was read from a file.
    if (most_bytes == SIZE_MAX) add_wrapped(sources, image, architecture);
    break;
  default: break;
  }
}

static bool has_ptx(const struct sources *sources) {
  LIST_EACH (part, sources->parts)
    if (part->type == ABI_INPUT_PTX) return true;
  return false;
}

// The driver then passes over a fatbin's machine code.
static bool is_ptx_forced(void) { return !strcmp(text_or(getenv("CUDA_FORCE_PTX_JIT"), ""), "1"); }

static struct part machine_code_of(const void *image, size_t most_bytes, unsigned architecture) {
  struct part cubin = {.type = ABI_INPUT_CUBIN};
  struct slice extent = image_extent(image, most_bytes);
  switch (image_form_of(image, most_bytes)) {
  case IMAGE_ELF:
    cubin.content = memcpy(memory_zeroed(extent.length + 1), extent.text, extent.length);
    cubin.bytes = extent.length;
    break;
  case IMAGE_FATBIN:
    if (!is_ptx_forced()) cubin.content = fatbin_find_cubin(extent, architecture, &cubin.bytes);
    break;
  case IMAGE_WRAPPER:
    if (most_bytes != SIZE_MAX) break; // it was read from a file, as above
    return machine_code_of(((const struct fatbin_wrapper *)image)->fatbin, SIZE_MAX, architecture);
  default: break;
  }
  return cubin;
}

struct sources sources_find(struct given_image given, unsigned architecture) {
  const void *image = given.code;
  size_t most_bytes = given.most_bytes;
  struct sources sources = {.may_be_nvidias = given.may_be_nvidias};
  if (image_form_of(image, most_bytes) == IMAGE_ELF)
    add_cubin(&sources, image_extent(image, most_bytes), given.path, architecture);
  else
    add_image(&sources, image, most_bytes, architecture);

  sources.machine_code = machine_code_of(image, most_bytes, architecture);
  if (!has_ptx(&sources)) {
    advise_gencode(&sources, NO_PTX, architecture);
    return sources;
  }
  free(sources.why_none);
  sources.why_none = NULL;
  // Without machine code, PTX that is too new fails to load, and must do so under the checker too.
  LIST_EACH (part, sources.parts)
    if (sources.machine_code.content && part->type == ABI_INPUT_PTX) lower_version(part->content);
  return sources;
}
