#include "inject/kernels/host/linker.h"

#include "inject/kernels/host/driver.h"

#include <string.h>

static uint32_t add_data(uint64_t link, int type, const char *data, size_t bytes) {
  return DRIVER(cuLinkAddData_v2, link, (uint64_t)type, WORD(data), bytes, WORD("gputally"), 0, 0, 0);
}

static uint32_t add_inputs(uint64_t link, const struct sources *sources, const struct assembly *assemblies) {
  LIST_EACH (part, sources->parts) {
    uint32_t result;
    if (part->is_path) {
      result = DRIVER(cuLinkAddFile_v2, link, (uint64_t)part->type, WORD(part->content), 0, 0, 0);
    } else if (part->type == ABI_INPUT_PTX) {
      result = add_data(link, ABI_INPUT_CUBIN, assemblies->cubin.bytes, assemblies->cubin.length);
      assemblies++;
    } else {
      result = add_data(link, part->type, part->content, part->bytes);
    }
    if (result) return result;
  }
  return 0;
}

// The linker's cubin lasts only as long as the link.
static uint32_t complete(uint64_t link, struct unit_code *cubin) {
  const char *start;
  size_t bytes;
  uint32_t result = DRIVER(cuLinkComplete, link, WORD(&start), WORD(&bytes));
  if (result) return result;
  *cubin = (struct unit_code){memory_zeroed(bytes + 1), bytes};
  memcpy(cubin->bytes, start, bytes);
  return 0;
}

static struct unit_code link_in_context(const struct sources *sources, const struct assembly *assemblies,
                                        struct error *error) {
  char log[512] = "";
  int options[] = {ABI_JIT_ERROR_LOG, ABI_JIT_ERROR_LOG_BYTES};
  uint64_t values[] = {WORD(log), sizeof log - 1};
  uint64_t link = 0;
  struct unit_code cubin = {0};
  uint32_t result = DRIVER(cuLinkCreate_v2, COUNT_OF(options), WORD(options), WORD(values), WORD(&link));
  if (!result) result = add_inputs(link, sources, assemblies);
  if (!result) result = complete(link, &cubin);
  if (link) DRIVER(cuLinkDestroy, link);
  if (result) error_set(error, "linking it failed with error %u: %.*s", result, (int)strcspn(log, "\n"), log);
  return cubin;
}

// A library may be loaded before there is any context, but the linker needs one.
struct unit_code linker_link(const struct sources *sources, const struct assembly *assemblies,
                             struct error *error) {
  uint64_t borrowed;
  if (driver_has_live_context() || DRIVER(cuDevicePrimaryCtxRetain, WORD(&borrowed), 0))
    return link_in_context(sources, assemblies, error);
  driver_push_context(borrowed);
  struct unit_code cubin = link_in_context(sources, assemblies, error);
  driver_pop_context();
  DRIVER(cuDevicePrimaryCtxRelease_v2, 0);
  return cubin;
}
