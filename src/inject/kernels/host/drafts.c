#include "inject/kernels/host/drafts.h"

#include "inject/kernels/host/filter.h"

#include <string.h>

// What the instrumenter's questions are answered from.
struct choices {
  const struct recipe *recipe;
  const struct kernel_names *only;
};

static bool is_among(const struct kernel_names *names, const char *kernel) {
  for (size_t i = 0; i < names->count; i++)
    if (!strcmp(names->items[i], kernel)) return true;
  return false;
}

static bool wants_kernel(void *data, const char *kernel) {
  const struct choices *choices = data;
  if (choices->only) return is_among(choices->only, kernel);
  if (filter_leaves_out(recorder->control(), kernel)) return false;
  return !images_why_left_out(&choices->recipe->left_out, kernel);
}

static unsigned register_limit(void *data, const char *kernel) {
  const struct choices *choices = data;
  return registers_limit_of(&choices->recipe->registers, kernel);
}

struct unit_code drafts_instrument(const struct recipe *recipe, const struct part *part, size_t index,
                                   const struct kernel_names *only, struct error *error) {
  struct digest id = images_unit_id(&recipe->request->name, index);
  struct phrase state_name = images_state_name(&id);
  struct choices choices = {recipe, only};
  struct instrument_options options = {
      .state_name = state_name.text,
      .gpu = recipe->request->architecture,
      .linked = recipe->request->sources->linked,
      .is_retry = recipe->is_retry,
      .is_trial = only != NULL,
      .wants = wants_kernel,
      .register_limit = register_limit,
      .data = &choices,
  };
  return ptx_instrumenter.instrument(part_content(part), &options, error);
}

struct assembly drafts_assembly(const struct recipe *recipe, struct unit_code code) {
  return (struct assembly){
      .ptx = {code.bytes, code.length},
      .architecture = recipe->request->architecture,
      .is_to_be_linked = recipe->request->sources->linked,
      .options = recipe->assembler_options,
  };
}
