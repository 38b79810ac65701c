#include "analyse/model/cufile.h"

#include "analyse/model/process.h"
#include "analyse/model/transfers.h"

// cuFile's statuses for a second registration.
enum { MEMORY_ALREADY_REGISTERED = 5023, HANDLE_ALREADY_REGISTERED = 5028 };

// NULL also if cuFile has been closed since it was acquired.
static struct resource *find_live(struct process *process, enum handle_type_id type, uint64_t handle) {
  struct resource *resource = rangemap_get(&process->resources.live[type], handle);
  return resource && !resource->context_ended_at ? resource : NULL;
}

// ---- Registrations that outlast what they register

// `role` says what `stack` did to the memory or the file.
static void report_stale(struct process *process, struct resource *resource, enum role role,
                         const struct stack *stack) {
  if (resource->excused) return;
  struct fact_key key = resource_fact_key(resource);
  key.kind = FACT_STALE_REGISTRATION;
  struct fact *fact = facts_add(&process->outcome->facts, key, resource->bytes);
  fact_remark(fact, role, stack, resource->bytes);
  rangemap_put(&process->cufile.faults, resource->handle, fact);
  resource->excused = true;
}

// Registrations may overlap each other, so the search begins as far below the range as the longest could
// reach.
void cufile_lose_memory(struct process *process, const struct stack *stack, uint64_t start, uint64_t bytes) {
  if (!bytes) return;
  const struct rangemap *buffers = &process->resources.live[TYPE_CUFILE_BUFFER];
  uint64_t reach = process->cufile.longest_buffer;
  struct rangemap_entry next = rangemap_at_or_above(buffers, start > reach ? start - reach : 0);
  for (; next.value && next.key != UINT64_MAX; next = rangemap_at_or_above(buffers, next.key + 1)) {
    struct resource *buffer = next.value;
    bool is_past_range = next.key >= start && next.key - start >= bytes;
    if (is_past_range) break;
    if (!buffer->context_ended_at && buffer->handle + buffer->bytes > start)
      report_stale(process, buffer, ROLE_FREED, stack);
  }
}

// Both descriptors and handles are used again, so the two must still name each other.
static struct resource *file_of(struct process *process, uint64_t descriptor_plus_one) {
  uint64_t handle = (uintptr_t)rangemap_get(&process->cufile.files, descriptor_plus_one);
  bool is_current = (uintptr_t)rangemap_get(&process->cufile.descriptors, handle) == descriptor_plus_one;
  return is_current ? find_live(process, TYPE_CUFILE_FILE, handle) : NULL;
}

void cufile_file_closed(struct process *process, const struct action *action) {
  struct resource *file = file_of(process, action->event->file_close.descriptor_plus_one);
  if (file) report_stale(process, file, ROLE_CLOSED, action->stack);
}

// The fact that the resource has gone stale, or NULL. The resource may be NULL too.
static struct fact *stale_fact(struct process *process, const struct resource *resource) {
  if (!resource) return NULL;
  struct fact *fact = rangemap_get(&process->cufile.faults, resource->handle);
  return fact && fact->key.kind == FACT_STALE_REGISTRATION ? fact : NULL;
}

// ---- Reads and writes

// Makes a fact if the range does not fit its allocation or its registration, and says whether it did. cuFile
// finds a registration by its exact address, and serves any other pointer without one.
static bool check_range(struct process *process, const struct action *action) {
  const struct file_io_event *io = &action->event->file_io;
  bool writes_memory = action->event->head.type == EVENT_FILE_READ;
  if (!io->bytes) return false;
  if (transfers_check_range(process, action, io->buffer, io->offset, io->bytes, writes_memory)) return true;

  const struct resource *buffer = find_live(process, TYPE_CUFILE_BUFFER, io->buffer);
  if (!buffer || (io->offset <= buffer->bytes && io->bytes <= buffer->bytes - io->offset)) return false;
  struct fact *fact = process_fact(process, FACT_PAST_REGISTRATION, action, buffer->call->type, io->bytes);
  if (fact->count == 1)
    fact->details.range = (struct range_details){.offset = io->offset,
                                                 .bytes = io->bytes,
                                                 .allocation_bytes = buffer->bytes,
                                                 .is_write = writes_memory};
  fact_remark(fact, ROLE_REGISTERED, buffer->stack, buffer->bytes);
  return true;
}

void cufile_check_io(struct process *process, const struct action *action) {
  const struct file_io_event *io = &action->event->file_io;
  struct fact *stale = stale_fact(process, find_live(process, TYPE_CUFILE_FILE, io->file));
  if (!stale) stale = stale_fact(process, find_live(process, TYPE_CUFILE_BUFFER, io->buffer));
  if (stale) fact_remark(stale, ROLE_USED_STALE, action->stack, io->bytes);
  bool is_at_fault = stale || check_range(process, action);
  process->cufile.at_fault = is_at_fault ? action->stack : NULL;
  process->outcome->tally.transfers++;
}

// ---- Registering and deregistering

// The registration for whose sake cuFile refused another, or NULL.
static const struct resource *earlier_registration(struct process *process, const struct event *event) {
  switch (event->head.result) {
  case MEMORY_ALREADY_REGISTERED: return find_live(process, TYPE_CUFILE_BUFFER, event->failure.buffer);
  case HANDLE_ALREADY_REGISTERED: return file_of(process, event->failure.descriptor_plus_one);
  default: return NULL;
  }
}

// True if a fact now says why the call failed.
static bool explain_refusal(struct process *process, const struct action *action) {
  const struct failure_event *failure = &action->event->failure;
  const struct resource *earlier = earlier_registration(process, action->event);
  if (!earlier) {
    bool registers_memory = action->call->type == &handle_types[TYPE_CUFILE_BUFFER] && failure->bytes;
    return registers_memory &&
           transfers_check_range(process, action, failure->buffer, 0, failure->bytes, true);
  }
  struct fact *stale = stale_fact(process, earlier);
  if (stale) {
    fact_remark(stale, ROLE_FOLLOWED, action->stack, 0);
    return true;
  }
  struct fact *fact =
      process_fact(process, FACT_REGISTERED_TWICE, action, action->call->type, failure->bytes);
  fact_remark(fact, ROLE_REGISTERED, earlier->stack, earlier->bytes);
  rangemap_put(&process->cufile.faults, earlier->handle, fact);
  return true;
}

static void note_acquisition(struct process *process, const struct action *action) {
  struct cufile *cufile = &process->cufile;
  const struct acquire_event *acquired = &action->event->acquire;
  rangemap_remove(&cufile->faults, acquired->handle);
  if (acquired->bytes > cufile->longest_buffer) cufile->longest_buffer = acquired->bytes;
  if (action->call->type != &handle_types[TYPE_CUFILE_FILE] || !acquired->descriptor_plus_one) return;
  if (acquired->handle) rangemap_put(&cufile->files, acquired->descriptor_plus_one, (void *)acquired->handle);
  rangemap_put(&cufile->descriptors, acquired->handle, (void *)acquired->descriptor_plus_one);
}

// True if the release only follows from a fault that is known, which it is then listed under.
static bool release_follows_fault(struct process *process, const struct action *action) {
  uint64_t handle = action->event->release.handle;
  struct fact *fault = rangemap_get(&process->cufile.faults, handle);
  if (!fault || fault->key.type != action->call->type) return false;
  struct resource *resource = find_live(process, (enum handle_type_id)action->call->family, handle);
  if (!resource) { // whoever registered twice will deregister twice
    fact_remark(fault, ROLE_FOLLOWED, action->stack, 0);
    return true;
  }
  if (fault->key.kind != FACT_STALE_REGISTRATION) return false;
  fact_remark(fault, ROLE_DEREGISTERED_LATE, action->stack, 0);
  resources_retire(process, resource, action->stack);
  rangemap_remove(&process->cufile.faults, handle);
  return true;
}

bool cufile_apply(struct process *process, const struct action *action) {
  switch (action->event->head.type) {
  case EVENT_FAILURE: return process->cufile.at_fault == action->stack || explain_refusal(process, action);
  case EVENT_RELEASE: return release_follows_fault(process, action);
  case EVENT_RESET: resources_end_context(process, action->stack, CUFILE_CONTEXT, false); return true;
  case EVENT_ACQUIRE: note_acquisition(process, action); return false;
  default: return false;
  }
}

void cufile_free(struct cufile *cufile) {
  rangemap_free(&cufile->files, NULL);
  rangemap_free(&cufile->descriptors, NULL);
  rangemap_free(&cufile->faults, NULL);
}
