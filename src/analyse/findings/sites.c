#include "analyse/findings/sites.h"

#include "analyse/findings/wrappers.h"
#include "analyse/symbols/directives.h"
#include "analyse/symbols/names.h"
#include "base/text.h"
#include "runtimes/calls.h"

#include <stdlib.h>
#include <string.h>

// Stands for "no owner" in the cache below, where NULL means that the frame has not been looked up yet.
static const struct owner the_user;

// owner_of_frame with a cache, because it tries every rule and stacks share most of their frames.
static const struct owner *remembered_owner(struct table *owners, const struct frame *frame) {
  uintptr_t key = (uintptr_t)frame;
  void **slot = table_slot(owners, &key, sizeof key);
  if (!*slot) {
    const struct owner *owner = owner_of_frame(frame);
    *slot = (void *)(owner ? owner : &the_user);
  }
  return *slot == &the_user ? NULL : *slot;
}

// nvcc gives each kernel a host function of the same name, at the line of its definition, which calls a stub
// that has the kernel's name inside its own.
static bool is_host_side_of_kernel(const struct frame *frame, const struct frame *stub) {
  if (!frame->function || !stub->function) return false;
  char *bare = names_bare(frame->function);
  const char *colon = strrchr(bare, ':');
  const char *name = colon ? colon + 1 : bare;
  char *mangled = text_format("%zu%s", strlen(name), name);
  char *wrapped = text_format("__wrapper__device_stub_%s", name); // the stub of a template
  const char *at = strstr(stub->function, wrapped);
  bool is_template_stub = at && strchr("<(", at[strlen(wrapped)]);
  bool found = is_template_stub || strstr(stub->function, mangled);
  free(wrapped);
  free(mangled);
  free(bare);
  return found;
}

// A library that is linked in statically is known by its entry points. The frames beneath one, in the same
// module and without source lines, are its own too, whatever they are called.
static void claim_inner_frames(const struct site *site, const struct owner **owners) {
  for (size_t i = site->frames.count; i-- > 1;) {
    if (!owners[i] || owners[i]->conduct == CONDUCT_PASSES_ON || owners[i - 1]) continue;
    const struct frame *outer = site->frames.items[i];
    const struct frame *inner = site->frames.items[i - 1];
    if (!outer->file && !inner->file && outer->address->module == inner->address->module)
      owners[i - 1] = owners[i];
  }
}

// In a stripped program, a static cudart has no names to go by. But it is what uses cuGetProcAddress, the
// linker puts it after the code that needs it, and its entry points come after its inner functions.
static void claim_stripped_cudart(const struct site *site, const struct owner **owners) {
  const struct frame **frames = site->frames.items;
  for (size_t i = 0; i < site->frames.count && !frames[i]->function; i++)
    if (!owners[i] && frames[i]->address->module == frames[0]->address->module &&
        frames[i]->address->offset >= frames[0]->address->offset)
      owners[i] = owner_cudart();
}

// The type of handle that a library's function creates, or NULL. cuFile's registrations hold no device memory
// by which a leak of one could be inferred.
static const struct handle_type *type_created_by(const char *function) {
  const struct api *api = api_named(function);
  if (!api || !api_has(api, CALL_ACQUIRES) || api->runtime == RUNTIME_CUFILE) return NULL;
  return &handle_types[api->type];
}

// Records what follows from a frame of this owner between the recorded call and the user's innermost frame.
// It is called for each such frame, from the inside out.
static void note_owner_beneath_user(struct site *site, const struct owner *owner, const struct frame *frame) {
  site->through_cudart |= owner->conduct == CONDUCT_KEEPS_CODE;
  site->is_for_library |= owner->conduct == CONDUCT_KEEPS;
  site->raises_errors |= owner_raises_errors(owner);
  // The outermost keeper is the one that the user called. The interpreter only counts if there is no other.
  if (!owner_keeps_resources(owner) || (site->keeper && owner->conduct == CONDUCT_INTERPRETS)) return;
  site->keeper = owner;
  site->keeper_is_linked_in = owner->runtime[0] && owner_may_be_user(frame->address->module);
  site->created = NULL;
  if (site->keeper_is_linked_in && frame->function) site->created = type_created_by(frame->function);
}

// The recording does not say which function freed host memory, so this stands for any.
static const char any_free[] = "free";

static bool is_callee(const char *name, const char *callee) {
  if (!strcmp(name, callee)) return true;
  if (callee != any_free) return false;
  return !strcmp(name, "realloc") || !strcmp(name, "munmap") || text_starts_with(name, "operator delete");
}

// Returns the tail call by which the function that `caller` called went on to `callee`. Returns NULL unless
// exactly one can have been it.
static const struct address *tail_call_to(const struct address *caller, const char *callee) {
  const struct address *found = NULL;
  LIST_EACH (call, caller->tail_calls) {
    if (!is_callee(call->callee, callee)) continue;
    const struct address *jump = call->address;
    if (found || !jump->frames.count) return NULL;
    const char *jumping_function = jump->frames.items[jump->frames.count - 1].function;
    if (!jumping_function || !strcmp(jumping_function, callee)) return NULL;
    found = jump;
  }
  return found;
}

// Lists the stack's frames, and puts back those that tail calls left out. `callee` is the function that its
// innermost address called, or NULL if that is not known.
static void add_frames(struct site *site, const char *callee) {
  for (size_t i = 0; i < site->stack->depth; i++) {
    const struct address *address = site->stack->addresses[i];
    const struct address *jump = callee ? tail_call_to(address, callee) : NULL;
    if (jump)
      LIST_EACH (frame, jump->frames) *LIST_ADD(site->frames) = frame;
    LIST_EACH (frame, address->frames) {
      *LIST_ADD(site->frames) = frame;
      callee = frame->function;
    }
  }
}

// Lists a stack's frames, and works out which are the user's and who made the call on their behalf.
static void build_site(struct site *site, const struct stack *stack, const struct history *history,
                       struct table *known_owners) {
  const struct stack_use *use = history_find_use(history, stack);
  site->stack = stack;
  const char *callee = NULL;
  if (use)
    callee = use->call->name;
  else if (history_event_of(history, stack) == EVENT_HOST_FREE)
    callee = any_free;
  add_frames(site, callee);

  // Each frame's owner, which is NULL for the user's frames.
  const struct owner **owners = memory_zeroed(site->frames.count * sizeof(const struct owner *));
  for (size_t i = 0; i < site->frames.count; i++)
    owners[i] = remembered_owner(known_owners, site->frames.items[i]);
  if (use && use->looked_up && site->frames.count && !owners[0]) claim_stripped_cudart(site, owners);
  claim_inner_frames(site, owners);
  for (size_t i = 0; i < site->frames.count; i++) {
    const struct frame *frame = site->frames.items[i];
    if (i && owner_is_launch_stub(owners[i - 1]) && is_host_side_of_kernel(frame, site->frames.items[i - 1]))
      continue;
    site->in_python |=
        frame->address->module->is_script || (owners[i] && owners[i]->conduct == CONDUCT_INTERPRETS);
    if (!owners[i] && frame->address->module->path[0])
      *LIST_ADD(site->user) = frame;
    else if (owners[i] && !site->user.count)
      note_owner_beneath_user(site, owners[i], frame);
  }
  free(owners);
}

void sites_build(struct sites *sites, const struct history *history, const char *const *wrapper_globs) {
  struct table known_owners = {0};
  LIST_EACH (stack, history->code.stacks)
    build_site(LIST_ADD(sites->by_stack), *stack, history, &known_owners);
  table_free(&known_owners, NULL);
  wrappers_look_through(sites, history, wrapper_globs);
}

void sites_free(struct sites *sites) {
  LIST_EACH (site, sites->by_stack) {
    free(site->frames.items);
    free(site->user.items);
  }
  free(sites->by_stack.items);
}

const struct frame *site_location(const struct site *site) {
  if (site->user.count) {
    ASSERT(site->wrappers < site->user.count);
    return site->user.items[site->wrappers];
  }
  LIST_EACH (frame, site->frames) {
    const struct owner *owner = owner_of_frame(*frame);
    if (owner && owner_keeps_resources(owner)) return *frame;
  }
  if (!site->frames.count) return NULL;
  return site->frames.items[0];
}

const struct frame *site_location_or_script(const struct site *site) {
  const struct frame *location = site_location(site);
  if (!location || location->file) return location;
  LIST_EACH (frame, site->user)
    if ((*frame)->address->module->is_script) return *frame;
  return location;
}

// In a wrapper, the directive has only the name of the wrapper's parameter.
static char *name_in_directive(const struct site *site, struct clause_position position,
                               struct sources *sources) {
  const struct frame *location = site_location(site);
  if (site->wrappers || !location || !location->file) return NULL;
  return directive_variable(sources, location->file, location->line, position);
}

const char *site_variable_name(const struct site *site, const struct variable *variable,
                               struct sources *sources) {
  char *name = text_copy(variable->name);
  if (!name) name = name_in_directive(site, variable->position, sources);
  if (!name && variable->symbol) name = text_copy(address_variable_name(variable->symbol));
  if (!name) return NULL;
  const char *kept = table_text(&sources->names, name);
  free(name);
  return kept;
}

struct line_key frame_line_key(const struct frame *frame) {
  if (!frame->file) return (struct line_key){.where = frame->address};
  return (struct line_key){.where = frame->file, .line = frame->line};
}

// All that a library does with none of the user's frames on the stack counts as one line.
struct line_key site_line_key(const struct site *site) {
  if (site->user.count) return frame_line_key(site_location(site));
  if (site->keeper) return (struct line_key){.where = site->keeper};
  return (struct line_key){.where = site->stack};
}
