#include "inject/kernels/host/library_faults.h"

#include "inject/kernels/host/graph_blocks.h"
#include "inject/kernels/host/guards.h"
#include "inject/kernels/host/mappings.h"
#include "inject/kernels/host/stale_data.h"
#include "inject/kernels/host/tensors.h"
#include "inject/kernels/host/wild_accesses.h"

// The matrices of a strided batch may lie in different blocks. So many are judged one by one.
enum { MOST_BATCHES_JUDGED = 1 << 16 };

// One argument of the calls from one call site, with one size.
struct argument_site {
  uint64_t call_site;
  const char *argument;
  uint64_t effects, element_bytes;
  struct access_span span;
};

static struct table site_numbers; // by struct argument_site
static struct rangemap sites;     // by number

struct range library_matrix_range(const struct access *access, uint64_t batch) {
  struct access_span span = access_matrix_span(access);
  uint64_t start = access->start + batch * (uint64_t)access->batch_stride;
  return (struct range){start + span.first, start + span.end};
}

struct range library_whole_range(const struct access *access) {
  struct range first = library_matrix_range(access, 0);
  struct range last = library_matrix_range(access, access->batches - 1);
  return (struct range){least_of(first.start, last.start), greatest_of(first.end, last.end)};
}

// What a pointer stands for.
struct block {
  struct suballocation target; // its start is 0 if there is none
  struct range bounds;
  bool is_released;
};

static struct block block_of(struct suballocation target) {
  return (struct block){target, suballocation_range(&target), target.released_at};
}

// An address in a block's padding is taken to mean the nearest block. `stream` may be 0.
static struct block block_at(uint64_t address, uint64_t stream) {
  const struct allocation *allocation = allocations_at(address);
  if (allocation && address >= allocation_range(allocation).end) allocation = allocations_near(address);
  if (!allocation) return (struct block){0};
  const struct suballocation *in_pool = allocation->has_suballocations ? suballocations_at(address) : NULL;
  if (in_pool) return block_of(*in_pool);
  if (allocation->kind == ALLOCATION_IN_GRAPH && stream)
    return block_of(graph_blocks_target(allocation, stream));
  struct block block = block_of(suballocation_of_whole(allocation));
  block.is_released = allocation->is_freed;
  if (allocation->kind == ALLOCATION_RESERVED) block.bounds = mappings_joined_reservations(allocation);
  return block;
}

static uint64_t flags_of(uint64_t effects) {
  uint64_t flags = 0;
  if (effects & EFFECT_READS) flags |= FAULT_READS;
  if (effects & EFFECT_WRITES) flags |= FAULT_WRITES;
  if (effects & EFFECT_IS_OPTIONAL) flags |= FAULT_IS_UNSURE;
  return flags;
}

static struct kernel_fault fault_in(enum kernel_fault_kind kind, struct block block, struct range range,
                                    uint64_t effects) {
  return (struct kernel_fault){.kind = kind,
                               .flags = flags_of(effects),
                               .bytes = range_bytes(range),
                               .block = block.target.start,
                               .offset = range.start - block.target.start,
                               .extent = block.target.bytes,
                               .acquired_at = block.target.acquired_at,
                               .released_at = block.target.released_at};
}

static struct kernel_fault judge_range(struct range range, uint64_t effects, uint64_t stream) {
  struct block block = block_at(range.start, stream);
  if (!block.target.start) {
    if (address_may_be_valid(range.start)) return (struct kernel_fault){0};
    return fault_in(FAULT_ARGUMENT_NO_BLOCK, block, range, effects);
  }
  if (block.is_released) return fault_in(FAULT_ARGUMENT_FREED, block, range, effects);
  if (range.start >= block.bounds.start && range.end <= block.bounds.end) return (struct kernel_fault){0};
  return fault_in(FAULT_ARGUMENT_OUTSIDE, block, range, effects);
}

// A stride can be the distance between two blocks. A batch that is only too long leaves the first block by
// less than that block's own padding, or has a matrix that lies in none.
static bool are_batches_in_blocks(const struct access *access, uint64_t stream) {
  for (uint64_t batch = 0; batch < least_of(access->batches, MOST_BATCHES_JUDGED); batch++) {
    struct range matrix = library_matrix_range(access, batch);
    const struct allocation *allocation = allocations_live_at(matrix.start);
    if (!allocation || (allocation->has_suballocations && !suballocations_at(matrix.start))) return false;
    if (judge_range(matrix, access->effects, stream).kind) return false;
  }
  return access->batches <= MOST_BATCHES_JUDGED;
}

struct kernel_fault library_faults_judge(const struct access *access, uint64_t stream) {
  struct kernel_fault fault = judge_range(library_whole_range(access), access->effects, stream);
  if (fault.kind && access->batches > 1 && are_batches_in_blocks(access, stream)) fault.kind = 0;
  return fault;
}

static struct kernel_fault_description describe(struct kernel_fault fault, const char *argument,
                                                uint64_t call_site) {
  if ((fault.flags & FAULT_WRITES) && fault.kind != FAULT_ARGUMENT_UNWRITTEN) {
    uint64_t start = fault.block + fault.offset;
    guards_give_up((struct range){start, start + fault.bytes});
  }
  fault.launches[0] = call_site;
  return (struct kernel_fault_description){.fault = fault, .variable = argument};
}

void library_faults_report(struct kernel_fault fault, const struct access *access, uint64_t call_site) {
  struct kernel_fault_description description = describe(fault, access->argument, call_site);
  description.fault.count = 1;
  recorder->describe(DESCRIPTION(&description));
}

uint32_t library_faults_site(const struct access *access, uint64_t call_site) {
  struct argument_site site = {.call_site = call_site,
                               .argument = access->argument,
                               .effects = access->effects,
                               .element_bytes = access->element_bytes,
                               .span = access_matrix_span(access)};
  void **number = table_slot(&site_numbers, &site, sizeof site);
  if (!*number) {
    *number = (void *)(uintptr_t)images_reserve_sites(1);
    struct argument_site *kept = NEW(struct argument_site);
    *kept = site;
    rangemap_put(&sites, WORD(*number), kept);
  }
  return (uint32_t)WORD(*number);
}

// The shadow said that a matrix has bytes that are not usable. If its block now looks whole, that has been
// released and given out again since.
static struct kernel_fault decode_unusable(const struct argument_site *site, uint64_t matrix) {
  struct range range = {matrix + site->span.first, matrix + site->span.end};
  struct kernel_fault fault = judge_range(range, site->effects, 0);
  if (fault.kind) return fault;
  return fault_in(FAULT_ARGUMENT_FREED, (struct block){0}, range, site->effects);
}

static struct kernel_fault decode_unwritten(const struct argument_site *site, uint64_t address) {
  struct range element = {address, address + site->element_bytes};
  struct kernel_fault fault =
      fault_in(FAULT_ARGUMENT_UNWRITTEN, block_at(address, 0), element, site->effects);
  if (stale_data_is_in(fault.block)) fault.kind = 0; // mapped data that is out of date is marked so too
  return fault;
}

// A pool's memory may be another tensor's by now, or have been found as it was before its tensor was made.
static void name_tensor(const struct context *context, const struct log_entry *entry,
                        struct kernel_fault *fault) {
  bool is_unwritten = log_key_code(entry->key) == FAULT_CODE_UNWRITTEN;
  struct log_entry of_byte = {.address = entry->address, .time = entry->time, .key = entry->key};
  struct kernel_fault found = {.kind = FAULT_UNWRITTEN, .bytes = 1};
  bool is_named = tensors_explain_fault(context, &of_byte, NULL, &found);
  if (!found.kind) fault->kind = 0;
  if (!is_named || !fault->kind) return;
  if (!is_unwritten)
    fault->kind = found.kind == FAULT_FREED_BLOCK ? FAULT_ARGUMENT_FREED : FAULT_ARGUMENT_OUTSIDE;
  fault->offset += fault->block - found.block;
  fault->block = found.block;
  fault->extent = found.extent;
  fault->acquired_at = found.acquired_at;
  fault->released_at = found.released_at;
}

bool library_faults_decode(const struct context *context, const struct log_entry *entry,
                           struct kernel_fault_description *description) {
  const struct argument_site *site = rangemap_get(&sites, log_key_site(entry->key));
  if (!site) return false;
  bool is_unwritten = log_key_code(entry->key) == FAULT_CODE_UNWRITTEN;
  struct kernel_fault fault =
      is_unwritten ? decode_unwritten(site, entry->address) : decode_unusable(site, entry->extent);
  name_tensor(context, entry, &fault);
  *description = describe(fault, site->argument, site->call_site);
  return true;
}
