// Follows the links that the program has the driver make.
#include "base/rangemap.h"
#include "inject/kernels/host/cache.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/origins.h"
#include "runtimes/cuda/fatbin.h"

#include <pthread.h>
#include <stdlib.h>
#include <string.h>

static pthread_mutex_t linking = PTHREAD_MUTEX_INITIALIZER;
static struct rangemap open_links; // by the linker's handle: its inputs so far

// The program's own link goes ahead untouched, so that there is always the original to fall back on.
static void add_to_link(uint64_t link, int type, struct slice content, bool is_path) {
  pthread_mutex_lock(&linking);
  struct sources *inputs = rangemap_get(&open_links, link);
  if (!inputs) rangemap_put(&open_links, link, inputs = NEW(struct sources));
  sources_add(inputs, type, content, is_path);
  pthread_mutex_unlock(&linking);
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

static struct sources take_inputs(uint64_t link) {
  pthread_mutex_lock(&linking);
  struct sources *held = rangemap_remove(&open_links, link);
  pthread_mutex_unlock(&linking);
  struct sources inputs = held ? *held : (struct sources){0};
  free(held);
  return inputs;
}

uint32_t hook_link_complete(struct checked_call *call) {
  uint32_t result = hook_forward(call);
  if (!result && call->arguments[1])
    origins_add(image_extent(*(void **)call->arguments[1], SIZE_MAX), take_inputs(call->arguments[0]));
  return result;
}

uint32_t hook_link_destroy(struct checked_call *call) {
  struct sources inputs = take_inputs(call->arguments[0]);
  sources_free(&inputs);
  return hook_forward(call);
}
