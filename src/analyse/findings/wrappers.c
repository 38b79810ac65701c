#include "analyse/findings/wrappers.h"

#include "analyse/symbols/names.h"

#include <fnmatch.h>
#include <stdlib.h>
#include <string.h>

enum { MOST_LAYERS = 8 };

// What a recorded call asks for. Each has its own signs of a wrapper.
enum request {
  REQUEST_NONE,
  REQUEST_MEMORY,    // it allocates
  REQUEST_HANDLE,    // it creates a stream, an event or the like
  REQUEST_ON_BUFFER, // it releases, copies or maps what its caller names
};

// What all the stacks through one function show, for one kind of request.
struct function_usage {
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
  if (!use->call->type) return REQUEST_NONE;
  return handle_has(use->call->type, TRAIT_MEMORY) ? REQUEST_MEMORY : REQUEST_HANDLE;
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
  if (shape & SHAPE_MAIN) return;
  uint32_t signs_of_a_pool = SHAPE_TAKES_OPAQUE | SHAPE_TAKES_ARRAY | SHAPE_GIVES_OBJECT;
  if (use->event == EVENT_ACQUIRE) signs_of_a_pool = SHAPE_GIVES_HANDLE | SHAPE_GIVES_OBJECT;
  if (!(shape & SHAPE_KNOWN) || (shape & signs_of_a_pool)) site->wrappers = 1;
}

// Returns the entry for the function at the site's location, or NULL if that cannot be a wrapper.
static struct function_usage *usage_for(struct table *functions, const struct site *site,
                                        const struct stack_use *use) {
  enum request request = request_of(use);
  if (request == REQUEST_NONE || !has_caller(site)) return NULL;
  const struct frame *frame = site_location(site);
  if (!frame->function) return NULL;
  // A line of a script that makes a tensor is doing work of its own, whoever calls it.
  if (frame->address->module->is_script && site->keeper) return NULL;

  // The name is taken without template arguments, so that the instances of a template are one wrapper.
  char *bare = names_bare(frame->function);
  const char *name = table_text(functions, bare);
  free(bare);
  uintptr_t event = request == REQUEST_ON_BUFFER ? use->event : 0;
  uintptr_t key[] = {(uintptr_t)name, (uintptr_t)frame->file, request, event};
  void **slot = table_slot(functions, key, sizeof key);
  if (!*slot) *slot = NEW(struct function_usage);
  return *slot;
}

// Adds what one more stack shows of the function.
static void gather(struct function_usage *usage, const struct site *site, const struct stack_use *use) {
  const struct frame *frame = site_location(site);
  struct line_key caller = frame_line_key(site->user.items[site->wrappers + 1]);
  if (!usage->line_by_caller.count) usage->first_bytes = use->first_bytes;
  const struct frame **earlier =
      (const struct frame **)table_slot(&usage->line_by_caller, &caller, sizeof caller);
  if (use->event != EVENT_FAILURE) { // a failed attempt and its retry are one request
    usage->several_requests |= *earlier && !line_key_equals(frame_line_key(*earlier), frame_line_key(frame));
    *earlier = frame;
  }
  usage->sizes_differ |= use->first_bytes != usage->first_bytes;
  usage->some_released |= use->released > 0;
}

// Whether the function looks as if it only passes its caller's request on. Without debug information there is
// no signature to go by, and only what was seen in the run counts.
static bool only_passes_on(const struct frame *frame, enum request request,
                           const struct function_usage *usage) {
  uint32_t shape = frame->shape;
  if (!(shape & SHAPE_KNOWN)) return request == REQUEST_HANDLE ? usage->some_released : usage->sizes_differ;
  if (shape & SHAPE_LONG) return false;
  bool generic = strchr(frame->function, '<');
  if (request == REQUEST_ON_BUFFER)
    return (shape & SHAPE_TAKES_OPAQUE) ||
           ((shape & SHAPE_SHORT) && (generic || (shape & SHAPE_TAKES_ARRAY)));
  // A class that never releases is at fault itself. One that does is a wrapper, and its user forgot it.
  bool gives = (shape & SHAPE_GIVES_HANDLE) || ((shape & SHAPE_GIVES_OBJECT) && usage->some_released);
  return gives &&
         (request == REQUEST_HANDLE || (shape & SHAPE_TAKES_INTEGER) || (generic && usage->sizes_differ));
}

static void free_usage(void *value) {
  table_free(&((struct function_usage *)value)->line_by_caller, NULL);
  free(value);
}

// A free of host memory has no recorded call, but like a release it acts on what its caller names.
static const struct stack_use host_free = {.event = EVENT_HOST_FREE};

static const struct stack_use *use_of(const struct history *history, const struct site *site) {
  const struct stack_use *use = history_find_use(history, site->stack);
  if (!use && history_event_of(history, site->stack) == EVENT_HOST_FREE) return &host_free;
  return use;
}

// Moves each site's location one frame outwards if it is in a wrapper. Returns whether any moved.
static bool skip_one_layer(struct sites *sites, const struct history *history) {
  struct table functions = {0};
  struct function_usage **usage_by_stack =
      memory_zeroed(sites->by_stack.count * sizeof(struct function_usage *));
  LIST_EACH (site, sites->by_stack) {
    const struct stack_use *use = use_of(history, site);
    struct function_usage *usage = usage_for(&functions, site, use);
    if (usage) gather(usage, site, use);
    usage_by_stack[site->stack->number] = usage;
  }
  bool moved = false;
  LIST_EACH (site, sites->by_stack) {
    const struct function_usage *usage = usage_by_stack[site->stack->number];
    const struct stack_use *use = use_of(history, site);
    if (!usage || usage->line_by_caller.count < 2 || usage->several_requests) continue;
    if (!only_passes_on(site_location(site), request_of(use), usage)) continue;
    site->wrappers++;
    moved = true;
  }
  free(usage_by_stack);
  table_free(&functions, free_usage);
  return moved;
}

// A kernel with no lines of its own has its faults at its construct, whatever that function looks like.
static void stay_at_faulty_constructs(struct sites *sites, const struct history *history) {
  LIST_EACH (process, history->processes) {
    LIST_EACH (fact, (*process)->facts.all) {
      const struct stack *stack = (*fact)->key.stack;
      if ((*fact)->in_kernel && (*fact)->in_kernel->fault.launches[0] && stack->outer)
        sites->by_stack.items[stack->number].wrappers = 0;
    }
  }
}

void wrappers_look_through(struct sites *sites, const struct history *history, const char *const *globs) {
  LIST_EACH (site, sites->by_stack) skip_named(site, globs);
  LIST_EACH (site, sites->by_stack) skip_announcer(site, history_find_use(history, site->stack));
  for (int layer = 0; layer < MOST_LAYERS; layer++)
    if (!skip_one_layer(sites, history)) break;
  // What a runtime did inside one of the user's calls is at that call's location.
  LIST_EACH (site, sites->by_stack) {
    if (!site->stack->outer) continue;
    const struct site *outer = sites_of(sites, site->stack->outer);
    if (outer->user.count == site->user.count) site->wrappers = outer->wrappers;
  }
  stay_at_faulty_constructs(sites, history);
}
