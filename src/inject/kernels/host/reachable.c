#include "inject/kernels/host/reachable.h"

#include "format/kernel_gaps.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/stored_pointers.h"
#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/suballocations.h"

#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

// A pointer may have been moved out of its block, as for the padding of a convolution, by the block's own
// size or by this much. So many blocks on each side are tried.
enum { LEAST_SHIFT_BYTES = 64, MOST_NEIGHBOURS = 4 };
enum { FEW_BLOCKS = 16 };
// A pointer that is this near to the program's blocks, but stands for none, may have been shifted from any.
#define FAR_SHIFT_BYTES ((uint64_t)1 << 36)

// Finding blocks

struct block {
  struct allocation *allocation; // NULL if there is no such block
  struct range range;
  bool is_live;
};

static bool holds_tensors(const struct allocation *allocation) { return allocation->pool; }

static struct block whole_block(struct allocation *allocation) {
  if (!allocation) return (struct block){0};
  return (struct block){allocation, allocation_range(allocation), allocation_is_programs(allocation)};
}

static struct block tensor_block(struct allocation *allocation, const struct suballocation *tensor) {
  return (struct block){allocation, suballocation_range(tensor), !tensor->released_at};
}

// The last block that starts at or below the address.
static struct block block_below(uint64_t address) {
  struct allocation *allocation = rangemap_at_or_below(&allocations, address).value;
  if (!allocation || !holds_tensors(allocation)) return whole_block(allocation);
  const struct suballocation *tensor = suballocations_at_or_below(address);
  if (tensor && tensor->start >= allocation->start) return tensor_block(allocation, tensor);
  return (struct block){allocation, {allocation->start, allocation->start}, false};
}

// The first block that starts above the address.
static struct block block_above(uint64_t address) {
  struct allocation *next = allocations_after(address);
  const struct suballocation *tensor = suballocations_after(address);
  if (tensor && (!next || tensor->start <= next->start)) {
    struct allocation *holder = allocations_at(tensor->start);
    if (holder && holds_tensors(holder)) return tensor_block(holder, tensor);
  }
  struct block block = whole_block(next);
  if (next && holds_tensors(next)) block = (struct block){next, {next->start, next->start}, false};
  return block;
}

static bool may_be_shifted_by(struct block block, uint64_t distance) {
  return block.is_live && distance <= greatest_of(range_bytes(block.range), LEAST_SHIFT_BYTES);
}

// The start of a block stands for nothing else, unless another block ends there.
void reachable_visit_near(uint64_t pointer, block_visitor *visit, void *data) {
  struct block own = block_below(pointer);
  if (own.is_live && pointer < own.range.end) visit(own.allocation, own.range, data);
  if (own.is_live && pointer == own.range.start) {
    struct block before = block_below(pointer - 1);
    if (before.is_live && before.range.end == pointer) visit(before.allocation, before.range, data);
    return;
  }
  if (pointer >= own.range.end && may_be_shifted_by(own, pointer - own.range.end))
    visit(own.allocation, own.range, data);
  struct block next = block_above(pointer);
  for (int i = 0; next.allocation && i < MOST_NEIGHBOURS; i++) {
    if (may_be_shifted_by(next, next.range.start - pointer)) visit(next.allocation, next.range, data);
    next = block_above(next.range.start);
  }
}

struct range reachable_addresses(void) {
  const struct allocation *lowest = rangemap_at_or_above(&allocations, 0).value;
  const struct allocation *highest = rangemap_at_or_below(&allocations, UINT64_MAX).value;
  if (!lowest) return (struct range){0};
  return (struct range){lowest->start - least_of(lowest->start / 2, FAR_SHIFT_BYTES),
                        allocation_range(highest).end + FAR_SHIFT_BYTES};
}

bool reachable_is_managed(uint64_t address) {
  int is_managed = 0;
  return !DRIVER(cuPointerGetAttribute, WORD(&is_managed), ABI_POINTER_IS_MANAGED, address) && is_managed;
}

// Following a launch's arguments

struct reach {
  LIST(struct block) blocks;
  const char *why_everything; // NULL unless it can reach everything
};

static void add_block(struct allocation *allocation, struct range range, void *data) {
  struct reach *reach = data;
  if (!box_unwritten_allocation(box_of_bytes(range.start, 1))) return;
  if (reach->blocks.count <= FEW_BLOCKS) // beyond a few, a repeated mark costs less than the search
    LIST_EACH (block, reach->blocks)
      if (block->range.start == range.start) return;
  *LIST_ADD(reach->blocks) = (struct block){allocation, range, true};
}

static void add_stored(uint64_t address, void *reach) {
  struct block block = block_below(address);
  if (block.is_live && address < block.range.end) add_block(block.allocation, block.range, reach);
}

static bool is_mapped(uint64_t address) {
  unsigned char is_resident;
  return !mincore((void *)round_down(address, (uint64_t)getpagesize()), 1, &is_resident);
}

// The checker's own calls leave such addresses on the stack, where a library then builds its arguments.
static bool is_checkers_pinned_memory(uint64_t address) {
  uint64_t start = 0;
  DRIVER(cuPointerGetAttribute, WORD(&start), ABI_POINTER_RANGE_START, address);
  LIST_EACH (context, contexts) {
    const struct shadow *shadow = &(*context)->shadow;
    if ((*context)->is_usable && (start == WORD(shadow->log) || start == WORD(shadow->transfers->pinned)))
      return true;
  }
  return false;
}

// For a word that lies in none of the program's allocations. Within a structure, it is most likely what was
// on the stack before.
static const char *doubt_of_foreign(uint64_t word, bool may_be_whole) {
  int type = 0;
  bool is_drivers = !DRIVER(cuPointerGetAttribute, WORD(&type), ABI_POINTER_MEMORY_TYPE, word);
  if (is_drivers && (type == ABI_MEMORY_HOST ? !is_checkers_pinned_memory(word) : reachable_is_managed(word)))
    return "it is given memory that the host writes";
  if (!may_be_whole || is_drivers) return NULL; // a library has variables of its own
  struct range near = reachable_addresses();
  if ((word >= near.start && word < near.end) || is_mapped(word))
    return "it is given a pointer into no block";
  return NULL;
}

static const char *doubt_of(uint64_t word, bool may_be_whole) {
  const struct allocation *allocation = allocations_at(word);
  if (!allocation) return doubt_of_foreign(word, may_be_whole);
  if (allocation_is_seen_by_host(allocation) && allocation_is_programs(allocation))
    return "it is given memory that the host writes";
  return NULL;
}

static void add_argument(uint64_t word, bool may_be_whole, void *data) {
  struct reach *reach = data;
  if (!reach->why_everything) reach->why_everything = doubt_of(word, may_be_whole);
  reachable_visit_near(word, add_block, reach);
}

// Any address may have been stored in memory. A kernel that is put into a graph leaves that news for the
// graph's launch, except as to the tensors that its capture makes.
static void allow_for_any_pointer(struct context *context, uint64_t stream, struct reach *reach,
                                  const char *why) {
  if (!stream || stream_is_capturing(stream)) {
    if (stream) writes_mark_everything(context, stream);
    stored_pointers_note_any(why);
    return;
  }
  reach->why_everything = why;
  LIST_EACH (other, contexts) // their own launches will not get the news
    if (*other != context && (*other)->is_usable) writes_mark_everything(*other, MARK_AT_ONCE);
}

static bool finish(struct context *context, uint64_t stream, struct reach *reach) {
  const char *why_any = stored_pointers_take(add_stored, reach);
  if (why_any) allow_for_any_pointer(context, stream, reach, why_any);
  LIST_EACH (block, reach->blocks)
    writes_mark(block->allocation, stream, box_of_bytes(block->range.start, range_bytes(block->range)), NULL);
  free(reach->blocks.items);
  return !reach->why_everything;
}

static void log_once(const struct kernel *kernel, const char *why) {
  static struct table logged;
  const void *key[] = {kernel, why};
  void **slot = table_slot(&logged, key, sizeof key);
  if (!*slot) recorder->log("kernel checker: all blocks count as written after %s: %s", kernel->name, why);
  *slot = &logged;
}

bool reachable_mark(struct context *context, uint64_t stream, const struct kernel *kernel,
                    struct launch_arguments arguments) {
  const char *why_unchecked = kernel->image->why_unchecked;
  if (!why_unchecked || strcmp(why_unchecked, KERNEL_IS_NVIDIAS) != 0) {
    log_once(kernel, "it is not NVIDIA's, so it may come by its pointers in any way");
    return false;
  }
  struct reach reach = {0};
  if (!launch_words_visit(arguments, add_argument, &reach))
    reach.why_everything = "its arguments are not known";
  if (finish(context, stream, &reach)) return true;
  log_once(kernel, reach.why_everything);
  return false;
}

bool reachable_mark_for_graph(struct context *context, uint64_t stream) {
  struct reach reach = {0};
  return finish(context, stream, &reach);
}
