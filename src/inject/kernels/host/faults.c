#include "inject/kernels/host/faults.h"

#include "inject/kernels/host/call_sites.h"
#include "inject/kernels/host/copied_values.h"
#include "inject/kernels/host/decoding.h"
#include "inject/kernels/host/device_stacks.h"
#include "inject/kernels/host/shifted_pointers.h"
#include "inject/kernels/host/wild_accesses.h"
#include "runtimes/statuses.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

// What became of a slot of the log. It is kept so that the fault's count can be added later.
struct recorded_fault {
  bool has_been_read;
  struct kernel_fault_description description; // its kind is 0 if nothing was recorded
};

// A thread that was ended, or whose store was dropped, leaves unwritten what it would have written.
static bool writes_were_lost;

static void record(struct kernel_fault_description description, uint64_t count) {
  if (!description.fault.kind) return;
  description.fault.count = count;
  recorder->describe(DESCRIPTION(&description));
}

void faults_report_for_allocation(const struct allocation *allocation, struct kernel_fault fault,
                                  uint64_t launch) {
  if (fault.kind == FAULT_UNUSED && writes_were_lost) return;
  fault.block = allocation->start;
  fault.extent = allocation->bytes;
  fault.launches[0] = launch;
  struct kernel_fault_description description = {.fault = fault};
  if (launch) description.kernel = call_sites_numbered(launch)->kernel->name;
  record(description, 1);
}

static void record_slot(struct context *context, size_t slot) {
  struct recorded_fault *recorded = &context->recorded[slot];
  recorded->description = decode_fault(context, &context->shadow.log->faults[slot]);
  record(recorded->description, 1);
}

// Threads at both barriers of a mismatch may notice it. The barrier that comes first in the code is blamed,
// unless the other has been reported already.
static bool is_other_barrier_blamed(const struct context *context, uint32_t key) {
  struct checked_site own = images_find_site(log_key_site(key));
  if (!own.site) return false;
  for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
    uint32_t other_key = context->shadow.log->faults[slot].key;
    if (log_key_code(other_key) != FAULT_CODE_OTHER_BARRIER || other_key == key) continue;
    struct checked_site other = images_find_site(log_key_site(other_key));
    if (!other.site || other.unit != own.unit) continue;
    if (other.site->group != own.site->group || other.site->kernel != own.site->kernel) continue;
    if (other_key < key || context->recorded[slot].description.fault.kind) return true;
  }
  return false;
}

static bool loses_writes(uint32_t key) {
  if (!key) return false;
  const struct manifest_site *site = images_find_site(log_key_site(key)).site;
  if (!site) return false;
  switch (log_key_code(key)) {
  case FAULT_CODE_THREAD_ENDED:
  case FAULT_CODE_DEADLOCK: return true;
  case FAULT_CODE_UNKNOWN_TENSOR:
  case FAULT_CODE_MISALIGNED: return site->how & HOW_WRITES;
  default: return false;
  }
}

static void collect_slot(struct context *context, size_t slot) {
  uint32_t key = context->shadow.log->faults[slot].key;
  uint32_t code = log_key_code(key);
  if (context->recorded[slot].has_been_read) return;
  if (code == FAULT_CODE_UNWRITTEN_SHARED) return; // settle_unwritten_shared judges it
  context->recorded[slot].has_been_read = true;

  if (code == FAULT_CODE_UNKNOWN_TENSOR) {
    report_unchecked(GAP_IN_KERNELS, "some copies through a tensor map",
                     "the map was changed after it was encoded, or its elements are packed, interleaved or "
                     "stepped over, or there were more than 8,000 maps");
    return;
  }
  if (code == FAULT_CODE_UNWRITTEN && context->shadow.transfers->was_late) return; // writes.c reports that
  if (code == FAULT_CODE_UNWRITTEN && writes_were_lost) {
    report_unchecked(GAP_IN_KERNELS, "later reads of unwritten memory",
                     "they may follow from an access that was skipped or not checked");
    return;
  }
  if (code == FAULT_CODE_OTHER_BARRIER && is_other_barrier_blamed(context, key)) return;
  record_slot(context, slot);
}

void faults_collect(struct context *context) {
  struct fault_log *log = context->shadow.log;
  device_stacks_collect(context);
  wild_accesses_answer(context);
  if (!atomic_exchange(&log->has_news, 0)) return;
  if (!context->recorded) context->recorded = memory_zeroed(SLOT_COUNT * sizeof *context->recorded);
  for (size_t slot = 0; slot < SLOT_COUNT; slot++)
    if (loses_writes(log->faults[slot].key)) writes_were_lost = true;
  for (size_t slot = 0; slot < SLOT_COUNT; slot++)
    if (!context->recorded[slot].has_been_read && copied_values_note(&log->faults[slot]))
      context->recorded[slot].has_been_read = true;
  for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
    if (!log->faults[slot].key) continue;
    collect_slot(context, slot);
    log->faults[slot].early_key = 0; // the thread that logged it may be waiting for this
  }
}

// Shared memory starts out filled with a poison value, so a load of that value suggests that nothing was
// stored. These are the reasons not to report such a load.
struct poison_doubts {
  bool program_stores_poison;
  bool follows_another_fault;
  bool follows_another_load;
};

// Of two loads, one whose value has mattered is reported before one that is not sure. Otherwise it is the
// first.
static bool is_reported_before(struct checked_site site, struct checked_site other) {
  bool is_unsure = site.site->how & HOW_UNSURE;
  bool other_is_unsure = other.site->how & HOW_UNSURE;
  if (is_unsure != other_is_unsure) return other_is_unsure;
  return site.site < other.site;
}

// Weighs the other faults in the same kernel, and in the functions that it may call.
static struct poison_doubts doubts_about(const struct fault_log *log, uint32_t key) {
  struct poison_doubts doubts = {0};
  struct checked_site own = images_find_site(log_key_site(key));
  if (!own.site) return doubts;
  for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
    uint32_t other_key = log->faults[slot].key;
    if (!other_key) continue;
    struct checked_site other = images_find_site(log_key_site(other_key));
    if (!other.site || other.unit != own.unit) continue;
    if (other.site->kernel && other.site->kernel != own.site->kernel) continue;
    switch (log_key_code(other_key)) {
    case FAULT_CODE_POISON_STORED: doubts.program_stores_poison = true; break;
    case FAULT_CODE_UNWRITTEN_SHARED:
      if (is_reported_before(other, own)) doubts.follows_another_load = true;
      break;
    case FAULT_CODE_OTHER_BARRIER:
    case FAULT_CODE_THREAD_ENDED:
    case FAULT_CODE_DEADLOCK: doubts.follows_another_fault = true; break;
    default:
      if (other.site->how & HOW_SHARED) doubts.follows_another_fault = true;
    }
  }
  return doubts;
}

// A load of the poison can be judged only once its kernel has ended, when all its other faults are known.
static void settle_unwritten_shared(struct context *context) {
  static const char what[] = "some reads of unwritten shared memory";
  const struct fault_log *log = context->shadow.log;
  for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
    uint32_t key = log->faults[slot].key;
    uint32_t code = log_key_code(key);
    if (code != FAULT_CODE_UNWRITTEN_SHARED && code != FAULT_CODE_POISON_STORED) continue;
    struct poison_doubts doubts = doubts_about(log, key);
    if (doubts.program_stores_poison)
      report_unchecked(GAP_IN_KERNELS, what, "the kernel itself stores the value that marks such memory");
    else if (doubts.follows_another_fault)
      report_unchecked(GAP_IN_KERNELS, what, "they may follow from another fault in the kernel");
    else if (code == FAULT_CODE_UNWRITTEN_SHARED && !doubts.follows_another_load)
      record_slot(context, slot);
  }
}

// Each fault has been recorded with a count of 1. A copy or a library's call stays at that, however many of
// its bytes were at fault.
static void add_counts(const struct context *context) {
  uint64_t *counts = memory_zeroed(SLOT_COUNT * sizeof *counts);
  context_enter(context);
  shadow_take_counts(&context->shadow, counts);
  context_leave(context);
  for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
    const struct kernel_fault_description *description = &context->recorded[slot].description;
    uint64_t kind = description->fault.kind;
    if (counts[slot] > 1 && kind != FAULT_UNWRITTEN_COPY && !fault_is_in_argument(kind))
      record(*description, counts[slot] - 1);
  }
  free(counts);
}

// A record with a count of 0 only adds its flags to the fault.
static void settle_shifted_pointers(struct context *context) {
  for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
    struct kernel_fault_description description = context->recorded[slot].description;
    if (!(description.fault.flags & FAULT_MAY_BE_SHIFTED)) continue;
    context_enter(context);
    description.fault.flags |= shifted_pointers_weigh(context, slot, &description.fault);
    context_leave(context);
    record(description, 0);
  }
}

void faults_settle(struct context *context) {
  struct fault_log *log = context->shadow.log;
  faults_collect(context);
  // Nothing has trapped, so those pages were somebody's.
  for (size_t i = 0; i < STRAY_COUNT; i++) log->unknown_pages[i].key = 0;
  if (!context->recorded) return;

  settle_unwritten_shared(context);
  settle_shifted_pointers(context);
  add_counts(context);
  if (log->is_full)
    report_unchecked(GAP_IN_KERNELS, "some faults in kernels",
                     "more than 1,024 instructions were at fault at once");
  memset(log, 0, LOG_QUESTIONS);
  device_stacks_forget(context);
  free(context->recorded);
  context->recorded = NULL;
}

bool faults_is_trap(uint32_t result) {
  static const struct {
    uint32_t code;
    enum status_class class;
  } rows[] = {
#define STATUS(code, class, ...) {code, STATUS_##class},
#include "runtimes/cuda/statuses.def"
#undef STATUS
  };
  if (!result) return false;
  for (size_t i = 0; i < COUNT_OF(rows); i++)
    if (rows[i].code == result && rows[i].class == STATUS_STICKY) return true;
  return false;
}

// Once a trap has ended all kernels, this finishes the entries that it cut short.
static void finish_entries(struct fault_log *log) {
  for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
    struct log_entry *entry = &log->faults[slot];
    if (!entry->early_key) continue;
    entry->key = entry->early_key;
    log->has_news = 1;
  }
}

// The access that most likely trapped: the latest to a page that is neither ours nor the driver's.
static const struct log_entry *latest_wild_access(const struct fault_log *log) {
  const struct log_entry *latest = NULL;
  for (size_t i = 0; i < STRAY_COUNT; i++) {
    const struct log_entry *entry = &log->unknown_pages[i];
    if (!entry->key || (latest && entry->time <= latest->time)) continue;
    if (!address_is_known_to_driver(entry->address)) latest = entry;
  }
  return latest;
}

void faults_after_failure(struct context *context, uint32_t result) {
  if (!context) return;
  if (faults_is_trap(result)) finish_entries(context->shadow.log);
  faults_collect(context);

  bool is_bad_address = result == CUDA_ERROR_ILLEGAL_ADDRESS || result == CUDA_ERROR_INVALID_ADDRESS_SPACE;
  if (!is_bad_address || context->is_dead) return;
  context->is_dead = true;
  const struct log_entry *entry = latest_wild_access(context->shadow.log);
  if (!entry) return;
  struct kernel_fault_description description = decode_fault(context, entry);
  description.fault.flags |= FAULT_WAS_FATAL;
  record(description, 1);
}
