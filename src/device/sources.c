#include "device/sources.h"

#include "base/rangemap.h"
#include "base/table.h"
#include "base/text.h"
#include "device/cache.h"
#include "device/hooks.h"
#include "ptx/fatbin.h"
#include "ptx/listings.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t memories = PTHREAD_MUTEX_INITIALIZER;
static struct rangemap open_links; // by the linker's handle: its inputs so far
static struct table origins;       // by a cubin's digest: the inputs that it was made from

static void add_part(struct sources *sources, int type, struct slice content, bool is_path) {
  char *copy = memcpy(memory_zeroed(content.length + 1), content.text, content.length);
  *LIST_ADD(sources->parts) =
      (struct part){type, is_path, copy, type == ABI_INPUT_PTX ? strlen(copy) : content.length};
}

void sources_free(struct sources *sources) {
  LIST_EACH (part, sources->parts) free(part->content);
  free(sources->parts.items);
  free(sources->why_none);
}

static void drop(struct sources *sources) {
  if (sources) sources_free(sources);
  free(sources);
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
  if (found != PTX_FOUND && sources->linked) add_part(sources, ABI_INPUT_FATBIN, fatbin, false);
  if (found == PTX_ABSENT) note_no_ptx(sources, "its image has no PTX", architecture);
  if (found == PTX_FOR_ANOTHER_GPU)
    note_no_ptx(sources, "its image has no PTX for this GPU's code", architecture);
  if (found == PTX_UNREADABLE) note_lack(sources, text_format("%s", error.message));
}

static void add_unknown_cubin(struct sources *sources, struct slice cubin, unsigned architecture) {
  listings texts = listings_of_openmp_image(cubin);
  LIST_EACH (text, texts) add_ptx(sources, *text);
  free(texts.items);
  sources->linked |= texts.count > 1;
  if (texts.count) return;
  if (sources->linked) add_part(sources, ABI_INPUT_CUBIN, cubin, false);
  if (memmem(cubin.text, cubin.length, "__omp_offloading_", strlen("__omp_offloading_")))
    note_lack(sources, text_format("its image has no PTX; build every file that has target code with -g"));
  note_no_ptx(sources, "its image has no PTX", architecture);
}

static void add_image(struct sources *sources, const void *image, size_t most, unsigned architecture);

static void add_cubin(struct sources *sources, struct slice cubin, unsigned architecture) {
  struct digest digest = digest_of(cubin, NULL);
  pthread_mutex_lock(&memories);
  const struct sources *origin = table_get(&origins, &digest, sizeof digest); // it never changes
  pthread_mutex_unlock(&memories);
  char *compiled = origin ? NULL : cache_read(&digest);
  if (compiled) add_ptx(sources, compiled);
  if (!origin && !compiled) add_unknown_cubin(sources, cubin, architecture);
  if (!origin) return;
  sources->linked |= origin->linked;
  LIST_EACH (part, origin->parts) {
    bool is_image = !part->is_path && part->type <= ABI_INPUT_FATBIN;
    if (is_image && strcmp(digest_of(image_extent(part->content, part->bytes), NULL).text, digest.text) != 0)
      add_image(sources, part->content, part->bytes, architecture);
    else
      add_part(sources, part->type, (struct slice){part->content, part->bytes}, part->is_path);
  }
}

static void add_image(struct sources *sources, const void *image, size_t most, unsigned architecture) {
  enum image_form form = image_form_of(image, most);
  const struct fatbin_wrapper *wrapper = image;
  if (form == IMAGE_TEXT) add_part(sources, ABI_INPUT_PTX, image_extent(image, most), false);
  if (form == IMAGE_ELF) add_cubin(sources, image_extent(image, most), architecture);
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

struct sources sources_find(const void *image, size_t most, unsigned architecture) {
  struct sources sources = {0};
  add_image(&sources, image, most, architecture);
  note_no_ptx(&sources, "its image has no PTX", architecture);
  LIST_EACH (part, sources.parts) {
    if (part->type != ABI_INPUT_PTX) continue;
    free(sources.why_none);
    sources.why_none = NULL;
  }
  return sources;
}

// The program's own link goes ahead untouched, so that there is always the original to fall back on.
static void add_to_link(uint64_t link, int type, struct slice content, bool is_path) {
  pthread_mutex_lock(&memories);
  struct sources *inputs = rangemap_get(&open_links, link);
  if (!inputs) rangemap_put(&open_links, link, inputs = NEW(struct sources));
  inputs->linked = true;
  add_part(inputs, type, content, is_path);
  pthread_mutex_unlock(&memories);
}

uint32_t hook_link_data(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  int type = (int)call->arguments[1];
  const char *data = (const char *)call->arguments[2];
  if (result) return result;
  bool knows_its_length = type == ABI_INPUT_FATBIN && image_form_of(data, SIZE_MAX) == IMAGE_FATBIN;
  add_to_link(call->arguments[0], type,
              knows_its_length ? image_extent(data, SIZE_MAX) : (struct slice){data, call->arguments[3]},
              false);
  return result;
}

uint32_t hook_link_file(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  int type = (int)call->arguments[1];
  const char *path = (const char *)call->arguments[2];
  if (result) return result;
  size_t bytes = strlen(path);
  char *content = type <= ABI_INPUT_FATBIN ? read_whole_file(path, &bytes) : NULL;
  if (content || type != ABI_INPUT_PTX)
    add_to_link(call->arguments[0], type, (struct slice){content ? content : path, bytes}, !content);
  free(content);
  return result;
}

// Takes over `inputs`.
static void remember_origin(const struct digest *cubin, struct sources *inputs) {
  void **slot = table_slot(&origins, cubin, sizeof *cubin);
  if (*slot)
    drop(inputs);
  else
    *slot = inputs;
}

uint32_t hook_link_complete(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result || !call->arguments[1]) return result;
  struct digest digest = digest_of(image_extent(*(void **)call->arguments[1], SIZE_MAX), NULL);
  pthread_mutex_lock(&memories);
  remember_origin(&digest, rangemap_remove(&open_links, call->arguments[0]));
  pthread_mutex_unlock(&memories);
  return result;
}

uint32_t hook_link_destroy(struct checked_call *call) {
  pthread_mutex_lock(&memories);
  drop(rangemap_remove(&open_links, call->arguments[0]));
  pthread_mutex_unlock(&memories);
  return hook_forward(call);
}

// NVRTC has the PTX even when it is asked for machine code. That goes to disk too, as programs cache cubins.
uint32_t hook_compiled(struct checked_call *call) {
  uint32_t result = recorder->forward(call);
  int (*get_size)(uint64_t, size_t *) = recorder->sibling(call, "nvrtcGetPTXSize");
  int (*get_ptx)(uint64_t, char *) = recorder->sibling(call, "nvrtcGetPTX");
  int (*get_cubin_size)(uint64_t, size_t *) = recorder->sibling(call, "nvrtcGetCUBINSize");
  size_t bytes = 0, cubin_bytes = 0;
  if (result || !get_size || !get_ptx || !get_cubin_size || get_size(call->arguments[0], &bytes) ||
      bytes < 2 || get_cubin_size(call->arguments[0], &cubin_bytes) || !cubin_bytes)
    return result;
  struct sources *inputs = NEW(struct sources);
  char *ptx = memory_zeroed(bytes + 1);
  get_ptx(call->arguments[0], ptx);
  add_ptx(inputs, ptx);
  struct digest digest = digest_of(image_extent((const void *)call->arguments[1], cubin_bytes), NULL);
  cache_write(&digest, ptx);
  pthread_mutex_lock(&memories);
  remember_origin(&digest, inputs);
  pthread_mutex_unlock(&memories);
  return result;
}
