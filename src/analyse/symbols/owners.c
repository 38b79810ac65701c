#include "analyse/symbols/owners.h"

#include "analyse/symbols/names.h"
#include "base/text.h"
#include "runtimes/runtimes.h"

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
#define LIBRARY_RULE(subject)
#define OWNER(id, name, conduct) OWNER_##id,
enum {
#include "analyse/symbols/owners.def"
};
#undef OWNER

#define OWNER(id, name, conduct) {name, CONDUCT_##conduct, ""},
static const struct owner owners[] = {
#include "analyse/symbols/owners.def"
};
#undef OWNER
#undef RULE
#undef LIBRARY_RULE

// Only the rows with RUNTIME_IS_LIBRARY are used.
static const struct owner libraries[RUNTIME_COUNT] = {
#define RUNTIME(id, title, ...) [RUNTIME_##id] = {title, CONDUCT_KEEPS, #id},
#include "runtimes/table.def"
};

#define OWNER(id, name, conduct)
#define RULE(owner, subject, glob) {&owners[OWNER_##owner], SUBJECT_##subject, glob},
#define LIBRARY_RULE(subject) {NULL, SUBJECT_##subject, NULL},
static const struct rule {
  const struct owner *owner;
  enum subject subject;
  const char *glob;
} rules[] = {
#include "analyse/symbols/owners.def"
};

static const struct owner *library_owner(enum subject subject, const char *name) {
  enum runtime runtime = subject == SUBJECT_MODULE
                             ? runtime_of_file(name, RUNTIME_IS_LIBRARY | RUNTIME_IS_OTHER_NVIDIA)
                             : runtime_of_function(name, NULL);
  if (runtime_has(runtime, RUNTIME_IS_LIBRARY)) return &libraries[runtime];
  if (runtime_has(runtime, RUNTIME_IS_OTHER_NVIDIA) && subject == SUBJECT_MODULE)
    return &owners[OWNER_NVIDIA];
  return NULL;
}

// The owner that the rule gives for this subject, or NULL if it does not match.
static const struct owner *apply_rule(const struct rule *rule, const char *subject) {
  if (!rule->glob) return library_owner(rule->subject, subject);
  return fnmatch(rule->glob, subject, FNM_EXTMATCH) ? NULL : rule->owner;
}

static const struct owner *first_match(const char *const subjects[SUBJECT_COUNT]) {
  for (const struct rule *rule = rules; rule < rules + COUNT_OF(rules); rule++) {
    if (!subjects[rule->subject]) continue;
    const struct owner *owner = apply_rule(rule, subjects[rule->subject]);
    if (owner) return owner;
  }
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

bool owner_keeps_resources(const struct owner *owner) {
  return owner->conduct == CONDUCT_KEEPS || owner_pools_memory(owner);
}

bool owner_pools_memory(const struct owner *owner) {
  return owner->conduct == CONDUCT_POOLS || owner->conduct == CONDUCT_INTERPRETS;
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
  return *module->path && (!owner || (owner_keeps_resources(owner) && owner != &owners[OWNER_PYTHON]));
}

bool owner_only_tries_gpu(const struct owner *owner) {
  return owner == &owners[OWNER_MPI] || owner == &owners[OWNER_UCX] || owner == &owners[OWNER_OFFLOAD];
}

bool owner_has_own_kernels(const struct owner *owner) {
  bool is_library = owner->conduct == CONDUCT_KEEPS || owner->conduct == CONDUCT_POOLS;
  return is_library && owner != &owners[OWNER_OFFLOAD];
}

bool owner_lets_user_order_streams(const struct owner *owner) {
  return owner == &owners[OWNER_PYTORCH] || owner == &owners[OWNER_CUPY] || owner == &owners[OWNER_PYTHON];
}
