#include "inject/kernels/host/builds.h"

#include "inject/kernels/host/driver.h"
#include "inject/kernels/host/filter.h"
#include "inject/kernels/shadow/instrumenter.h"
#include "runtimes/cuda/fatbin.h"

#include <dlfcn.h>
#include <stdlib.h>
#include <string.h>

// A processor has four parts, each with this many registers for each lane.
enum { REGISTERS_OF_A_LANE = 512, MOST_REGISTERS = 255, REGISTER_STEP = 8 };
enum { FOR_FULL_OCCUPANCY = 32 };

struct original {
  const void *image;
  bool tried;
  uint64_t module;
};

static bool wants(void *data, const char *kernel) {
  (void)data;
  return filter_matches(recorder->control()->kernel_filter, kernel);
}

// As many warps must fit on a processor as did. The kernel then takes the same blocks and cooperative grids,
// and is faster than with more registers.
static unsigned register_limit(void *data, const char *kernel) {
  struct original *original = data;
  if (!original->tried && DRIVER(cuModuleLoadDataEx, WORD(&original->module), WORD(original->image), 0, 0, 0))
    original->module = 0;
  original->tried = true;
  uint64_t function;
  int registers;
  if (!original->module || DRIVER(cuModuleGetFunction, WORD(&function), original->module, WORD(kernel)) ||
      DRIVER(cuFuncGetAttribute, WORD(&registers), ABI_FUNCTION_REGISTERS, function) ||
      registers > MOST_REGISTERS)
    return 0;
  if (registers <= FOR_FULL_OCCUPANCY) return FOR_FULL_OCCUPANCY;
  int warps = REGISTERS_OF_A_LANE / ((registers + REGISTER_STEP - 1) / REGISTER_STEP * REGISTER_STEP);
  int limit = REGISTERS_OF_A_LANE / warps / REGISTER_STEP * REGISTER_STEP;
  return limit < MOST_REGISTERS ? (unsigned)limit : MOST_REGISTERS;
}

static struct digest checker; // another build of it may rewrite differently

__attribute__((constructor)) static void digest_checker(void) {
  Dl_info own;
  size_t bytes = 0;
  char *content = dladdr(&checker, &own) ? read_whole_file(own.dli_fname, &bytes) : NULL;
  checker = digest_of((struct slice){content ? content : "", bytes}, NULL);
  free(content);
}

struct digest builds_name(const struct sources *sources, unsigned architecture) {
  int version = 0;
  DRIVER(cuDriverGetVersion, WORD(&version));
  char *setting =
      text_format("%d %u %d %s", version, architecture, sources->linked, recorder->control()->kernel_filter);
  struct digest name = digest_of_text(setting, &checker);
  free(setting);
  LIST_EACH (part, sources->parts) name = digest_of((struct slice){part->content, part->bytes}, &name);
  return name;
}

static bool add_unit(struct program *program, struct build *build, const struct part *part,
                     struct instrument_options options, struct error *error) {
  struct rewritten *unit = *LIST_ADD(program->units) = NEW(struct rewritten);
  unit->id = digest_of((struct slice){(const char *)&program->units.count, sizeof program->units.count},
                       &build->name);
  unit->carrier = build->carrier;
  unit->text = options.is_retry ? NULL : cache_read(&unit->id);
  build->is_fresh |= !unit->text;
  struct phrase state_name = programs_state_name(&unit->id);
  options.state_name = state_name.text;
  if (!unit->text) unit->text = ptx_instrumenter.instrument((struct slice){part->content, part->bytes}, &options, error).bytes;
  return unit->text &&
         (manifest_read(&unit->manifest, unit->text) || error_set(error, "its manifest is unreadable"));
}

static uint32_t add_to_link(uint64_t link, const struct part *part, struct rewritten ***next_unit) {
  if (part->is_path)
    return DRIVER(cuLinkAddFile_v2, link, (uint64_t)part->type, WORD(part->content), 0, 0, 0);
  const char *content = part->type == ABI_INPUT_PTX ? (*(*next_unit)++)->text : part->content;
  size_t bytes = part->type == ABI_INPUT_PTX ? strlen(content) + 1 : part->bytes;
  return DRIVER(cuLinkAddData_v2, link, (uint64_t)part->type, WORD(content), bytes, WORD("gputally"), 0, 0,
                0);
}

// A function's registers count towards every kernel that calls it, so one limit must serve them all.
static bool link_parts(struct program *program, const struct sources *sources, struct error *error) {
  char log[512] = "";
  int options[] = {ABI_JIT_MOST_REGISTERS, ABI_JIT_ERROR_LOG, ABI_JIT_ERROR_LOG_BYTES};
  uint64_t values[] = {REGISTERS_FOR_ANY_THREAD_BLOCK, WORD(log), sizeof log - 1}, link = 0;
  uint32_t result = DRIVER(cuLinkCreate_v2, COUNT_OF(options), WORD(options), WORD(values), WORD(&link));
  struct rewritten **next_unit = program->units.items;
  LIST_EACH (part, sources->parts)
    if (!result) result = add_to_link(link, part, &next_unit);
  const char *cubin;
  size_t bytes;
  if (!result) result = DRIVER(cuLinkComplete, link, WORD(&cubin), WORD(&bytes));
  if (!result) program->cubin = memcpy(memory_zeroed(bytes), cubin, bytes);
  if (link) DRIVER(cuLinkDestroy, link);
  return !result ||
         error_set(error, "linking it failed with error %u: %.*s", result, (int)strcspn(log, "\n"), log);
}

struct program *builds_make(struct build *build, bool standard_calls, struct error *error) {
  const struct fatbin_wrapper *wrapper = build->image;
  struct original original = {.image = image_form_of(wrapper, SIZE_MAX) == IMAGE_WRAPPER ? wrapper->fatbin
                                                                                         : wrapper};
  struct program *program = NEW(struct program);
  program->linked = build->sources->linked;
  struct instrument_options options = {
      NULL, program->linked, standard_calls, wants, program->linked ? NULL : register_limit, &original};
  bool made = true;
  LIST_EACH (part, build->sources->parts) {
    program->has_unchecked_part |= part->type != ABI_INPUT_PTX;
    if (made && part->type == ABI_INPUT_PTX) made = add_unit(program, build, part, options, error);
  }
  if (original.module) DRIVER(cuModuleUnload, original.module);
  if (made && (!program->linked || link_parts(program, build->sources, error))) return program;
  program_free(program);
  return NULL;
}

void builds_keep(const struct build *build, const struct program *program) {
  LIST_EACH (unit, program->units)
    if (build->is_fresh) cache_write(&(*unit)->id, (*unit)->text);
}
