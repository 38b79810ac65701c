// Follows the links that the program has nvJitLink make, as Numba does. LTO-IR is linked a second time, to
// PTX. The program's own link goes ahead untouched.
#include "base/rangemap.h"
#include "base/text.h"
#include "inject/kernels/host/cache.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/origins.h"
#include "runtimes/cuda/fatbin.h"

#include <ar.h>
#include <elf.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>

struct input {
  int type; // an ABI_JIT_LINK_ constant
  char *content;
  size_t bytes;
};

// Like nvJitLink's own handle, it is for one thread at a time.
struct link {
  LIST(char *) options;
  LIST(struct input) inputs;
  bool optimises;         // it has -lto
  const char *why_unseen; // NULL while every input is known
};

// Whether the driver's linker takes an input, and as what.
static const struct {
  int of_jit_link, of_driver;
} types[] = {
    {ABI_JIT_LINK_CUBIN, ABI_INPUT_CUBIN},     {ABI_JIT_LINK_PTX, ABI_INPUT_PTX},
    {ABI_JIT_LINK_FATBIN, ABI_INPUT_FATBIN},   {ABI_JIT_LINK_OBJECT, ABI_INPUT_OBJECT},
    {ABI_JIT_LINK_LIBRARY, ABI_INPUT_LIBRARY},
};

static pthread_mutex_t linking = PTHREAD_MUTEX_INITIALIZER;
static struct rangemap open_links; // by handle

static struct link *link_of(const struct checked_call *call) {
  pthread_mutex_lock(&linking);
  struct link *link = rangemap_get(&open_links, call->arguments[0]);
  pthread_mutex_unlock(&linking);
  return link;
}

// `link` may be NULL. What the handle stood for is released.
static void replace_link(uint64_t handle, struct link *link) {
  pthread_mutex_lock(&linking);
  struct link *old = link ? rangemap_put(&open_links, handle, link) : rangemap_remove(&open_links, handle);
  pthread_mutex_unlock(&linking);
  if (!old) return;
  LIST_EACH (option, old->options) free(*option);
  LIST_EACH (input, old->inputs) free(input->content);
  free(old->options.items);
  free(old->inputs.items);
  free(old);
}

uint32_t hook_jit_create(struct checked_call *call) {
  uint32_t result = recorder->forward(call);
  if (result) return result;
  const char *const *options = (const char *const *)call->arguments[2];
  struct link *link = NEW(struct link);
  for (uint32_t i = 0; i < (uint32_t)call->arguments[1]; i++) {
    *LIST_ADD(link->options) = text_copy(options[i]);
    link->optimises |= text_starts_with(options[i], "-lto");
  }
  *LIST_ADD(link->options) = text_copy("-ptx"); // for the second link
  replace_link(*(uint64_t *)call->arguments[0], link);
  return result;
}

uint32_t hook_jit_destroy(struct checked_call *call) {
  if (call->arguments[0]) replace_link(*(uint64_t *)call->arguments[0], NULL);
  return recorder->forward(call);
}

static int type_by_content(const char *content, size_t bytes) {
  enum image_form form = image_form_of(content, bytes);
  Elf64_Ehdr header = {0};
  if (form == IMAGE_ELF && bytes >= sizeof header) memcpy(&header, content, sizeof header);
  if (form == IMAGE_ELF) return header.e_machine == EM_CUDA ? ABI_JIT_LINK_CUBIN : ABI_JIT_LINK_OBJECT;
  if (form == IMAGE_FATBIN) return ABI_JIT_LINK_FATBIN;
  if (text_starts_with(content, ARMAG)) return ABI_JIT_LINK_LIBRARY;
  return strstr(content, ".version") ? ABI_JIT_LINK_PTX : ABI_JIT_LINK_LTO_IR;
}

// Takes over `content`, which has a zero after it.
static void add_input(struct link *link, int type, char *content, size_t bytes) {
  *LIST_ADD(link->inputs) =
      (struct input){type == ABI_JIT_LINK_ANY ? type_by_content(content, bytes) : type, content, bytes};
}

uint32_t hook_jit_data(struct checked_call *call) {
  uint32_t result = recorder->forward(call);
  struct link *link = result ? NULL : link_of(call);
  if (!link) return result;
  size_t bytes = call->arguments[3];
  char *copy = memcpy(memory_zeroed(bytes + 1), (const void *)call->arguments[2], bytes);
  add_input(link, (int)call->arguments[1], copy, bytes);
  return result;
}

uint32_t hook_jit_file(struct checked_call *call) {
  uint32_t result = recorder->forward(call);
  struct link *link = result ? NULL : link_of(call);
  if (!link) return result;
  size_t bytes;
  char *content = read_whole_file((const char *)call->arguments[2], &bytes);
  if (content)
    add_input(link, (int)call->arguments[1], content, bytes);
  else
    link->why_unseen = "a file that nvJitLink linked it from could not be read again";
  return result;
}

// Adds the PTX that all the inputs give together, or else the plain LTO-IR among them. False if there is
// none.
static bool link_to_ptx(const struct checked_call *call, const struct link *link, bool takes_all,
                        struct sources *sources) {
  int (*create)(uint64_t *, uint32_t, char **) = recorder->sibling(call, "nvJitLinkCreate");
  int (*add)(uint64_t, int, const void *, size_t, const char *) = recorder->sibling(call, "nvJitLinkAddData");
  int (*complete)(uint64_t) = recorder->sibling(call, "nvJitLinkComplete");
  int (*get_size)(uint64_t, size_t *) = recorder->sibling(call, "nvJitLinkGetLinkedPtxSize");
  int (*get_ptx)(uint64_t, char *) = recorder->sibling(call, "nvJitLinkGetLinkedPtx");
  int (*destroy)(uint64_t *) = recorder->sibling(call, "nvJitLinkDestroy");
  if (!create || !add || !complete || !get_size || !get_ptx || !destroy) return false;
  uint64_t handle = 0;
  size_t bytes = 0;
  bool made = !create(&handle, (uint32_t)link->options.count, link->options.items);
  LIST_EACH (input, link->inputs)
    if (takes_all || input->type == ABI_JIT_LINK_LTO_IR)
      made = made && !add(handle, input->type, input->content, input->bytes, "gputally");
  made = made && !complete(handle) && !get_size(handle, &bytes) && bytes;
  char *ptx = made ? memory_zeroed(bytes) : NULL;
  made = made && !get_ptx(handle, ptx);
  if (made) sources_add(sources, ABI_INPUT_PTX, (struct slice){ptx, bytes}, false);
  free(ptx);
  if (handle) destroy(&handle);
  return made;
}

static bool has_input(const struct link *link, int type) {
  LIST_EACH (input, link->inputs)
    if (input->type == type) return true;
  return false;
}

// nvJitLink gives PTX only where every input has LTO-IR, which fatbins, objects and libraries may hide.
static struct sources sources_of(const struct checked_call *call, const struct link *link) {
  struct sources sources = {.why_none = text_copy(link->why_unseen)};
  if (sources.why_none) return sources;
  bool may_be_all_ir =
      link->optimises && !has_input(link, ABI_JIT_LINK_PTX) && !has_input(link, ABI_JIT_LINK_CUBIN);
  if (may_be_all_ir && link_to_ptx(call, link, true, &sources)) return sources;
  if (has_input(link, ABI_JIT_LINK_LTO_IR) && !link_to_ptx(call, link, false, &sources))
    return (struct sources){.why_none = text_copy("nvJitLink gave no PTX for its LTO-IR")};
  LIST_EACH (input, link->inputs)
    for (size_t i = 0; i < COUNT_OF(types); i++)
      if (types[i].of_jit_link == input->type)
        sources_add(&sources, types[i].of_driver, (struct slice){input->content, input->bytes}, false);
  return sources;
}

uint32_t hook_jit_linked(struct checked_call *call) {
  uint32_t result = recorder->forward(call);
  const struct link *link = result ? NULL : link_of(call);
  int (*get_size)(uint64_t, size_t *) = recorder->sibling(call, "nvJitLinkGetLinkedCubinSize");
  size_t bytes = 0;
  if (link && get_size && !get_size(call->arguments[0], &bytes))
    origins_add(image_extent((const void *)call->arguments[1], bytes), sources_of(call, link));
  return result;
}
