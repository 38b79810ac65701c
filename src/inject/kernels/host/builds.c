#include "inject/kernels/host/builds.h"

#include "inject/kernels/host/driver.h"
#include "inject/kernels/host/filter.h"
#include "runtimes/cuda/fatbin.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

// A multiprocessor has four parts. Each has this many registers for each lane, which its warps share.
enum { REGISTERS_OF_A_LANE = 512 };
enum { MOST_REGISTERS = 255, REGISTER_STEP = 8, REGISTERS_FOR_FULL_OCCUPANCY = 32 };

// An image's part gets the first of these that takes its type.
static const struct instrumenter *const instrumenters[] = {&ptx_instrumenter};

static const struct instrumenter *instrumenter_for(const struct part *part) {
  for (size_t i = 0; i < COUNT_OF(instrumenters); i++)
    if (instrumenters[i]->code_type == part->type && !part->is_path) return instrumenters[i];
  return NULL;
}

// The program's own image. It is loaded only if an instrumenter asks about its kernels.
struct original {
  const void *code;
  bool has_tried_to_load;
  uint64_t module;
};

static bool wants_kernel(void *data, const char *kernel) {
  (void)data;
  return filter_matches(recorder->control()->kernel_filter, kernel);
}

// False if the driver cannot say.
static bool ask_registers(struct original *original, const char *kernel, int *registers) {
  if (!original->has_tried_to_load) {
    original->has_tried_to_load = true;
    if (DRIVER(cuModuleLoadDataEx, WORD(&original->module), WORD(original->code), 0, 0, 0))
      original->module = 0;
  }
  uint64_t function;
  if (!original->module || DRIVER(cuModuleGetFunction, WORD(&function), original->module, WORD(kernel)))
    return false;
  return !DRIVER(cuFuncGetAttribute, WORD(registers), ABI_FUNCTION_REGISTERS, function);
}

// As many warps must fit on a multiprocessor as did before. The kernel then takes the same thread blocks and
// cooperative grids, and is faster than it would be with more registers.
static unsigned register_limit(void *data, const char *kernel) {
  int registers;
  if (!ask_registers(data, kernel, &registers) || registers > MOST_REGISTERS) return 0;
  if (registers <= REGISTERS_FOR_FULL_OCCUPANCY) return REGISTERS_FOR_FULL_OCCUPANCY;
  int allotted = (registers + REGISTER_STEP - 1) / REGISTER_STEP * REGISTER_STEP;
  int warps = REGISTERS_OF_A_LANE / allotted;
  int limit = REGISTERS_OF_A_LANE / warps / REGISTER_STEP * REGISTER_STEP;
  return limit < MOST_REGISTERS ? (unsigned)limit : MOST_REGISTERS;
}

// Another build of the checker may instrument differently, so this is a part of every image's name.
static struct digest checkers_digest;

// The file is read at once, since it may be replaced while the program runs.
__attribute__((constructor)) static void digest_checker(void) {
  Dl_info own;
  if (dladdr(&checkers_digest, &own)) checkers_digest = digest_of_file(own.dli_fname);
}

struct digest builds_name(const struct sources *sources, unsigned architecture) {
  char *settings = text_format("%d %u %d %s", driver_version(), architecture, sources->linked,
                               recorder->control()->kernel_filter);
  struct digest name = digest_of_text(settings, &checkers_digest);
  free(settings);
  LIST_EACH (part, sources->parts) name = digest_of(part_content(part), &name);
  return name;
}

static struct checked_unit *add_unit(struct image *image, const struct build *build) {
  struct checked_unit *unit = NEW(struct checked_unit);
  *LIST_ADD(image->units) = unit;
  size_t number = image->units.count;
  unit->id = digest_of((struct slice){(const char *)&number, sizeof number}, &build->name);
  unit->file = build->file;
  return unit;
}

// Gets the unit its code, from the cache or else from the instrumenter.
static bool instrument(struct checked_unit *unit, struct build *build, const struct part *part,
                       struct instrument_options options, struct error *error) {
  const struct instrumenter *instrumenter = instrumenter_for(part);
  const char *outcome = "took from the cache";
  if (!options.is_retry) unit->code.bytes = cache_read(&unit->id, &unit->code.length);
  if (!unit->code.bytes) {
    outcome = "rewrote";
    build->has_new_units = true;
    struct phrase state_name = images_state_name(&unit->id);
    options.state_name = state_name.text;
    unit->code = instrumenter->instrument(part_content(part), &options, error);
    if (!unit->code.bytes) return false;
  }
  if (!instrumenter->read_manifest(unit->code, &unit->manifest))
    return error_set(error, "its manifest is unreadable");
  recorder->log("kernel checker: %s %s of %s, as unit %s with %zu sites", outcome, instrumenter->name,
                unit->file, unit->id.text, unit->manifest.sites.count);
  return true;
}

static bool instrument_parts(struct image *image, struct build *build, struct instrument_options options,
                             struct error *error) {
  LIST_EACH (part, build->sources->parts) {
    if (!instrumenter_for(part))
      image->has_unchecked_part = true;
    else if (!instrument(add_unit(image, build), build, part, options, error))
      return false;
  }
  return true;
}

static uint32_t link_data(uint64_t link, int type, const char *data, size_t bytes) {
  if (type == ABI_INPUT_PTX) bytes++; // the linker wants the zero that ends a text
  return DRIVER(cuLinkAddData_v2, link, (uint64_t)type, WORD(data), bytes, WORD("gputally"), 0, 0, 0);
}

// The units stand in for the parts that they were made from, in the same order.
static uint32_t link_inputs(uint64_t link, const struct image *image, const struct sources *sources) {
  size_t next_unit = 0;
  LIST_EACH (part, sources->parts) {
    uint32_t result;
    if (part->is_path) {
      result = DRIVER(cuLinkAddFile_v2, link, (uint64_t)part->type, WORD(part->content), 0, 0, 0);
    } else if (instrumenter_for(part)) {
      struct unit_code code = image->units.items[next_unit++]->code;
      result = link_data(link, part->type, code.bytes, code.length);
    } else {
      result = link_data(link, part->type, part->content, part->bytes);
    }
    if (result) return result;
  }
  return 0;
}

// The linker's cubin lasts only as long as the link.
static uint32_t complete_link(uint64_t link, struct image *image) {
  const char *cubin;
  size_t bytes;
  uint32_t result = DRIVER(cuLinkComplete, link, WORD(&cubin), WORD(&bytes));
  if (result) return result;
  image->cubin = memory_zeroed(bytes);
  memcpy(image->cubin, cubin, bytes);
  return 0;
}

// A function's registers count towards every kernel that calls it, so one limit must serve them all.
static bool link_image(struct image *image, const struct sources *sources, struct error *error) {
  char log[512] = "";
  int options[] = {ABI_JIT_MOST_REGISTERS, ABI_JIT_ERROR_LOG, ABI_JIT_ERROR_LOG_BYTES};
  uint64_t values[] = {REGISTERS_FOR_ANY_THREAD_BLOCK, WORD(log), sizeof log - 1};
  uint64_t link = 0;
  uint32_t result = DRIVER(cuLinkCreate_v2, COUNT_OF(options), WORD(options), WORD(values), WORD(&link));
  if (!result) result = link_inputs(link, image, sources);
  if (!result) result = complete_link(link, image);
  if (link) DRIVER(cuLinkDestroy, link);
  if (!result) return true;
  int first_line = (int)strcspn(log, "\n");
  return error_set(error, "linking it failed with error %u: %.*s", result, first_line, log);
}

// cudart hands the driver a wrapper, which cannot be loaded as a module.
static const void *unwrapped(const void *code) {
  if (image_form_of(code, SIZE_MAX) != IMAGE_WRAPPER) return code;
  const struct fatbin_wrapper *wrapper = code;
  return wrapper->fatbin;
}

struct image *builds_make(struct build *build, bool is_retry, struct error *error) {
  struct image *image = NEW(struct image);
  image->linked = build->sources->linked;
  struct original original = {.code = unwrapped(build->original)};
  struct instrument_options options = {
      .linked = image->linked,
      .is_retry = is_retry,
      .wants = wants_kernel,
      .register_limit = image->linked ? NULL : register_limit,
      .data = &original,
  };
  bool is_made = instrument_parts(image, build, options, error);
  if (original.module) DRIVER(cuModuleUnload, original.module);
  if (is_made && image->linked) is_made = link_image(image, build->sources, error);
  if (is_made) return image;
  image_free(image);
  return NULL;
}

void builds_keep(const struct build *build, const struct image *image) {
  if (!build->has_new_units) return;
  LIST_EACH (each, image->units) {
    const struct checked_unit *unit = *each;
    cache_write(&unit->id, (struct slice){unit->code.bytes, unit->code.length});
  }
}
