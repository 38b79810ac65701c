#include "inject/kernels/host/faults.h"

#include "inject/kernels/host/places.h"
#include "inject/kernels/host/verdicts.h"
#include "runtimes/cuda/statuses.h"

#include <stdlib.h>
#include <string.h>

// A fault as it was recorded, so that its count can follow.
struct told {
  bool is_told;
  struct verdict verdict;
};

// A thread that was ended, or whose store was dropped, leaves unwritten what it would have written.
static bool writes_were_lost;

static _Atomic uint32_t *flag_of(const struct context *context, size_t offset) {
  return (_Atomic uint32_t *)(context->log + offset);
}

static void record(const struct verdict *verdict, uint64_t count) {
  struct kernel_fault fault = verdict->fault;
  fault.count = count;
  struct kernel_fault_description description = {.fault = fault,
                                                 .module_path = verdict->strings[FAULT_MODULE_PATH],
                                                 .module_id = verdict->strings[FAULT_MODULE_ID],
                                                 .kernel = verdict->strings[FAULT_KERNEL_NAME],
                                                 .variable = verdict->strings[FAULT_VARIABLE_NAME]};
  if (fault.kind && count) recorder->describe(DESCRIPTION(&description));
}

void faults_report_block(const struct block *block, struct kernel_fault fault, uint64_t place) {
  struct verdict verdict = {.fault = fault};
  verdict.fault.block = block->start;
  verdict.fault.extent = block->bytes;
  verdict.fault.launches[0] = place;
  if (place) verdict.strings[FAULT_KERNEL_NAME] = places_numbered(place)->kernel->name;
  record(&verdict, 1);
}

// Threads on both sides of a mismatch may notice it. The barrier that comes first in the code is blamed.
static bool has_earlier_rival(const struct context *context, uint32_t key) {
  const struct rewritten *unit, *other_unit;
  const struct manifest_site *site = programs_site(key / KEYS_OF_A_SITE, &unit);
  for (const struct log_entry *entry = log_entries(context);
       site && entry < log_entries(context) + SLOT_COUNT; entry++) {
    uint32_t other_key = entry->key;
    if (other_key % KEYS_OF_A_SITE != FAULT_CODE_OTHER_BARRIER || other_key == key) continue;
    const struct manifest_site *other = programs_site(other_key / KEYS_OF_A_SITE, &other_unit);
    bool comes_first = other_key < key || context->told[entry - log_entries(context)].verdict.fault.kind;
    if (other && other_unit == unit && other->group == site->group && other->kernel == site->kernel &&
        comes_first)
      return true;
  }
  return false;
}

static bool loses_writes(uint32_t key) {
  const struct rewritten *unit;
  const struct manifest_site *site = key ? programs_site(key / KEYS_OF_A_SITE, &unit) : NULL;
  uint32_t seen = key % KEYS_OF_A_SITE;
  return site && (seen == FAULT_CODE_THREAD_ENDED || seen == FAULT_CODE_DEADLOCK ||
                  (seen == FAULT_CODE_MISALIGNED && (site->how & HOW_WRITES)));
}

void faults_collect(struct context *context) {
  if (!atomic_exchange(flag_of(context, LOG_HAS_NEWS), 0)) return;
  if (!context->told) context->told = memory_zeroed(SLOT_COUNT * sizeof *context->told);
  const struct log_entry *entries = log_entries(context);
  for (size_t slot = 0; slot < SLOT_COUNT; slot++) writes_were_lost |= loses_writes(entries[slot].key);
  for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
    uint32_t key = entries[slot].key, seen = key % KEYS_OF_A_SITE;
    struct told *told = &context->told[slot];
    if (!key || told->is_told || seen == FAULT_CODE_UNWRITTEN_SHARED) continue;
    told->is_told = true;
    if (seen == FAULT_CODE_UNWRITTEN && writes_were_lost)
      report_unchecked(GAP_IN_KERNELS, "later reads of unwritten memory",
                       "they may follow from an access that was skipped");
    else if (seen != FAULT_CODE_OTHER_BARRIER || !has_earlier_rival(context, key))
      told->verdict = verdicts_of(context, &entries[slot]);
    record(&told->verdict, 1);
  }
}

enum doubt { NO_DOUBT, FOLLOWS_ANOTHER_LOAD, FOLLOWS_ANOTHER_FAULT, IS_PROGRAMS_OWN };

// What another fault in the same kernel, or in a function that it may call, says of a load of the poison.
static enum doubt doubt_from(uint32_t key, uint32_t other_key) {
  const struct rewritten *unit, *other_unit;
  const struct manifest_site *site = programs_site(key / KEYS_OF_A_SITE, &unit);
  const struct manifest_site *other =
      other_key ? programs_site(other_key / KEYS_OF_A_SITE, &other_unit) : NULL;
  if (!site || !other || other_unit != unit || (other->kernel && other->kernel != site->kernel))
    return NO_DOUBT;
  switch (other_key % KEYS_OF_A_SITE) {
  case FAULT_CODE_POISON_STORED: return IS_PROGRAMS_OWN;
  case FAULT_CODE_UNWRITTEN_SHARED: return other_key < key ? FOLLOWS_ANOTHER_LOAD : NO_DOUBT;
  case FAULT_CODE_OTHER_BARRIER:
  case FAULT_CODE_THREAD_ENDED:
  case FAULT_CODE_DEADLOCK: return FOLLOWS_ANOTHER_FAULT;
  default: return other->how & HOW_SHARED ? FOLLOWS_ANOTHER_FAULT : NO_DOUBT;
  }
}

// A load of the poison can be judged only once its kernel has ended.
static void judge_poison(struct context *context) {
  const struct log_entry *entries = log_entries(context);
  for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
    uint32_t seen = entries[slot].key % KEYS_OF_A_SITE;
    if (seen != FAULT_CODE_UNWRITTEN_SHARED && seen != FAULT_CODE_POISON_STORED) continue;
    enum doubt doubt = NO_DOUBT; // a store of it is its own doubt
    for (size_t other = 0; other < SLOT_COUNT; other++) {
      enum doubt found = doubt_from(entries[slot].key, entries[other].key);
      if (found > doubt) doubt = found;
    }
    if (doubt >= FOLLOWS_ANOTHER_FAULT)
      report_unchecked(GAP_IN_KERNELS, "some reads of unwritten shared memory",
                       doubt == IS_PROGRAMS_OWN ? "the kernel itself stores the value that marks such memory"
                                                : "they may follow from another fault in the kernel");
    if (doubt || seen != FAULT_CODE_UNWRITTEN_SHARED) continue;
    context->told[slot].verdict = verdicts_of(context, &entries[slot]);
    record(&context->told[slot].verdict, 1);
  }
}

static void add_counts(const struct context *context) {
  uint64_t *counts = memory_zeroed(SLOT_COUNT * sizeof *counts);
  context_enter(context);
  DRIVER_WAITING(cuMemcpyDtoHAsync_v2, WORD(counts), context->work + WORK_COUNTS, SLOT_COUNT * sizeof *counts,
                 context->stream);
  DRIVER(cuMemsetD8Async, context->work, 0, WORK_ZEROS, context->stream);
  context_leave(context);
  for (size_t slot = 0; slot < SLOT_COUNT; slot++)
    if (counts[slot] && context->told[slot].verdict.fault.kind != FAULT_UNWRITTEN_COPY)
      record(&context->told[slot].verdict, counts[slot] - 1);
  free(counts);
}

void faults_settle(struct context *context) {
  faults_collect(context);
  struct log_entry *strays = log_entries(context) + SLOT_COUNT;
  for (size_t i = 0; i < STRAY_COUNT; i++) strays[i].key = 0;
  if (!context->told) return;
  judge_poison(context);
  add_counts(context);
  if (*flag_of(context, LOG_IS_FULL))
    report_unchecked(GAP_IN_KERNELS, "some faults in kernels",
                     "more than 1,024 instructions were at fault at once");
  memset(context->log, 0, LOG_BYTES);
  free(context->told);
  context->told = NULL;
}

// The driver still knows its own memory, such as a module's variables, after a trap.
static const struct log_entry *latest_wild_stray(const struct context *context) {
  const struct log_entry *strays = log_entries(context) + SLOT_COUNT, *latest = NULL;
  for (const struct log_entry *stray = strays; stray < strays + STRAY_COUNT; stray++)
    if (stray->key && (!latest || stray->time > latest->time) &&
        DRIVER(cuPointerGetAttribute, WORD(&(int){0}), ABI_POINTER_MEMORY_TYPE, stray->address))
      latest = stray;
  return latest;
}

bool faults_is_trap(uint32_t result) {
#define STATUS(code, class, ...) (STATUS_##class == STATUS_STICKY && result == (code)) ||
  return
#include "runtimes/cuda/statuses.def"
      false;
#undef STATUS
}

// Once a trap has ended all kernels, this finishes the entries that it cut short.
static void finish_entries(const struct context *context) {
  for (struct log_entry *entry = log_entries(context); entry < log_entries(context) + SLOT_COUNT; entry++)
    if (entry->early_key) {
      entry->key = entry->early_key;
      *flag_of(context, LOG_HAS_NEWS) = 1;
    }
}

void faults_after_failure(struct context *context, uint32_t result) {
  if (!context) return;
  if (faults_is_trap(result)) finish_entries(context);
  faults_collect(context);
  if (context->is_dead ||
      (result != CUDA_ERROR_ILLEGAL_ADDRESS && result != CUDA_ERROR_INVALID_ADDRESS_SPACE))
    return;
  context->is_dead = true;
  const struct log_entry *stray = latest_wild_stray(context);
  if (!stray) return;
  struct verdict verdict = verdicts_of(context, stray);
  verdict.fault.flags |= FAULT_WAS_FATAL;
  record(&verdict, 1);
}
