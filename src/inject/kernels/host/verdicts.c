#include "inject/kernels/host/verdicts.h"

#include "inject/kernels/host/places.h"
#include "inject/kernels/shadow/windows.h"

static void place_in_block(struct kernel_fault *fault, const struct block *block) {
  if (!block) return;
  fault->block = block->start;
  fault->offset -= block->start;
  fault->extent = block->bytes;
}

static struct piece live_block_at(uint64_t address) {
  const struct piece *piece = pools_at(address);
  const struct block *block = blocks_at(address);
  if (piece && !piece->released_at) return *piece;
  return block && !block->has_pieces && address < block_range(block).end ? piece_of_whole(block)
                                                                         : (struct piece){0};
}

// Through a pointer into a freed block, only an access to that block is judged: it may be the end of another.
static void place_outside_window(const struct context *context, struct kernel_fault *fault, uint64_t serial) {
  struct piece own, other = live_block_at(fault->offset);
  if (!windows_recall(context, serial, &own)) {
    report_unchecked(GAP_IN_KERNELS, "an access outside a block",
                     "the block was forgotten before it was read");
    return;
  }
  fault->block = own.start;
  fault->offset -= own.start;
  fault->extent = own.bytes;
  fault->acquired_at = own.acquired_at;
  fault->released_at = own.released_at;
  if (own.released_at) {
    fault->kind = fault->offset < own.bytes ? FAULT_FREED_BLOCK : 0;
  } else if (other.start && other.start != own.start) {
    fault->kind = FAULT_OTHER_BLOCK;
    fault->other = other.start;
    fault->other_extent = other.bytes;
    fault->other_acquired_at = other.acquired_at;
  } else {
    fault->kind = FAULT_OUTSIDE_BLOCK;
  }
}

// The test was of a span, whose first or last access is the one at fault.
static void place_deferred(struct kernel_fault *fault, const struct manifest_site *site) {
  if (site->extent) fault->extent = site->extent;
  bool is_misaligned = fault->offset % ((site->how & HOW_ALIGNMENT) + 1);
  fault->kind = is_misaligned    ? FAULT_MISALIGNED
                : site->variable ? FAULT_OUTSIDE_VARIABLE
                                 : FAULT_OUTSIDE_SHARED;
  if (!is_misaligned && (int64_t)fault->offset >= 0) fault->offset += site->span - site->bytes;
}

static void classify(const struct context *context, struct kernel_fault *fault, uint32_t seen,
                     const struct manifest_site *site) {
  static const uint8_t kinds[KEYS_OF_A_SITE] = {[FAULT_CODE_MISALIGNED] = FAULT_MISALIGNED,
                                                [FAULT_CODE_UNWRITTEN] = FAULT_UNWRITTEN,
                                                [FAULT_CODE_OUTSIDE_VARIABLE] = FAULT_OUTSIDE_VARIABLE,
                                                [FAULT_CODE_OUTSIDE_SHARED] = FAULT_OUTSIDE_SHARED,
                                                [FAULT_CODE_OTHER_BARRIER] = FAULT_OTHER_BARRIER,
                                                [FAULT_CODE_LANE_MISSING] = FAULT_LANE_MISSING,
                                                [FAULT_CODE_MASKS_DIFFER] = FAULT_MASKS_DIFFER,
                                                [FAULT_CODE_DEADLOCK] = FAULT_DEADLOCK,
                                                [FAULT_CODE_UNWRITTEN_SHARED] = FAULT_UNWRITTEN_SHARED};
  fault->kind = kinds[seen];
  fault->bytes = site->bytes;
  bool writes = site->how & HOW_WRITES;
  fault->flags = (writes ? FAULT_WRITES : 0) | (!writes || (site->how & HOW_USES) ? FAULT_READS : 0) |
                 (site->how & HOW_SHARED ? FAULT_IN_SHARED : 0) |
                 (site->how & HOW_LOCAL ? FAULT_IN_LOCAL : 0);
  bool has_address = !site->variable && !(site->how & HOW_SHARED);
  if (has_address && (seen == FAULT_CODE_MISALIGNED || seen == FAULT_CODE_UNWRITTEN))
    place_in_block(fault, blocks_at(fault->offset));
  if (seen == FAULT_CODE_DEFERRED) place_deferred(fault, site);
  if (seen == FAULT_CODE_OUTSIDE_WINDOW) place_outside_window(context, fault, fault->extent);
  if (seen != FAULT_CODE_OUTSIDE_BLOCK) return;
  const struct block *block = blocks_near(fault->offset);
  place_in_block(fault, block);
  fault->kind = !block                                            ? FAULT_NO_BLOCK
                : block->is_freed && fault->offset < block->bytes ? FAULT_FREED_BLOCK
                                                                  : FAULT_OUTSIDE_BLOCK;
}

// A site's lines are recorded as the symbols of an address that is made up for it.
static void describe_lines(struct verdict *verdict, const struct rewritten *unit,
                           const struct manifest_site *site) {
  const struct manifest *manifest = &unit->manifest;
  verdict->strings[FAULT_MODULE_PATH] = unit->carrier;
  verdict->strings[FAULT_MODULE_ID] = unit->id.text;
  verdict->fault.site = site->place;
  uint64_t index = 0;
  for (uint32_t number = site->place; number; number = manifest->places.items[number - 1].caller) {
    const struct manifest_place *place = &manifest->places.items[number - 1];
    struct symbol_description symbol = {.offset = site->place,
                                        .index = index++,
                                        .line = place->line,
                                        .module_path = unit->carrier,
                                        .build_id = unit->id.text,
                                        .name = manifest_text(manifest, place->function),
                                        .file = manifest_text(manifest, place->file)};
    recorder->describe(DESCRIPTION(&symbol));
  }
}

struct verdict verdicts_of(const struct context *context, const struct log_entry *entry) {
  struct verdict verdict = {{.offset = entry->address, .extent = entry->extent}, {0}};
  uint32_t number = entry->key / KEYS_OF_A_SITE;
  const struct place *copy = places_copy_at(number);
  const struct rewritten *unit;
  const struct manifest_site *site = programs_site(number, &unit);
  if (copy) {
    verdict.fault = (struct kernel_fault){FAULT_UNWRITTEN_COPY, FAULT_READS, .bytes = entry->extent,
                                          .offset = entry->address, .launches = {copy->number}};
    place_in_block(&verdict.fault, blocks_at(entry->address));
  }
  if (!site) return verdict;
  classify(context, &verdict.fault, entry->key % KEYS_OF_A_SITE, site);
  for (size_t i = 0; i < 3; i++)
    verdict.fault.thread[i] = entry->thread[i], verdict.fault.thread_block[i] = entry->block[i];
  const char *kernel = site->kernel ? manifest_text(&unit->manifest, site->kernel) : NULL;
  const struct place *launch =
      places_match(context, unit, kernel, (struct shape){entry->threads, entry->grid_width}, &verdict.fault);
  verdict.strings[FAULT_KERNEL_NAME] = kernel ? kernel : launch ? launch->kernel->name : NULL;
  verdict.strings[FAULT_VARIABLE_NAME] = manifest_text(&unit->manifest, site->variable);
  describe_lines(&verdict, unit, site);
  return verdict;
}
