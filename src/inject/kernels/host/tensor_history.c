// Finds the tensor that a fault is about. The host is far ahead by the time that it reads a fault, so it goes
// by the times at which the device came to each batch of updates.
#include "inject/kernels/host/tensor_table.h"
#include "inject/kernels/host/tensors.h"

#include <stdlib.h>

// Far more accesses go past a tensor's end than before its start, so distances before one count this many
// times.
enum { WEIGHT_BEFORE_START = 16 };
// An overrun that has crossed the gap is taken to go on for this far, or for the tensor's own size.
enum { LEAST_OVERRUN_BYTES = 64 << 10 };

// A fault, and the tensors that have ever been in its segment.
struct moment {
  const struct context *context;
  uint64_t address, time;
  uint64_t kernel_bit;
  LIST(const struct tensor *) tensors;
};

static void gather(struct moment *moment, const struct allocation *segment, const struct tensor *tensor) {
  if (range_is_empty(range_overlap(tensor_block(tensor), allocation_range(segment)))) return;
  if (segment->is_for_graphs == (tensor->capture != 0)) *LIST_ADD(moment->tensors) = tensor;
}

static void gather_all(struct moment *moment, const struct allocation *segment) {
  const struct tensor_table *table = moment->context->tensors;
  TENSORS_EACH_IN(tensor, table, allocation_range(segment)) gather(moment, segment, tensor);
  LIST_EACH (tensor, table->retired.tensors) gather(moment, segment, *tensor);
  LIST_EACH (tensor, table->retired_from_graphs.tensors) gather(moment, segment, *tensor);
}

static bool has_run_since(const struct moment *moment, uint64_t batch, uint64_t since) {
  uint64_t time = update_batch_time(moment->context, batch);
  return time && time >= since && time <= moment->time;
}

// When the tensor was made. 0 if that was after the fault, or in a launch of a graph that had ended by then.
static uint64_t birth_time(const struct moment *moment, const struct tensor *tensor) {
  uint64_t time = update_batch_time(moment->context, tensor->birth_batch);
  if (time > moment->time) return 0;
  if (!tensor->capture) return time;
  const struct capture *capture = &moment->context->tensors->captures.items[tensor->capture - 1];
  return has_run_since(moment, capture->last_batch, time) ? 0 : time;
}

static bool was_live(const struct moment *moment, const struct tensor *tensor) {
  uint64_t born = birth_time(moment, tensor);
  return born && !has_run_since(moment, tensor->death_batch, born);
}

static bool contains(struct range range, uint64_t address) {
  return address >= range.start && address < range.end;
}

// The last tensor to have had the address in its block, live or not.
static const struct tensor *last_owner(const struct moment *moment) {
  const struct tensor *last = NULL;
  uint64_t last_born = 0;
  LIST_EACH (each, moment->tensors) {
    uint64_t born = birth_time(moment, *each);
    if (!born || born < last_born || !contains(tensor_block(*each), moment->address)) continue;
    if (born == last_born && (*each)->memory.serial < last->memory.serial) continue;
    last = *each;
    last_born = born;
  }
  return last;
}

// Whether the access may be a right one to a tensor whose updates it has overtaken.
static bool is_in_doubt(const struct moment *moment, const struct tensor *owner) {
  LIST_EACH (each, moment->tensors) {
    const struct tensor *tensor = *each;
    if (!tensor->is_in_doubt || !contains(tensor_range(tensor), moment->address)) continue;
    if (tensor == owner && was_live(moment, tensor)) return true;
    if (!owner || (tensor->capture == owner->capture && tensor->memory.serial > owner->memory.serial))
      return true;
  }
  return false;
}

static uint64_t weighted_distance(const struct tensor *tensor, uint64_t address) {
  struct range range = tensor_range(tensor);
  if (address < range.start) return (range.start - address) * WEIGHT_BEFORE_START;
  return address - least_of(address, range.end);
}

static bool may_have_overrun(const struct moment *moment, const struct tensor *tensor) {
  uint64_t reach = greatest_of(tensor->memory.bytes, LEAST_OVERRUN_BYTES);
  return (tensor->given_to & moment->kernel_bit) && weighted_distance(tensor, moment->address) <= reach;
}

static const struct tensor *nearest_live(const struct moment *moment, bool must_be_kernels) {
  const struct tensor *nearest = NULL;
  LIST_EACH (each, moment->tensors) {
    if (!was_live(moment, *each) || (must_be_kernels && !may_have_overrun(moment, *each))) continue;
    if (!nearest || weighted_distance(*each, moment->address) < weighted_distance(nearest, moment->address))
      nearest = *each;
  }
  return nearest;
}

static void locate_in(struct kernel_fault *fault, const struct tensor *tensor, uint64_t address) {
  fault->block = tensor->memory.start;
  fault->offset = address - tensor->memory.start;
  fault->extent = tensor->memory.bytes;
  fault->acquired_at = tensor->memory.acquired_at;
  fault->released_at = fault->kind == FAULT_FREED_BLOCK ? tensor->memory.released_at : 0;
}

// The tensor that an access to unusable bytes meant. It sets the fault's kind.
static const struct tensor *meant_by_unusable(const struct moment *moment, const struct tensor *owner,
                                              struct kernel_fault *fault) {
  bool is_inside = owner && contains(tensor_range(owner), moment->address);
  fault->kind = FAULT_OUTSIDE_BLOCK;
  if (is_inside && was_live(moment, owner))
    return moment->address + fault->bytes > tensor_range(owner).end ? owner : NULL;

  // Freed memory is also where an overrun ends up that has crossed its gap.
  const struct tensor *overrun = nearest_live(moment, true);
  bool is_freed = is_inside && owner->memory.released_at;
  if (is_freed && (!overrun || (owner->given_after_release_to & moment->kernel_bit))) {
    fault->kind = FAULT_FREED_BLOCK;
    return owner;
  }
  if (overrun) return overrun;
  const struct tensor *nearest = nearest_live(moment, false);
  return nearest ? nearest : owner;
}

// NULL if the shadow is not to be believed.
static const struct tensor *meant_by(const struct moment *moment, uint32_t code, struct kernel_fault *fault) {
  const struct tensor *owner = last_owner(moment);
  if (code == FAULT_CODE_MISALIGNED) return owner;
  if (is_in_doubt(moment, owner)) return NULL;
  if (code == FAULT_CODE_OUTSIDE_BLOCK) return meant_by_unusable(moment, owner, fault);
  return owner && contains(tensor_range(owner), moment->address) ? owner : NULL;
}

bool tensors_explain_fault(const struct context *context, const struct log_entry *entry,
                           const struct kernel *kernel, struct kernel_fault *fault) {
  uint32_t code = log_key_code(entry->key);
  bool is_unusable = code == FAULT_CODE_OUTSIDE_BLOCK && entry->extent == HEAP_ELSEWHERE;
  if (!is_unusable && code != FAULT_CODE_UNWRITTEN && code != FAULT_CODE_MISALIGNED) return false;
  const struct allocation *segment = allocations_live_at(entry->address);
  if (!fault->kind || !segment || !segment->pool || segment->context != context || !context->tensors)
    return false;
  if (!pages_hold_address(&context->shadow.pages, entry->address)) return false; // it is not mapped

  struct moment moment = {.context = context,
                          .address = entry->address,
                          .time = entry->time,
                          .kernel_bit = tensor_kernel_bit(kernel)};
  gather_all(&moment, segment);
  const struct tensor *tensor = meant_by(&moment, code, fault);
  free(moment.tensors.items);
  if (tensor) {
    locate_in(fault, tensor, entry->address);
    // Copies of unwritten bytes are known only by segment.
    fault->flags &= ~(uint64_t)FAULT_WAS_COPIED;
    fault->other = 0;
    fault->other_extent = 0;
  } else if (code != FAULT_CODE_MISALIGNED) {
    fault->kind = 0;
    report_unchecked(GAP_IN_KERNELS, "some accesses to tensors",
                     "they were made before the checker's own changes for those tensors");
  }
  return tensor != NULL;
}
