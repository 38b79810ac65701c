#include "analyse/findings/wrappers.h"

#include "analyse/symbols/names.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LAYERS = 8 };

enum request { REQUEST_NONE, REQUEST_MEMORY, REQUEST_HANDLE, REQUEST_ON_BUFFER };

// What all the stacks through one function show, for one kind of request.
struct evidence {
  struct table line_by_caller;
  bool several_requests; // one caller reached two of its lines, so it has work of its own
  bool sizes_differ, some_released;
  uint64_t first_bytes;
};

static enum request request_of(const struct stack_use *use) {
  if (!use || use->event == EVENT_CALL_SITE) return REQUEST_NONE;
  bool acquires =
      use->event == EVENT_ACQUIRE || use->event == EVENT_PLAN_ACQUIRE || use->event == EVENT_FAILURE;
  if (!acquires) return REQUEST_ON_BUFFER;
  return handle_has(use->call->type, TRAIT_MEMORY) ? REQUEST_MEMORY
         : use->call->type                         ? REQUEST_HANDLE
                                                   : REQUEST_NONE;
}

static bool has_caller(const struct site *site) { return site->wrappers + 1 < site->user.count; }

static bool is_named(const struct frame *frame, const char *const *globs) {
  if (!frame->function || !*globs) return false;
  char *bare = names_bare(frame->function);
  bool named = false;
  for (; *globs && !named; globs++) named = !fnmatch(*globs, bare, 0) || !fnmatch(*globs, frame->function, 0);
  free(bare);
  return named;
}

// A named wrapper may call helpers of its own, so the outermost one counts.
static void skip_named(struct site *site, const char *const *globs) {
  for (size_t i = 0; i + 1 < site->user.count; i++)
    if (is_named(site->user.items[i], globs)) site->wrappers = i + 1;
}

// The function that announces a block is the pool's, unless it is plainly using that block itself.
static void skip_announcer(struct site *site, const struct stack_use *use) {
  if (!use || use->call->type != &handle_types[TYPE_ANNOUNCED_BLOCK] || site->wrappers || !has_caller(site))
    return;
  uint32_t shape = site_location(site)->shape;
  uint32_t of_a_pool = use->event == EVENT_ACQUIRE
                           ? SHAPE_GIVES_HANDLE | SHAPE_GIVES_OBJECT
                           : SHAPE_TAKES_OPAQUE | SHAPE_TAKES_ARRAY | SHAPE_GIVES_OBJECT;
  site->wrappers = !(shape & SHAPE_MAIN) && (!(shape & SHAPE_KNOWN) || (shape & of_a_pool));
}

// The instances of a template are one wrapper.
static struct evidence *evidence_for(struct table *functions, const struct site *site,
                                     const struct stack_use *use) {
  const struct frame *frame = site_location(site);
  // A line of a script that makes a tensor is doing work of its own, whoever calls it.
  bool is_frameworks_caller = has_caller(site) && frame->address->module->is_script && site->keeper;
  if (!has_caller(site) || !frame->function || is_frameworks_caller || request_of(use) == REQUEST_NONE)
    return NULL;
  char *bare = names_bare(frame->function);
  uintptr_t key[] = {(uintptr_t)table_text(functions, bare), (uintptr_t)frame->file, request_of(use),
                     request_of(use) == REQUEST_ON_BUFFER ? use->event : 0};
  free(bare);
  void **slot = table_slot(functions, key, sizeof key);
  return *slot ? *slot : (*slot = NEW(struct evidence));
}

static void gather(struct evidence *evidence, const struct site *site, const struct stack_use *use) {
  const struct frame *frame = site_location(site);
  struct place caller = place_of_frame(site->user.items[site->wrappers + 1]);
  if (!evidence->line_by_caller.count) evidence->first_bytes = use->first_bytes;
  const struct frame **earlier =
      (const struct frame **)table_slot(&evidence->line_by_caller, &caller, sizeof caller);
  if (use->event != EVENT_FAILURE) { // a failed attempt and its retry are one request
    evidence->several_requests |= *earlier && !place_equals(place_of_frame(*earlier), place_of_frame(frame));
    *earlier = frame;
  }
  evidence->sizes_differ |= use->first_bytes != evidence->first_bytes;
  evidence->some_released |= use->released > 0;
}

static bool only_passes_on(const struct frame *frame, enum request request, const struct evidence *evidence) {
  uint32_t shape = frame->shape;
  if (!(shape & SHAPE_KNOWN))
    return request == REQUEST_HANDLE ? evidence->some_released : evidence->sizes_differ;
  if (shape & SHAPE_LONG) return false;
  bool generic = strchr(frame->function, '<');
  if (request == REQUEST_ON_BUFFER)
    return (shape & SHAPE_TAKES_OPAQUE) ||
           ((shape & SHAPE_SHORT) && (generic || (shape & SHAPE_TAKES_ARRAY)));
  // A class that never releases is at fault itself. One that does is a wrapper, and its user forgot it.
  bool gives = (shape & SHAPE_GIVES_HANDLE) || ((shape & SHAPE_GIVES_OBJECT) && evidence->some_released);
  return gives &&
         (request == REQUEST_HANDLE || (shape & SHAPE_TAKES_INTEGER) || (generic && evidence->sizes_differ));
}

static void free_evidence(void *value) {
  table_free(&((struct evidence *)value)->line_by_caller, NULL);
  free(value);
}

static bool skip_one_layer(struct sites *sites, const struct history *history) {
  struct table functions = {0};
  struct evidence **evidence = memory_zeroed(sites->by_stack.count * sizeof(struct evidence *));
  LIST_EACH (site, sites->by_stack) {
    evidence[site->stack->number] = evidence_for(&functions, site, history_find_use(history, site->stack));
    if (evidence[site->stack->number])
      gather(evidence[site->stack->number], site, history_find_use(history, site->stack));
  }
  bool moved = false;
  LIST_EACH (site, sites->by_stack) {
    const struct evidence *seen = evidence[site->stack->number];
    if (!seen || seen->line_by_caller.count < 2 || seen->several_requests ||
        !only_passes_on(site_location(site), request_of(history_find_use(history, site->stack)), seen))
      continue;
    site->wrappers++;
    moved = true;
  }
  free(evidence);
  table_free(&functions, free_evidence);
  return moved;
}

void wrappers_look_through(struct sites *sites, const struct history *history, const char *const *globs) {
  LIST_EACH (site, sites->by_stack) skip_named(site, globs);
  LIST_EACH (site, sites->by_stack) skip_announcer(site, history_find_use(history, site->stack));
  for (int layer = 0; layer < MOST_LAYERS && skip_one_layer(sites, history); layer++) continue;
  // What a runtime did inside one of the user's calls is at that call's location.
  LIST_EACH (site, sites->by_stack) {
    const struct site *outer = site->stack->outer ? sites_of(sites, site->stack->outer) : NULL;
    if (outer && outer->user.count == site->user.count) site->wrappers = outer->wrappers;
  }
}
