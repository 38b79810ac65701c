// Notes the inputs of the links that the program has the driver make. The program's own link goes ahead
// untouched, so that there is always the original to fall back on.
#include "base/rangemap.h"
#include "inject/kernels/host/cache.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/origins.h"
#include "inject/kernels/host/recovery.h"
#include "runtimes/cuda/fatbin.h"

#include <stdlib.h>

static pthread_mutex_t links_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct rangemap open_links; // by the linker's handle: its inputs so far

// It needs the mutex.
static struct sources *inputs_of(uint64_t link) {
  struct sources *inputs = rangemap_get(&open_links, link);
  if (inputs) return inputs;
  inputs = NEW(struct sources);
  rangemap_put(&open_links, link, inputs);
  return inputs;
}

static struct sources take_inputs(uint64_t link) {
  mutex_take(&links_mutex);
  struct sources *held = rangemap_remove(&open_links, link);
  mutex_give(&links_mutex);
  if (!held) return (struct sources){0};
  struct sources inputs = *held;
  free(held);
  return inputs;
}

uint32_t hook_link_data(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  int type = (int)call->arguments[1];
  struct slice data = {(const char *)call->arguments[2], call->arguments[3]};
  // A fatbin states its own length, so the caller's is not relied on.
  if (type == ABI_INPUT_FATBIN && image_form_of(data.text, SIZE_MAX) == IMAGE_FATBIN)
    data = image_extent(data.text, SIZE_MAX);
  mutex_take(&links_mutex);
  sources_add(inputs_of(call->arguments[0]), type, data);
  mutex_give(&links_mutex);
  return 0;
}

// Objects and libraries are not looked into, so their paths are enough.
uint32_t hook_link_file(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (result) return result;
  uint64_t link = call->arguments[0];
  int type = (int)call->arguments[1];
  const char *path = (const char *)call->arguments[2];
  size_t bytes = 0;
  char *content = input_is_image(type) ? read_whole_file(path, &bytes) : NULL;
  mutex_take(&links_mutex);
  if (content)
    sources_add(inputs_of(link), type, (struct slice){content, bytes});
  else if (type != ABI_INPUT_PTX)
    sources_add_path(inputs_of(link), type, path);
  mutex_give(&links_mutex);
  free(content);
  return 0;
}

uint32_t hook_link_complete(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  void **cubin = (void **)call->arguments[1];
  if (!result && cubin) origins_add(image_extent(*cubin, SIZE_MAX), take_inputs(call->arguments[0]));
  return result;
}

uint32_t hook_link_destroy(struct checked_call *call) {
  struct sources inputs = take_inputs(call->arguments[0]);
  sources_free(&inputs);
  return hook_forward(call);
}
