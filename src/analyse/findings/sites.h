// A site is a stack seen as source lines: which frames are the user's, and which of those to blame.
#pragma once

#include "analyse/model/history.h"
#include "analyse/symbols/owners.h"
#include "base/invariant.h"

struct site {
  const struct stack *stack;
  LIST(const struct frame *) frames; // innermost first, inlined calls included
  LIST(const struct frame *) user;   // those that are the user's
  size_t wrappers;                   // how many of the user's frames only pass the request on
  const struct owner *keeper;        // the library or framework that made the call for itself, if one did
  bool keeper_is_linked_in;          // statically, so its own interface cannot be intercepted
  const struct handle_type *created; // the handle that such a library was creating, or NULL
  bool is_for_library; // a library, or a framework's own set-up, is among the owners beneath the user
  bool raises_errors;  // the call was made by bindings that turn a failure into an exception
  bool through_cudart; // the CUDA runtime made the call, so modules and contexts are its own
  bool in_python;
};

struct sites {
  LIST(struct site) by_stack;
};

// The history must be symbolised. `wrapper_globs` ends with NULL.
void sites_build(struct sites *sites, const struct history *history, const char *const *wrapper_globs);
void sites_free(struct sites *sites);

static inline const struct site *sites_of(const struct sites *sites, const struct stack *stack) {
  ASSERT(stack->number < sites->by_stack.count);
  return &sites->by_stack.items[stack->number];
}

// The user's line; failing that, the frame that says most. NULL if the stack is empty.
const struct frame *site_location(const struct site *site);

// The same, but where an extension without source lines made the call, the script's line that called it.
const struct frame *site_location_or_script(const struct site *site);

// The name of a variable that the site's call was given, or NULL. It lasts as long as `sources`.
const char *site_variable_name(const struct site *site, const struct variable *variable,
                               struct sources *sources);

// Identifies a line in a table. It is equal for two frames that are the same source line, or the same
// instruction where there is no line.
struct line_key {
  const void *where; // only compared: the file's name, or whatever stands in for it
  uint64_t line;
};
struct line_key frame_line_key(const struct frame *frame);
struct line_key site_line_key(const struct site *site);
static inline bool line_key_equals(struct line_key a, struct line_key b) {
  return a.where == b.where && a.line == b.line;
}
