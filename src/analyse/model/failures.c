#include "analyse/model/failures.h"

#include "analyse/model/process.h"
#include "runtimes/cuda/statuses.h"

#include <stdlib.h>

enum { MOST_PENDING = 64, MOST_HOLDERS = 64 };

static int largest_first(const void *left, const void *right) {
  const struct remark *a = left, *b = right;
  return (a->bytes < b->bytes) - (a->bytes > b->bytes);
}

// Remarks on who holds the kind of memory that ran out, on the device where it did. numbers[1] is the total.
static void list_holders(struct process *process, struct fact *fact, uint64_t context) {
  const struct resources *resources = &process->resources;
  const struct handle_type *wanted = fact->key.type;
  void *device = rangemap_get(&resources->devices, context);
  struct rangemap places = {0};
  remark_list holders = {0};
  for (size_t family = 0; family < TYPE_COUNT; family++)
    RANGEMAP_EACH (entry, &resources->live[family]) {
      const struct resource *resource = entry.value;
      const struct handle_type *type = resource->call->type;
      bool same_pool = wanted == &handle_types[TYPE_PINNED_BLOCK] || handle_has(wanted, TRAIT_OFFLOAD)
                           ? type == wanted
                           : handle_has(type, TRAIT_ON_DEVICE) &&
                                 (!device || rangemap_get(&resources->devices, resource->context) == device);
      if (resource->swept_at || !same_pool) continue;
      size_t place = (uintptr_t)rangemap_get(&places, resource->stack->number);
      if (!place) {
        *LIST_ADD(holders) = (struct remark){.role = ROLE_HOLDER, .stack = resource->stack};
        rangemap_put(&places, resource->stack->number, (void *)(place = holders.count));
      }
      holders.items[place - 1].count++;
      holders.items[place - 1].bytes += resource->bytes;
      fact->numbers[1] += resource->bytes;
    }
  LIST_SORT(holders, largest_first);
  for (size_t i = 0; i < holders.count && i < MOST_HOLDERS; i++)
    remarks_add(&fact->remarks, holders.items[i]);
  free(holders.items);
  rangemap_free(&places, NULL);
}

static void await_retry(struct failures *failures, struct fact *fact, const struct event *event) {
  struct pending_failure *pending = NULL;
  LIST_EACH (earlier, failures->pending)
    if (earlier->fact == fact && earlier->thread == event->thread) pending = earlier;
  if (!pending && failures->pending.count == MOST_PENDING) return;
  if (!pending) pending = LIST_ADD(failures->pending);
  *pending =
      (struct pending_failure){fact, event->thread, pending->attempts + 1, event->bytes, event->detail};
}

void failures_record(struct process *process, const struct step *step) {
  struct failures *failures = &process->failures;
  const struct event *event = step->event;
  enum status_class class = status_of(step->call->runtime, event->head.result).class;
  struct fact *cause = class == STATUS_STICKY ? failures->kernel_fault
                       : class == STATUS_ECHO ? failures->latest
                                              : NULL;
  if (cause) {
    if (cause->key.stack != step->stack) fact_remark(cause, ROLE_FOLLOWED, step->stack, 0);
    return;
  }
  bool acquiring = event->head.type == EVENT_FAILURE && step->call->type;
  struct fact *fact =
      process_fact(process, FACT_FAILED, step, step->call->type, acquiring ? event->bytes : 0);
  if (fact->count == 1 && acquiring) fact->numbers[0] = event->bytes;
  if (fact->count == 1 && class == STATUS_OUT_OF_MEMORY) list_holders(process, fact, event->context);
  if (class == STATUS_UNFIT_CODE && event->head.type == EVENT_FAILURE) fact->numbers[2] = event->handle;
  if (class == STATUS_STICKY) failures->kernel_fault = fact;
  if (!(event->head.flags & EVENT_PROBING)) failures->latest = fact;
  if (acquiring) {
    failures->latest_acquisition = fact;
    await_retry(failures, fact, event);
  }
}

// A retry asks again from the same place, or for the same size, or for the same variable: so it may also
// settle for less, or for another kind of memory. Any other request of that kind ends the wait.
void failures_notice_success(struct process *process, const struct step *step) {
  struct failures *failures = &process->failures;
  const struct event *event = step->event;
  size_t kept = 0;
  LIST_EACH (pending, failures->pending) {
    const struct fact_key *failed = &pending->fact->key;
    bool is_memory = handle_has(failed->type, TRAIT_MEMORY);
    bool any_memory_will_do = is_memory && !failed->call->is_cufile && !step->call->is_cufile;
    bool comparable =
        any_memory_will_do ? handle_has(step->call->type, TRAIT_MEMORY) : failed->type == step->call->type;
    if (pending->thread != event->thread || !comparable ||
        (event->head.flags & ~failed->flags & EVENT_NESTED)) {
      failures->pending.items[kept++] = *pending;
    } else if (!is_memory || failed->stack == step->stack || pending->bytes == event->bytes ||
               (pending->destination && pending->destination == event->detail)) {
      pending->fact->recovered += pending->attempts;
    }
  }
  failures->pending.count = kept;
}

bool failures_follow_failed_acquisition(struct process *process, const struct step *step) {
  struct fact *cause = process->failures.latest_acquisition;
  if (!cause || cause->recovered == cause->count || cause->key.flags) return false;
  if (handle_has(cause->key.type, TRAIT_MEMORY) !=
      (!step->call->type || handle_has(step->call->type, TRAIT_MEMORY)))
    return false;
  fact_remark(cause, ROLE_FOLLOWED, step->stack, 0);
  return true;
}

void failures_free(struct failures *failures) { free(failures->pending.items); }
