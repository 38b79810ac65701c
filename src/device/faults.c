#include "device/faults.h"

#include "device/places.h"

#include <stdlib.h>
#include <string.h>

struct log_entry {
  uint64_t address, extent;
  uint32_t thread[3], threads, block[3], grid_width;
  uint64_t time;
  _Atomic uint32_t key;
};
_Static_assert(offsetof(struct log_entry, block) == ENTRY_BLOCK &&
                   offsetof(struct log_entry, key) == ENTRY_KEY && sizeof(struct log_entry) == ENTRY_BYTES,
               "it is laid out as kernels write it");

enum { KEYS_OF_A_SITE = 16 };

// A fault as it was recorded, so that its count can follow. Its kind is 0 if it was left out.
struct told {
  bool is_told;
  struct kernel_fault fault;
  const char *strings[FAULT_STRING_COUNT];
};

// A thread that was ended, or whose store was dropped, leaves unwritten what it would have written.
static bool writes_were_lost;

static struct log_entry *entries_of(const struct context *context) {
  return (struct log_entry *)context->log;
}
static _Atomic uint32_t *flag_of(const struct context *context, size_t offset) {
  return (_Atomic uint32_t *)(context->log + offset);
}

static void record(const struct told *told, uint64_t count) {
  struct kernel_fault fault = told->fault;
  fault.count = count;
  struct description description = {
      DESCRIBE_KERNEL_FAULT, sizeof fault / RECORD_WORD, FAULT_STRING_COUNT, &fault.kind, {0}};
  for (size_t i = 0; i < FAULT_STRING_COUNT; i++)
    description.strings[i] = told->strings[i] ? told->strings[i] : "";
  if (fault.kind && count) recorder->describe(&description);
}

void faults_report_block(const struct block *block, struct kernel_fault fault, uint64_t place) {
  struct told told = {.fault = fault};
  told.fault.block = block->start;
  told.fault.extent = block->bytes;
  told.fault.launches[0] = place;
  if (place) told.strings[FAULT_KERNEL_NAME] = places_numbered(place)->kernel->name;
  record(&told, 1);
}

static void place_in_block(struct kernel_fault *fault, const struct block *block) {
  if (!block) return;
  fault->block = block->start;
  fault->offset -= block->start;
  fault->extent = block->bytes;
}

static void classify(struct kernel_fault *fault, uint32_t seen, const struct manifest_site *site) {
  static const uint8_t kinds[KEYS_OF_A_SITE] = {[SEEN_MISALIGNED] = FAULT_MISALIGNED,
                                                [SEEN_UNWRITTEN] = FAULT_UNWRITTEN,
                                                [SEEN_OUTSIDE_VARIABLE] = FAULT_OUTSIDE_VARIABLE,
                                                [SEEN_OUTSIDE_SHARED] = FAULT_OUTSIDE_SHARED,
                                                [SEEN_OTHER_BARRIER] = FAULT_OTHER_BARRIER,
                                                [SEEN_LANE_MISSING] = FAULT_LANE_MISSING,
                                                [SEEN_MASKS_DIFFER] = FAULT_MASKS_DIFFER,
                                                [SEEN_DEADLOCK] = FAULT_DEADLOCK};
  fault->kind = kinds[seen];
  fault->bytes = site->bytes;
  bool writes = site->how & HOW_WRITES;
  fault->flags = (writes ? FAULT_WRITES : 0) | (!writes || (site->how & HOW_USES) ? FAULT_READS : 0) |
                 (site->how & HOW_SHARED ? FAULT_IN_SHARED : 0);
  bool has_address = !site->variable && !(site->how & HOW_SHARED);
  if (has_address && (seen == SEEN_MISALIGNED || seen == SEEN_UNWRITTEN))
    place_in_block(fault, blocks_at(fault->offset));
  if (seen != SEEN_OUTSIDE_BLOCKS) return;
  const struct block *block = blocks_near(fault->offset);
  place_in_block(fault, block);
  fault->kind = !block                                            ? FAULT_NO_BLOCK
                : block->is_freed && fault->offset < block->bytes ? FAULT_FREED_BLOCK
                                                                  : FAULT_OUTSIDE_BLOCK;
}

// A site's lines are recorded as the symbols of an address that is made up for it.
static void describe_lines(struct told *told, const struct rewritten *unit,
                           const struct manifest_site *site) {
  const struct manifest *manifest = &unit->manifest;
  told->strings[FAULT_MODULE_PATH] = unit->carrier;
  told->strings[FAULT_MODULE_ID] = unit->id.text;
  told->fault.site = site->place;
  uint64_t index = 0;
  for (uint32_t number = site->place; number; number = manifest->places.items[number - 1].caller) {
    const struct manifest_place *place = &manifest->places.items[number - 1];
    recorder->describe(
        &(struct description){DESCRIBE_SYMBOL,
                              4,
                              4,
                              (uint64_t[]){site->place, index++, place->line, 0},
                              {unit->carrier, unit->id.text, manifest_text(manifest, place->function),
                               manifest_text(manifest, place->file)}});
  }
}

static struct told interpret(const struct context *context, const struct log_entry *entry) {
  struct told told = {true, {.offset = entry->address, .extent = entry->extent}, {0}};
  uint32_t number = entry->key / KEYS_OF_A_SITE;
  const struct place *copy = places_copy_at(number);
  const struct rewritten *unit;
  const struct manifest_site *site = programs_site(number, &unit);
  if (copy) {
    told.fault = (struct kernel_fault){FAULT_UNWRITTEN_COPY, FAULT_READS, .bytes = entry->extent,
                                       .offset = entry->address, .launches = {copy->number}};
    place_in_block(&told.fault, blocks_at(entry->address));
  }
  if (!site) return told;
  classify(&told.fault, entry->key % KEYS_OF_A_SITE, site);
  for (size_t i = 0; i < 3; i++)
    told.fault.thread[i] = entry->thread[i], told.fault.thread_block[i] = entry->block[i];
  const char *kernel = site->kernel ? manifest_text(&unit->manifest, site->kernel) : NULL;
  const struct place *launch =
      places_match(context, unit, kernel, (struct shape){entry->threads, entry->grid_width}, &told.fault);
  told.strings[FAULT_KERNEL_NAME] = kernel ? kernel : launch ? launch->kernel->name : NULL;
  told.strings[FAULT_VARIABLE_NAME] = manifest_text(&unit->manifest, site->variable);
  describe_lines(&told, unit, site);
  return told;
}

// Threads on both sides of a mismatch may notice it. The barrier that comes first in the code is blamed.
static bool has_earlier_rival(const struct context *context, uint32_t key) {
  const struct rewritten *unit, *other_unit;
  const struct manifest_site *site = programs_site(key / KEYS_OF_A_SITE, &unit);
  for (const struct log_entry *entry = entries_of(context); site && entry < entries_of(context) + SLOT_COUNT;
       entry++) {
    uint32_t other_key = entry->key;
    if (other_key % KEYS_OF_A_SITE != SEEN_OTHER_BARRIER || other_key == key) continue;
    const struct manifest_site *other = programs_site(other_key / KEYS_OF_A_SITE, &other_unit);
    bool comes_first = other_key < key || context->told[entry - entries_of(context)].fault.kind;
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
  return site && (seen == SEEN_THREAD_ENDED || seen == SEEN_DEADLOCK ||
                  (seen == SEEN_MISALIGNED && (site->how & HOW_WRITES)));
}

void faults_collect(struct context *context) {
  if (!atomic_exchange(flag_of(context, LOG_HAS_NEWS), 0)) return;
  if (!context->told) context->told = memory_zeroed(SLOT_COUNT * sizeof *context->told);
  const struct log_entry *entries = entries_of(context);
  for (size_t slot = 0; slot < SLOT_COUNT; slot++) writes_were_lost |= loses_writes(entries[slot].key);
  for (size_t slot = 0; slot < SLOT_COUNT; slot++) {
    uint32_t key = entries[slot].key, seen = key % KEYS_OF_A_SITE;
    struct told *told = &context->told[slot];
    if (!key || told->is_told) continue;
    told->is_told = true;
    if (seen == SEEN_UNWRITTEN && writes_were_lost)
      report_unchecked(GAP_IN_KERNELS, "later reads of unwritten memory",
                       "they may follow from an access that was skipped");
    else if (seen != SEEN_OTHER_BARRIER || !has_earlier_rival(context, key))
      *told = interpret(context, &entries[slot]);
    record(told, 1);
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
    if (counts[slot] && context->told[slot].fault.kind != FAULT_UNWRITTEN_COPY)
      record(&context->told[slot], counts[slot] - 1);
  free(counts);
}

void faults_settle(struct context *context) {
  faults_collect(context);
  struct log_entry *strays = entries_of(context) + SLOT_COUNT;
  for (size_t i = 0; i < STRAY_COUNT; i++) strays[i].key = 0;
  if (!context->told) return;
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
  const struct log_entry *strays = entries_of(context) + SLOT_COUNT, *latest = NULL;
  for (const struct log_entry *stray = strays; stray < strays + STRAY_COUNT; stray++)
    if (stray->key && (!latest || stray->time > latest->time) &&
        DRIVER(cuPointerGetAttribute, WORD(&(int){0}), ABI_POINTER_MEMORY_TYPE, stray->address))
      latest = stray;
  return latest;
}

void faults_after_failure(struct context *context, uint32_t result) {
  if (!context) return;
  faults_collect(context);
  if (context->is_dead ||
      (result != CUDA_ERROR_ILLEGAL_ADDRESS && result != CUDA_ERROR_INVALID_ADDRESS_SPACE))
    return;
  context->is_dead = true;
  const struct log_entry *stray = latest_wild_stray(context);
  if (!stray) return;
  struct told told = interpret(context, stray);
  told.fault.flags |= FAULT_WAS_FATAL;
  record(&told, 1);
}
