// Notes the inputs of the links that the program has nvJitLink make, as Numba does. LTO-IR is linked a second
// time, to PTX. The program's own link goes ahead untouched.
#include "base/rangemap.h"
#include "base/text.h"
#include "inject/kernels/host/cache.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/origins.h"
#include "inject/kernels/host/recovery.h"
#include "runtimes/cuda/fatbin.h"

#include <ar.h>
#include <elf.h>
#include <stdlib.h>
#include <string.h>

struct jit_input {
  int type; // an ABI_JIT_LINK_ constant
  char *content;
  size_t bytes;
};

// Like nvJitLink's own handle, it is for one thread at a time.
struct jit_link {
  LIST(char *) options; // for the second link
  LIST(struct jit_input) inputs;
  bool optimises;         // it has -lto
  const char *why_unseen; // NULL while every input is known
};

// The inputs that the driver's linker takes too, and its names for their types.
static const struct {
  int of_jit_link, of_driver;
} input_types[] = {
    {ABI_JIT_LINK_CUBIN, ABI_INPUT_CUBIN},     {ABI_JIT_LINK_PTX, ABI_INPUT_PTX},
    {ABI_JIT_LINK_FATBIN, ABI_INPUT_FATBIN},   {ABI_JIT_LINK_OBJECT, ABI_INPUT_OBJECT},
    {ABI_JIT_LINK_LIBRARY, ABI_INPUT_LIBRARY},
};

static pthread_mutex_t links_mutex = PTHREAD_MUTEX_INITIALIZER;
static struct rangemap open_links; // by handle

// NULL if the link's creation was not seen.
static struct jit_link *link_of(const struct checked_call *call) {
  mutex_take(&links_mutex);
  struct jit_link *link = rangemap_get(&open_links, call->arguments[0]);
  mutex_give(&links_mutex);
  return link;
}

static void free_link(struct jit_link *link) {
  if (!link) return;
  LIST_EACH (option, link->options) free(*option);
  LIST_EACH (input, link->inputs) free(input->content);
  free(link->options.items);
  free(link->inputs.items);
  free(link);
}

uint32_t hook_jit_create(struct checked_call *call) {
  uint32_t result = hook_forward_once(call);
  if (result) return result;
  uint64_t handle = *(uint64_t *)call->arguments[0];
  uint32_t option_count = (uint32_t)call->arguments[1];
  const char *const *options = (const char *const *)call->arguments[2];

  struct jit_link *link = NEW(struct jit_link);
  for (uint32_t i = 0; i < option_count; i++) {
    *LIST_ADD(link->options) = text_copy(options[i]);
    if (text_starts_with(options[i], "-lto")) link->optimises = true;
  }
  *LIST_ADD(link->options) = text_copy("-ptx");
  mutex_take(&links_mutex);
  free_link(rangemap_put(&open_links, handle, link));
  mutex_give(&links_mutex);
  return 0;
}

uint32_t hook_jit_destroy(struct checked_call *call) {
  const uint64_t *handle = (const uint64_t *)call->arguments[0];
  mutex_take(&links_mutex);
  if (handle) free_link(rangemap_remove(&open_links, *handle));
  mutex_give(&links_mutex);
  return hook_forward_once(call);
}

static bool is_cubin(const char *elf, size_t bytes) {
  Elf64_Ehdr header;
  if (bytes < sizeof header) return false;
  memcpy(&header, elf, sizeof header);
  return header.e_machine == EM_CUDA;
}

static int type_by_content(const char *content, size_t bytes) {
  enum image_form form = image_form_of(content, bytes);
  if (form == IMAGE_ELF) return is_cubin(content, bytes) ? ABI_JIT_LINK_CUBIN : ABI_JIT_LINK_OBJECT;
  if (form == IMAGE_FATBIN) return ABI_JIT_LINK_FATBIN;
  if (text_starts_with(content, ARMAG)) return ABI_JIT_LINK_LIBRARY;
  if (strstr(content, ".version")) return ABI_JIT_LINK_PTX;
  return ABI_JIT_LINK_LTO_IR;
}

// Takes over `content`, which has a zero after it.
static void add_input(struct jit_link *link, int type, char *content, size_t bytes) {
  if (type == ABI_JIT_LINK_ANY) type = type_by_content(content, bytes);
  *LIST_ADD(link->inputs) = (struct jit_input){type, content, bytes};
}

uint32_t hook_jit_data(struct checked_call *call) {
  uint32_t result = hook_forward_once(call);
  if (result) return result;
  struct jit_link *link = link_of(call);
  if (!link) return 0;
  size_t bytes = call->arguments[3];
  char *copy = memory_zeroed(bytes + 1);
  memcpy(copy, (const void *)call->arguments[2], bytes);
  add_input(link, (int)call->arguments[1], copy, bytes);
  return 0;
}

uint32_t hook_jit_file(struct checked_call *call) {
  uint32_t result = hook_forward_once(call);
  if (result) return result;
  struct jit_link *link = link_of(call);
  if (!link) return 0;
  size_t bytes;
  char *content = read_whole_file((const char *)call->arguments[2], &bytes);
  if (content)
    add_input(link, (int)call->arguments[1], content, bytes);
  else
    link->why_unseen = "a file that nvJitLink linked it from could not be read again";
  return 0;
}

// The functions of the program's own nvJitLink. Each gives 0 if it succeeds.
struct jit_linker {
  int (*create)(uint64_t *handle, uint32_t option_count, char **options);
  int (*add)(uint64_t handle, int type, const void *data, size_t bytes, const char *name);
  int (*complete)(uint64_t handle);
  int (*get_ptx_size)(uint64_t handle, size_t *bytes);
  int (*get_ptx)(uint64_t handle, char *ptx);
  int (*destroy)(uint64_t *handle);
};

static bool find_linker(const struct checked_call *call, struct jit_linker *linker) {
  linker->create = recorder->sibling(call, "nvJitLinkCreate");
  linker->add = recorder->sibling(call, "nvJitLinkAddData");
  linker->complete = recorder->sibling(call, "nvJitLinkComplete");
  linker->get_ptx_size = recorder->sibling(call, "nvJitLinkGetLinkedPtxSize");
  linker->get_ptx = recorder->sibling(call, "nvJitLinkGetLinkedPtx");
  linker->destroy = recorder->sibling(call, "nvJitLinkDestroy");
  return linker->create && linker->add && linker->complete && linker->get_ptx_size && linker->get_ptx &&
         linker->destroy;
}

enum relinked_inputs { ALL_INPUTS, ONLY_LTO_IR };

static bool relink(const struct jit_linker *linker, uint64_t handle, const struct jit_link *link,
                   enum relinked_inputs which, struct sources *sources) {
  LIST_EACH (input, link->inputs) {
    if (which == ONLY_LTO_IR && input->type != ABI_JIT_LINK_LTO_IR) continue;
    if (linker->add(handle, input->type, input->content, input->bytes, "gputally")) return false;
  }
  size_t bytes = 0;
  if (linker->complete(handle) || linker->get_ptx_size(handle, &bytes) || !bytes) return false;
  char *ptx = memory_zeroed(bytes);
  bool has_ptx = !linker->get_ptx(handle, ptx);
  if (has_ptx) sources_add(sources, ABI_INPUT_PTX, (struct slice){ptx, bytes});
  free(ptx);
  return has_ptx;
}

// Links the inputs again, and adds the PTX that they give together. False if there is none.
static bool add_linked_ptx(const struct checked_call *call, const struct jit_link *link,
                           enum relinked_inputs which, struct sources *sources) {
  struct jit_linker linker;
  if (!find_linker(call, &linker)) return false;
  uint64_t handle = 0;
  bool is_created = !linker.create(&handle, (uint32_t)link->options.count, link->options.items);
  bool has_ptx = is_created && relink(&linker, handle, link, which, sources);
  if (handle) linker.destroy(&handle); // a creation that failed may leave one too
  return has_ptx;
}

static bool has_input(const struct jit_link *link, int type) {
  LIST_EACH (input, link->inputs)
    if (input->type == type) return true;
  return false;
}

static struct sources no_sources(const char *why) { return (struct sources){.why_none = text_copy(why)}; }

// nvJitLink gives PTX only where every input has LTO-IR. Fatbins, objects and libraries may hold some, so all
// the inputs are tried together first.
static struct sources sources_of(const struct checked_call *call, const struct jit_link *link) {
  if (link->why_unseen) return no_sources(link->why_unseen);
  struct sources sources = {0};
  bool may_be_all_ir =
      link->optimises && !has_input(link, ABI_JIT_LINK_PTX) && !has_input(link, ABI_JIT_LINK_CUBIN);
  if (may_be_all_ir && add_linked_ptx(call, link, ALL_INPUTS, &sources)) return sources;
  if (has_input(link, ABI_JIT_LINK_LTO_IR) && !add_linked_ptx(call, link, ONLY_LTO_IR, &sources))
    return no_sources("nvJitLink gave no PTX for its LTO-IR");
  LIST_EACH (input, link->inputs)
    for (size_t i = 0; i < COUNT_OF(input_types); i++)
      if (input_types[i].of_jit_link == input->type)
        sources_add(&sources, input_types[i].of_driver, (struct slice){input->content, input->bytes});
  return sources;
}

uint32_t hook_jit_linked(struct checked_call *call) {
  uint32_t result = hook_forward_once(call);
  if (result) return result;
  const struct jit_link *link = link_of(call);
  int (*get_cubin_size)(uint64_t, size_t *) = recorder->sibling(call, "nvJitLinkGetLinkedCubinSize");
  size_t bytes = 0;
  if (!link || !get_cubin_size || get_cubin_size(call->arguments[0], &bytes)) return 0;
  const void *cubin = (const void *)call->arguments[1];
  origins_add(image_extent(cubin, bytes), sources_of(call, link));
  return 0;
}
