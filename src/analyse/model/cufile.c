#include "analyse/model/cufile.h"

#include "analyse/model/process.h"
#include "analyse/model/transfers.h"

#include <string.h>

enum { MEMORY_ALREADY_REGISTERED = 5023, HANDLE_ALREADY_REGISTERED = 5028 };

static struct resource *live(struct process *process, enum handle_type_id type, uint64_t handle) {
  struct resource *resource = rangemap_get(&process->resources.live[type], handle);
  return resource && !resource->swept_at ? resource : NULL;
}

static void report_stale(struct process *process, struct resource *resource, enum role role,
                         const struct stack *stack) {
  if (resource->excused) return;
  struct fact_key key = {resource->stack,
                         resource->call,
                         resource->call->type,
                         FACT_STALE_REGISTRATION,
                         0,
                         resource->flags & EVENT_NESTED,
                         .variant = 0};
  struct fact *fact = facts_add(&process->outcome->facts, key, resource->bytes);
  fact_remark(fact, role, stack, resource->bytes);
  rangemap_put(&process->cufile.faults, resource->handle, fact);
  resource->excused = true;
}

void cufile_lose_memory(struct process *process, const struct stack *stack, uint64_t start, uint64_t bytes) {
  const struct rangemap *buffers = &process->resources.live[TYPE_CUFILE_BUFFER];
  uint64_t reach = process->cufile.longest_buffer, from = start > reach ? start - reach : 0;
  for (struct rangemap_entry next; bytes && (next = rangemap_at_or_above(buffers, from)).value;
       from = next.key + 1) {
    struct resource *buffer = next.value;
    if ((next.key >= start && next.key - start >= bytes) || next.key == UINT64_MAX) break;
    if (!buffer->swept_at && buffer->handle + buffer->bytes > start)
      report_stale(process, buffer, ROLE_FREED, stack);
  }
}

// Both descriptors and handles are used again, so the two must still name each other.
static struct resource *file_of(struct process *process, uint64_t descriptor) {
  uint64_t handle = (uintptr_t)rangemap_get(&process->cufile.files, descriptor);
  bool is_current = (uintptr_t)rangemap_get(&process->cufile.descriptors, handle) == descriptor;
  return is_current ? live(process, TYPE_CUFILE_FILE, handle) : NULL;
}

void cufile_file_closed(struct process *process, const struct step *step) {
  struct resource *file = file_of(process, step->event->detail);
  if (file) report_stale(process, file, ROLE_CLOSED, step->stack);
}

// cuFile finds a registration by its exact address. Any other pointer is served without one.
static struct fact *check_range(struct process *process, const struct step *step) {
  const struct event *event = step->event;
  bool writes_memory = event->head.type == EVENT_FILE_READ;
  const struct resource *buffer = live(process, TYPE_CUFILE_BUFFER, event->handle);
  if (!event->bytes) return NULL;
  struct fact *fact =
      transfers_check_range(process, step, event->handle, event->detail, event->bytes, writes_memory);
  if (fact || !buffer || (event->detail <= buffer->bytes && event->bytes <= buffer->bytes - event->detail))
    return fact;
  fact = process_fact(process, FACT_PAST_REGISTRATION, step, buffer->call->type, event->bytes);
  uint64_t numbers[] = {event->detail, event->bytes, buffer->bytes, writes_memory};
  if (fact->count == 1) memcpy(fact->numbers, numbers, sizeof numbers);
  fact_remark(fact, ROLE_REGISTERED, buffer->stack, buffer->bytes);
  return fact;
}

static struct fact *stale_fact(struct process *process, const struct resource *resource) {
  struct fact *fact = resource ? rangemap_get(&process->cufile.faults, resource->handle) : NULL;
  return fact && fact->key.kind == FACT_STALE_REGISTRATION ? fact : NULL;
}

static void check_io(struct process *process, const struct step *step) {
  struct fact *stale = stale_fact(process, live(process, TYPE_CUFILE_FILE, step->event->context));
  if (!stale) stale = stale_fact(process, live(process, TYPE_CUFILE_BUFFER, step->event->handle));
  if (stale) fact_remark(stale, ROLE_USED_STALE, step->stack, step->event->bytes);
  process->cufile.at_fault = stale || check_range(process, step) ? step->stack : NULL;
  process->outcome->tally.transfers++;
}

static bool explain_refusal(struct process *process, const struct step *step) {
  const struct event *event = step->event;
  const struct resource *earlier =
      event->head.result == MEMORY_ALREADY_REGISTERED   ? live(process, TYPE_CUFILE_BUFFER, event->handle)
      : event->head.result == HANDLE_ALREADY_REGISTERED ? file_of(process, event->detail)
                                                        : NULL;
  if (!earlier)
    return step->call->type == &handle_types[TYPE_CUFILE_BUFFER] && event->bytes &&
           transfers_check_range(process, step, event->handle, 0, event->bytes, true);
  struct fact *stale = stale_fact(process, earlier);
  if (stale) {
    fact_remark(stale, ROLE_FOLLOWED, step->stack, 0);
    return true;
  }
  struct fact *fact = process_fact(process, FACT_REGISTERED_TWICE, step, step->call->type, event->bytes);
  fact_remark(fact, ROLE_REGISTERED, earlier->stack, earlier->bytes);
  rangemap_put(&process->cufile.faults, earlier->handle, fact);
  return true;
}

static void note_acquisition(struct process *process, const struct step *step) {
  struct cufile *cufile = &process->cufile;
  const struct event *event = step->event;
  rangemap_remove(&cufile->faults, event->handle);
  if (event->bytes > cufile->longest_buffer) cufile->longest_buffer = event->bytes;
  if (step->call->type != &handle_types[TYPE_CUFILE_FILE] || !event->detail) return;
  if (event->handle) rangemap_put(&cufile->files, event->detail, (void *)event->handle);
  rangemap_put(&cufile->descriptors, event->handle, (void *)event->detail);
}

// Whoever registered twice will deregister twice.
static bool follows_fault(struct process *process, const struct step *step) {
  struct fact *fault = rangemap_get(&process->cufile.faults, step->event->handle);
  struct resource *resource = live(process, (enum handle_type_id)step->call->family, step->event->handle);
  if (!fault || fault->key.type != step->call->type) return false;
  if (resource && fault->key.kind == FACT_STALE_REGISTRATION) {
    fact_remark(fault, ROLE_DEREGISTERED_LATE, step->stack, 0);
    resources_retire(process, resource, step->stack);
    rangemap_remove(&process->cufile.faults, step->event->handle);
  } else if (!resource) {
    fact_remark(fault, ROLE_FOLLOWED, step->stack, 0);
  }
  return !resource || fault->key.kind == FACT_STALE_REGISTRATION;
}

bool cufile_apply(struct process *process, const struct step *step) {
  switch (step->event->head.type) {
  case EVENT_FILE_READ:
  case EVENT_FILE_WRITE: check_io(process, step); return true;
  case EVENT_FAILURE: return process->cufile.at_fault == step->stack || explain_refusal(process, step);
  case EVENT_RELEASE: return step->call->type && follows_fault(process, step);
  case EVENT_RESET: resources_sweep(process, step->stack, CUFILE_CONTEXT, false); return true;
  case EVENT_ACQUIRE: note_acquisition(process, step); return false;
  default: return false;
  }
}

void cufile_free(struct cufile *cufile) {
  rangemap_free(&cufile->files, NULL);
  rangemap_free(&cufile->descriptors, NULL);
  rangemap_free(&cufile->faults, NULL);
}
