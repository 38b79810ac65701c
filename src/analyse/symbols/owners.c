#include "analyse/symbols/owners.h"

#include "analyse/symbols/names.h"
#include "base/text.h"

#include <fnmatch.h>
#include <stdlib.h>

enum subject {
  SUBJECT_MODULE,
  SUBJECT_FUNCTION,
  SUBJECT_SYMBOL,
  SUBJECT_SOURCE,
  SUBJECT_PATH,
  SUBJECT_BARE_PATH,
  SUBJECT_VARIABLE,
  SUBJECT_COUNT
};

#define RULE(owner, subject, glob)
#define OWNER(id, name, conduct, runtime) OWNER_##id,
enum {
#include "analyse/symbols/owners.def"
};
#undef OWNER

#define OWNER(id, name, conduct, runtime) {name, CONDUCT_##conduct, runtime},
static const struct owner owners[] = {
#include "analyse/symbols/owners.def"
};
#undef OWNER
#undef RULE

#define OWNER(id, name, conduct, runtime)
#define RULE(owner, subject, glob) {&owners[OWNER_##owner], SUBJECT_##subject, glob},
static const struct {
  const struct owner *owner;
  enum subject subject;
  const char *glob;
} rules[] = {
#include "analyse/symbols/owners.def"
};

static const struct owner *first_match(const char *const subjects[SUBJECT_COUNT]) {
  for (size_t i = 0; i < COUNT_OF(rules); i++)
    if (subjects[rules[i].subject] && !fnmatch(rules[i].glob, subjects[rules[i].subject], FNM_EXTMATCH))
      return rules[i].owner;
  return NULL;
}

const struct owner *owner_of_frame(const struct frame *frame) {
  const char *path = frame->address->module->path;
  char *function = frame->function ? names_bare(frame->function) : NULL;
  const char *subjects[SUBJECT_COUNT] = {[SUBJECT_MODULE] = text_file_name(path),
                                         [SUBJECT_FUNCTION] = function,
                                         [SUBJECT_SYMBOL] = frame->file ? NULL : function,
                                         [SUBJECT_SOURCE] = frame->file,
                                         [SUBJECT_PATH] = path,
                                         [SUBJECT_BARE_PATH] = frame->file ? NULL : path};
  const struct owner *owner = first_match(subjects);
  free(function);
  return owner;
}

const struct owner *owner_of_variable(const char *name) {
  return first_match((const char *[SUBJECT_COUNT]){[SUBJECT_VARIABLE] = name});
}

bool owner_raises_errors(const struct owner *owner) { return owner == &owners[OWNER_BINDINGS]; }

bool owner_is_launch_stub(const struct owner *owner) { return owner == &owners[OWNER_STUB]; }

const struct owner *owner_cudart(void) { return &owners[OWNER_CUDART]; }

bool owner_may_be_user(const struct module *module) {
  return !first_match((const char *[SUBJECT_COUNT]){
      [SUBJECT_MODULE] = text_file_name(module->path), [SUBJECT_PATH] = module->path});
}

bool owner_is_more_than_plumbing(const struct module *module) {
  const struct owner *owner =
      first_match((const char *[SUBJECT_COUNT]){[SUBJECT_MODULE] = text_file_name(module->path)});
  if (module->is_script || text_starts_with(text_file_name(module->path), "_ctypes.")) return false;
  return *module->path && (!owner || (owner->conduct >= CONDUCT_KEEPS && owner != &owners[OWNER_PYTHON]));
}

bool owner_only_tries_gpu(const struct owner *owner) {
  return owner == &owners[OWNER_MPI] || owner == &owners[OWNER_UCX] || owner == &owners[OWNER_OFFLOAD];
}

bool owner_has_own_kernels(const struct owner *owner) {
  bool is_library = owner->conduct == CONDUCT_KEEPS || owner->conduct == CONDUCT_POOLS;
  return is_library && owner != &owners[OWNER_OFFLOAD];
}
