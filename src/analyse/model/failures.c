#include "analyse/model/failures.h"

#include "analyse/model/process.h"
#include "runtimes/statuses.h"

#include <stdlib.h>

enum { MOST_PENDING = 64, MOST_HOLDERS = 64 };

static int largest_first(const void *left, const void *right) {
  const struct remark *a = left, *b = right;
  return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

// Whether the resource takes from the same memory as a request for the type `wanted` in `context`.
static bool competes_with(const struct resources *resources, const struct resource *resource,
                          const struct handle_type *wanted, uint64_t context) {
  const struct handle_type *type = resource->call->type;
  if (resource->context_ended_at) return false;
  if (wanted == &handle_types[TYPE_PINNED_BLOCK] || handle_has(wanted, TRAIT_OFFLOAD)) return type == wanted;
  if (!handle_has(type, TRAIT_ON_DEVICE)) return false;
  const void *device = rangemap_get(&resources->devices, context);
  return !device || rangemap_get(&resources->devices, resource->context) == device;
}

// Remarks on the stacks that hold the kind of memory that ran out, on the device where it did.
static void list_holders(struct process *process, struct fact *fact, uint64_t context) {
  const struct resources *resources = &process->resources;
  struct table indexes = {0}; // into `holders`, by stack
  remark_list holders = {0};
  for (size_t family = 0; family < TYPE_COUNT; family++)
    RANGEMAP_EACH (entry, &resources->live[family]) {
      const struct resource *resource = entry.value;
      if (!competes_with(resources, resource, fact->key.type, context)) continue;
      size_t index = table_number(&indexes, &resource->stack->number, sizeof resource->stack->number);
      struct remark *holder = index < holders.count ? &holders.items[index] : LIST_ADD(holders);
      holder->role = ROLE_HOLDER;
      holder->stack = resource->stack;
      holder->count++;
      holder->bytes += resource->bytes;
      fact->details.failure.bytes_held += resource->bytes;
    }
  LIST_SORT(holders, largest_first);
  for (size_t i = 0; i < holders.count && i < MOST_HOLDERS; i++)
    remarks_add(&fact->remarks, holders.items[i]);
  free(holders.items);
  table_free(&indexes, NULL);
}

static void await_retry(struct failures *failures, struct fact *fact, const struct event *event) {
  struct pending_failure *pending = NULL;
  LIST_EACH (earlier, failures->pending)
    if (earlier->fact == fact && earlier->thread == event->thread) pending = earlier;
  if (!pending) {
    if (failures->pending.count == MOST_PENDING) return;
    pending = LIST_ADD(failures->pending);
    *pending = (struct pending_failure){.fact = fact, .thread = event->thread};
  }
  pending->attempts++;
  pending->bytes = event->failure.bytes;
  pending->variable = event->failure.variable;
}

// The earlier failure that a status of this class only repeats, or NULL.
static struct fact *cause_of(const struct failures *failures, enum status_class class) {
  switch (class) {
  case STATUS_STICKY: return failures->kernel_fault;
  case STATUS_ECHO: return failures->latest;
  default: return NULL;
  }
}

void failures_record(struct process *process, const struct action *action) {
  struct failures *failures = &process->failures;
  const struct event *event = action->event;
  enum status_class class = status_of(action->call->runtime, event->head.result).class;
  struct fact *cause = cause_of(failures, class);
  if (cause) {
    if (cause->key.stack != action->stack) fact_remark(cause, ROLE_FOLLOWED, action->stack, 0);
    return;
  }

  // A release, reset or transfer that failed has none of these fields.
  bool is_failure_event = event->head.type == EVENT_FAILURE;
  struct failure_event failure = {0};
  if (is_failure_event) failure = event->failure;
  bool is_acquiring = is_failure_event && action->call->type;
  uint64_t bytes = is_acquiring ? failure.bytes : 0;

  struct fact *fact = process_fact(process, FACT_FAILED, action, action->call->type, bytes);
  if (fact->count == 1) {
    fact->details.failure.bytes_asked = bytes;
    if (class == STATUS_OUT_OF_MEMORY) list_holders(process, fact, failure.context);
  }
  if (class == STATUS_UNFIT_CODE && is_failure_event)
    fact->details.failure.architecture = failure.architecture;
  if (class == STATUS_STICKY) failures->kernel_fault = fact;
  if (!(event->head.flags & EVENT_PROBING)) failures->latest = fact;
  if (is_acquiring) {
    failures->latest_acquisition = fact;
    await_retry(failures, fact, event);
  }
}

// Whether this acquisition is the thread's next request for that kind of thing, which ends the wait for a
// retry. After a failure to get memory, any other kind of memory counts.
static bool ends_wait(const struct pending_failure *pending, const struct action *action) {
  const struct fact_key *failed = &pending->fact->key;
  const struct event *event = action->event;
  if (pending->thread != event->thread) return false;
  if ((event->head.flags & EVENT_NESTED) && !(failed->flags & EVENT_NESTED)) return false;
  bool any_memory_will_do = handle_has(failed->type, TRAIT_MEMORY) &&
                            failed->call->known_runtime != RUNTIME_CUFILE &&
                            action->call->known_runtime != RUNTIME_CUFILE;
  if (any_memory_will_do) return handle_has(action->call->type, TRAIT_MEMORY);
  return failed->type == action->call->type;
}

// A retry for memory asks again from the same stack, or for the same size, or for the same variable. So it
// may also settle for less, or for another kind of memory.
static bool is_retry(const struct pending_failure *pending, const struct action *action) {
  const struct fact_key *failed = &pending->fact->key;
  const struct acquire_event *acquired = &action->event->acquire;
  if (!handle_has(failed->type, TRAIT_MEMORY)) return true;
  return failed->stack == action->stack || pending->bytes == acquired->bytes ||
         (pending->variable && pending->variable == acquired->variable);
}

void failures_notice_success(struct process *process, const struct action *action) {
  struct failures *failures = &process->failures;
  size_t kept = 0;
  LIST_EACH (pending, failures->pending) {
    if (!ends_wait(pending, action))
      failures->pending.items[kept++] = *pending;
    else if (is_retry(pending, action))
      pending->fact->recovered += pending->attempts;
  }
  failures->pending.count = kept;
}

bool failures_follow_failed_acquisition(struct process *process, const struct action *action) {
  struct fact *cause = process->failures.latest_acquisition;
  // A runtime's own attempts, and probes, leave the program nothing.
  if (!cause || cause->recovered == cause->count || cause->key.flags) return false;
  bool uses_memory = !action->call->type || handle_has(action->call->type, TRAIT_MEMORY);
  if (handle_has(cause->key.type, TRAIT_MEMORY) != uses_memory) return false;
  fact_remark(cause, ROLE_FOLLOWED, action->stack, 0);
  return true;
}

void failures_free(struct failures *failures) { free(failures->pending.items); }
