// NVTX's ranges as steps and scopes, and for a trace. Each copy of NVTX in the program opens the
// library that NVTX_INJECTION64_PATH names, which is this one, and has it fill in a table of functions.
#include "inject/record/core/globs.h"
#include "inject/record/core/process.h"
#include "inject/record/marks/marks.h"
#include "inject/record/marks/nvtx_abi.h"
#include "inject/record/profile/timings.h"

#include <stdio.h>
#include <string.h>
#include <wchar.h>

enum { NAME_BYTES = 256, MOST_REGISTERED = 256, MOST_OPEN = 16 };

// The scopes that this thread has pushed. Each domain has a stack of ranges of its own.
static _Thread_local struct {
  struct open_scope {
    uint64_t domain, token;
    uint32_t inner; // other ranges that are open inside it
  } scopes[MOST_OPEN];
  uint32_t count;
} pushed __attribute__((tls_model("initial-exec")));

// A token identifies a range. Those of scopes are odd, and those of ranges that are only traced are even.
static _Atomic uint64_t token_count;

// Registered names that mark steps or scopes. The first entry is empty, and stands for all other names.
static char registered[MOST_REGISTERED][NAME_BYTES];
static _Atomic uint32_t registered_count = 1;

// Copies a wide name into `name`, with a question mark for each character that is not ASCII.
static const char *narrowed(const wchar_t *wide, char *name) {
  size_t length = 0;
  for (; wide && wide[length] && length < NAME_BYTES - 1; length++)
    name[length] = (char)(wide[length] < 0x80 ? wide[length] : '?');
  name[length] = '\0';
  return name;
}

// The name in a mark's or a range's attributes, or NULL. `room` is used if it has to be narrowed.
static const char *name_of(const struct nvtx_attributes *attributes, char *room) {
  if (!attributes) return NULL;
  switch (attributes->message_type) {
  case NVTX_TEXT_WIDE: return narrowed(attributes->message, room);
  case NVTX_TEXT:
  case NVTX_TEXT_REGISTERED: return attributes->message;
  default: return NULL;
  }
}

static bool is_profiled(void) { return process_control()->options & RUN_PROFILE; }

// Under --profile, adds the mark or the edge of a range to the trace.
static void trace(enum timing_kind kind, const char *name, uint64_t id, uint64_t flags) {
  if (!is_profiled()) return;
  if (!name && kind != TIMING_RANGE_END) name = ""; // only the end of a range goes without one
  uint64_t now = timing_now();
  timings_add((struct timing){kind, .start = now, .end = now, .range = id, .flags = flags}, name);
}

// Records a step, or begins a scope, if the user chose this name for one. Returns the scope's token, or 0.
static uint64_t begin(const uint64_t *slot, const char *name, bool is_range) {
  struct control *control = process_control();
  if (!name) return 0;
  if (globs_match(control->steps, name)) {
    control->saw_step = true;
    mark_step(slot);
  }
  if (!is_range || !globs_match(control->scopes, name)) return 0;
  control->saw_scope = true;
  uint64_t token = ++token_count * 2 + 1;
  mark_scope_begin(slot, token, name);
  return token;
}

static uint64_t mark(const uint64_t *slot, uint64_t domain, const char *name) {
  (void)domain;
  trace(TIMING_MARK, name, 0, 0);
  return begin(slot, name, false);
}

// Begins a range that any thread may end, by the token that this returns.
static uint64_t start(const uint64_t *slot, uint64_t domain, const char *name) {
  (void)domain;
  uint64_t token = begin(slot, name, true);
  if (!token && is_profiled()) token = ++token_count * 2;
  trace(TIMING_RANGE_BEGIN, name, token, 0);
  return token;
}

static bool end(const uint64_t *slot, uint64_t token) {
  trace(TIMING_RANGE_END, NULL, token, 0);
  bool is_scope = token % 2;
  return is_scope && mark_scope_end(slot, token, SCOPE_JUDGES, 0);
}

// The scope that this thread pushed last in the domain, or NULL.
static struct open_scope *innermost(uint64_t domain) {
  for (uint32_t i = pushed.count; i--;)
    if (pushed.scopes[i].domain == domain) return &pushed.scopes[i];
  return NULL;
}

static int push(const uint64_t *slot, uint64_t domain, const char *name) {
  trace(TIMING_RANGE_BEGIN, name, domain, TIMING_PUSHED);
  uint64_t token = begin(slot, name, pushed.count < MOST_OPEN);
  if (token) {
    pushed.scopes[pushed.count++] = (struct open_scope){.domain = domain, .token = token};
  } else {
    struct open_scope *scope = innermost(domain);
    if (scope) scope->inner++;
  }
  return NVTX_UNTRACKED;
}

static int pop(const uint64_t *slot, uint64_t domain) {
  trace(TIMING_RANGE_END, NULL, domain, TIMING_PUSHED);
  struct open_scope *scope = innermost(domain);
  if (!scope) return NVTX_UNTRACKED;
  if (scope->inner) {
    scope->inner--;
    return NVTX_UNTRACKED;
  }
  mark_scope_end(slot, scope->token, SCOPE_JUDGES, 0);
  // Scopes of other domains may have been pushed since, and they stay open.
  pushed.count--;
  size_t later = (size_t)(pushed.scopes + pushed.count - scope);
  memmove(scope, scope + 1, later * sizeof *scope);
  return NVTX_UNTRACKED;
}

// Each of NVTX's calls comes in four forms: with a name, a wide name, attributes, and attributes in a domain.
// This defines them all, as calls of function(slot, domain, name).
#define FORMS(function, result)                                                                              \
  static result function##_text(const char *name) { return function(RETURN_SLOT, 0, name); }                 \
  static result function##_wide(const wchar_t *wide) {                                                       \
    char room[NAME_BYTES];                                                                                   \
    return function(RETURN_SLOT, 0, narrowed(wide, room));                                                   \
  }                                                                                                          \
  static result function##_plain(const struct nvtx_attributes *attributes) {                                 \
    char room[NAME_BYTES];                                                                                   \
    return function(RETURN_SLOT, 0, name_of(attributes, room));                                              \
  }                                                                                                          \
  static result function##_in(uint64_t domain, const struct nvtx_attributes *attributes) {                   \
    char room[NAME_BYTES];                                                                                   \
    return function(RETURN_SLOT, domain, name_of(attributes, room));                                         \
  }
FORMS(mark, uint64_t)
FORMS(start, uint64_t)
FORMS(push, int)

static int pop_plain(void) { return pop(RETURN_SLOT, 0); }
static int pop_in(uint64_t domain) { return pop(RETURN_SLOT, domain); }
static bool end_plain(uint64_t token) { return end(RETURN_SLOT, token); }
static bool end_in(uint64_t domain, uint64_t token) {
  (void)domain;
  return end(RETURN_SLOT, token);
}

// A domain's handle is a hash of its name. It is never 0, which is the default domain.
static uint64_t domain_text(const char *name) {
  uint64_t hash = 1;
  for (; name && *name; name++) hash = hash * 131 + (unsigned char)*name;
  return hash | 1;
}
static uint64_t domain_wide(const wchar_t *wide) {
  return domain_text(narrowed(wide, (char[NAME_BYTES]){0}));
}

// The handle of a registered name is a copy of it that lasts for the life of the process.
static const char *register_text(uint64_t domain, const char *name) {
  (void)domain;
  const struct control *control = process_control();
  if (!name) return registered[0];
  if (is_profiled()) {
    char *copy = strdup(name); // a trace needs every name
    if (copy) return copy;
  }
  if (!globs_match(control->steps, name) && !globs_match(control->scopes, name)) return registered[0];
  for (uint32_t i = 1; i < registered_count && i < MOST_REGISTERED; i++)
    if (!strcmp(registered[i], name)) return registered[i];
  uint32_t index = registered_count++;
  if (index >= MOST_REGISTERED) return registered[0];
  snprintf(registered[index], NAME_BYTES, "%s", name);
  return registered[index];
}
static const char *register_wide(uint64_t domain, const wchar_t *wide) {
  return register_text(domain, narrowed(wide, (char[NAME_BYTES]){0}));
}

// By NVTX's own numbering.
static void *const core_functions[] = {NULL,       mark_plain, mark_text,  mark_wide, start_plain, start_text,
                                       start_wide, end_plain,  push_plain, push_text, push_wide,   pop_plain};
static void *const domain_functions[] = {NULL,          mark_in,       start_in,    end_in,     push_in,
                                         pop_in,        NULL,          NULL,        NULL,       NULL,
                                         register_text, register_wide, domain_text, domain_wide};

// Puts our functions in one of NVTX's tables.
static void fill(const struct nvtx_callbacks *callbacks, int module, void *const *functions, size_t count) {
  void ***table = NULL;
  unsigned size = 0;
  if (!callbacks->get_table(module, &table, &size)) return;
  for (size_t i = 0; i < count && i <= size; i++)
    if (functions[i] && table[i]) *table[i] = functions[i];
}

// NVTX makes every function that is not filled in do nothing.
EXPORTED int InitializeInjectionNvtx2(const void *(*get_exports)(uint32_t)) {
  const struct control *control = process_control();
  const struct nvtx_callbacks *callbacks = get_exports(NVTX_EXPORTS_CALLBACKS);
  if (!control || !callbacks) return 1;
  bool is_wanted = control->steps[0] || control->scopes[0] || is_profiled();
  if (!is_wanted) return 1;
  fill(callbacks, NVTX_MODULE_CORE, core_functions, sizeof core_functions / sizeof *core_functions);
  fill(callbacks, NVTX_MODULE_DOMAINS, domain_functions, sizeof domain_functions / sizeof *domain_functions);
  return 1;
}
