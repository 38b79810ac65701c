// Follows copies, fills and the other calls after which memory has been written, or may be written unseen.
#include "inject/kernels/host/backlog.h"
#include "inject/kernels/host/call_sites.h"
#include "inject/kernels/host/hooks.h"
#include "inject/kernels/host/library_calls.h"
#include "inject/kernels/host/library_faults.h"
#include "inject/kernels/host/padding.h"
#include "inject/kernels/host/stored_pointers.h"
#include "inject/kernels/host/waits.h"
#include "inject/kernels/host/writes.h"
#include "runtimes/cuda/cuda_copies.h"

#include <stdio.h>

// A shorter run of unwritten bytes in a copy to the host may be a structure's padding.
enum { LEAST_UNWRITTEN_RUN = 64 };

// The driver knows nothing of ordinary host memory.
static bool is_host_memory(uint64_t address) {
  if (!address) return false;
  const struct allocation *allocation = allocations_at(address);
  if (allocation) return allocation->kind == ALLOCATION_PINNED;
  int type = 0;
  return DRIVER(cuPointerGetAttribute, WORD(&type), ABI_POINTER_MEMORY_TYPE, address) ||
         type == ABI_MEMORY_HOST;
}

// Queues a search of the copy's source, which logs what is unwritten as a kernel would.
static void check_copy_to_host(const struct checked_call *call, struct allocation *source, uint64_t stream,
                               struct box from) {
  if (source->marked_in_stream || !writes_can_queue_in(stream, source)) return;
  // Of several short rows, one that is wholly unwritten may be a column of padding.
  if (from.rows.width < LEAST_UNWRITTEN_RUN && from.rows.count * from.slices > 1) return;
  uint32_t site = call_sites_site_of_copy(call);
  uint32_t least_run = (uint32_t)least_of(from.rows.width, LEAST_UNWRITTEN_RUN);
  backlog_add_search(source, stream, from, least_run, site);
}

// The driver knows only a pool's segments, so it makes a transfer that leaves its tensor. False if this one
// does.
static bool check_tensor(const struct checked_call *call, struct box box, unsigned effect, const char *name) {
  const struct allocation *segment = box_is_empty(box) ? NULL : allocations_at(box.rows.start);
  if (!segment || !segment->pool) return true;
  struct access access = {.argument = name,
                          .effects = effect,
                          .start = box.rows.start,
                          .column_bytes = range_bytes(box_span(box)),
                          .columns = 1,
                          .batches = 1};
  struct kernel_fault fault = library_faults_judge(&access, 0);
  if (fault.kind) library_faults_report(fault, &access, call_sites_of(call, NULL)->number);
  return !fault.kind;
}

// False if the transfer is to be refused.
static bool follow_transfer(const struct checked_call *call, uint64_t stream, struct box to,
                            struct box from) {
  if (box_is_refused(to) || box_is_refused(from)) return false;
  struct allocation *target = box_unwritten_allocation(to);
  struct allocation *source = box_unwritten_allocation(from);
  check_tensor(call, to, EFFECT_WRITES, "the destination");
  if (!check_tensor(call, from, EFFECT_READS, "the source")) source = NULL;
  if (target) {
    bool carries_unwritten = source && source->context == target->context && !source->marked_in_stream;
    writes_mark(target, stream, to, carries_unwritten ? &from : NULL);
  } else if (source && is_host_memory(to.rows.start) && !library_calls_know_writes()) {
    // A library copies its results out of scratch memory, which is not marked.
    check_copy_to_host(call, source, stream, from);
  }
  return true;
}

// Of the copies that name no stream, only those from the device to the host are sure to wait for their
// stream.
static bool waits_for_stream(const struct checked_call *call, struct box to, struct box from) {
  if (call->api->operands.stream.form != FORM_NONE || box_is_empty(to) || box_is_empty(from)) return false;
  return allocations_at(from.rows.start) && !is_host_memory(from.rows.start) && is_host_memory(to.rows.start);
}

// The source is read only once the driver has accepted it.
static void note_pointers_in(struct box to, struct box from, uint64_t stream) {
  if (box_is_empty(to) || box_is_empty(from)) return;
  lock_take();
  stored_pointers_note_copy(from, stream);
  lock_give();
}

static uint32_t transfer(struct checked_call *call, struct box to, struct box from) {
  uint64_t stream = hook_stream(call);
  lock_take();
  bool is_accepted = follow_transfer(call, stream, to, from);
  bool waits = waits_for_stream(call, to, from);
  lock_give();
  if (!is_accepted) return CUDA_ERROR_INVALID_VALUE;
  if (waits) return waits_forward(call, stream);
  uint32_t result = hook_forward(call);
  if (!result) note_pointers_in(to, from, stream);
  return result;
}

uint32_t hook_copy(struct checked_call *call) {
  uint64_t bytes = HOOK_OPERAND(call, bytes);
  struct box to = box_of_bytes(HOOK_OPERAND(call, to), bytes);
  struct box from = box_of_bytes(HOOK_OPERAND(call, from), bytes);
  return transfer(call, to, from);
}

static uint32_t transfer_3d(struct checked_call *call, const struct abi_copy_3d *copy) {
  return transfer(call, box_of_copy_side(copy, &copy->to), box_of_copy_side(copy, &copy->from));
}

uint32_t hook_copy_2d(struct checked_call *call) {
  const struct abi_copy_2d *flat = (const void *)HOOK_OPERAND(call, description);
  if (!flat) return hook_forward(call);
  struct abi_copy_3d copy = copy_as_3d(flat);
  return transfer_3d(call, &copy);
}

uint32_t hook_copy_3d(struct checked_call *call) {
  const struct abi_copy_3d *copy = (const void *)HOOK_OPERAND(call, description);
  if (!copy) return hook_forward(call);
  return transfer_3d(call, copy);
}

static struct box box_of_operand(const struct abi_copy_operands *copy, const struct abi_operand *side) {
  uint64_t pitch = side->row_length ? side->row_length : copy->width;
  uint64_t rows = side->layer_height ? side->layer_height : copy->height;
  return (struct box){
      .rows = {.start = side->pointer, .width = copy->width, .pitch = pitch, .count = copy->height},
      .slices = copy->depth,
      .slice_pitch = rows * pitch,
  };
}

// With an array on one side, the lengths count that array's elements, whose size we do not know.
uint32_t hook_copy_operands(struct checked_call *call) {
  const struct abi_copy_operands *copy = (const void *)HOOK_OPERAND(call, description);
  if (!copy || copy->to.type != ABI_OPERAND_POINTER) return hook_forward(call);
  if (copy->from.type != ABI_OPERAND_POINTER) return hook_unseen_writes(call);
  return transfer(call, box_of_operand(copy, &copy->to), box_of_operand(copy, &copy->from));
}

uint32_t hook_copy_batch(struct checked_call *call) {
  const uint64_t *targets = (const void *)call->arguments[0];
  const uint64_t *sources = (const void *)call->arguments[1];
  const uint64_t *sizes = (const void *)call->arguments[2];
  uint64_t count = call->arguments[3];
  if (!targets || !sources || !sizes) return hook_forward(call);

  bool is_accepted = true;
  lock_take();
  for (uint64_t i = 0; i < count && is_accepted; i++) {
    struct box to = box_of_bytes(targets[i], sizes[i]);
    struct box from = box_of_bytes(sources[i], sizes[i]);
    is_accepted = follow_transfer(call, hook_stream(call), to, from);
  }
  lock_give();
  if (!is_accepted) return CUDA_ERROR_INVALID_VALUE;
  uint32_t result = hook_forward(call);
  for (uint64_t i = 0; i < count && !result; i++)
    note_pointers_in(box_of_bytes(targets[i], sizes[i]), box_of_bytes(sources[i], sizes[i]),
                     hook_stream(call));
  return result;
}

uint32_t hook_fill(struct checked_call *call) {
  struct rows rows = {
      .start = HOOK_OPERAND(call, to),
      .width = HOOK_OPERAND(call, unit) * HOOK_OPERAND(call, width),
      .pitch = HOOK_OPERAND(call, pitch),
      .count = HOOK_OPERAND(call, height),
  };
  struct box no_source = {0};
  return transfer(call, box_of_rows(rows), no_source);
}

// Its mark is not queued, since a running kernel may be waiting for this very write.
uint32_t hook_write_value(struct checked_call *call) {
  lock_take();
  writes_mark_box(box_of_bytes(HOOK_OPERAND(call, to), HOOK_OPERAND(call, bytes)));
  stored_pointers_note_value(HOOK_OPERAND(call, flags));
  lock_give();
  return hook_forward(call);
}

uint32_t hook_copy_node(struct checked_call *call) {
  const struct abi_copy_3d *copy = (const void *)HOOK_OPERAND(call, description);
  lock_take();
  if (copy) writes_mark_copy_node(copy);
  lock_give();
  return hook_forward(call);
}

uint32_t hook_fill_node(struct checked_call *call) {
  const struct abi_fill_node *fill = (const void *)HOOK_OPERAND(call, description);
  lock_take();
  if (fill) writes_mark_fill_node(fill);
  lock_give();
  return hook_forward(call);
}

// After an export, another process or a network card may write the allocation.
uint32_t hook_export(struct checked_call *call) {
  lock_take();
  struct allocation *allocation = allocations_at(HOOK_OPERAND(call, handle));
  if (allocation) {
    writes_mark_box(box_of_bytes(allocation->start, allocation->bytes));
    allocation->is_exported = true;
    if (api_has(call->api, CALL_EXPORTS_TO_PROCESS)) padding_publish_size(allocation);
  }
  lock_give();
  return hook_forward(call);
}

// Of mapped memory, only a pool's segments can be unwritten.
uint32_t hook_export_mapped(struct checked_call *call) {
  lock_take();
  if (!allocations_mapped_are_exported) {
    RANGEMAP_EACH (entry, &allocations) {
      const struct allocation *allocation = entry.value;
      if (allocation->kind != ALLOCATION_RESERVED || !allocation->pool) continue;
      writes_mark_box(box_of_bytes(allocation->start, allocation->bytes));
    }
  }
  allocations_mapped_are_exported = true;
  lock_give();
  return hook_forward(call);
}

static void mark_all_contexts(void) {
  LIST_EACH (context, contexts)
    if ((*context)->is_usable) writes_mark_everything(*context, MARK_AT_ONCE);
}

static void allow_for_unseen_writes(const struct checked_call *call) {
  char why[160];
  snprintf(why, sizeof why, "what %s writes is not followed, so all blocks then count as written",
           call->api->name);
  lock_take();
  mark_all_contexts();
  report_unchecked(GAP_IN_KERNELS, "some reads of unwritten memory", why);
  lock_give();
}

uint32_t hook_unseen_writes(struct checked_call *call) {
  allow_for_unseen_writes(call);
  return hook_forward(call);
}

// A batch may write values, and may wait for them.
uint32_t hook_memory_operations(struct checked_call *call) {
  allow_for_unseen_writes(call);
  return hook_hold_stream(call);
}

static void count_all_as_written(const char *why) {
  allocations_start_written = true;
  mark_all_contexts();
  report_unchecked(GAP_IN_KERNELS, "reads of unwritten memory", why);
}

// Each context has a shadow of its own, which does not see the writes of another context's kernels.
uint32_t hook_open_to_peers(struct checked_call *call) {
  lock_take();
  count_all_as_written("several contexts can write the same blocks");
  lock_give();
  return hook_forward(call);
}

// A green context's kernels run on the processors of the context that it is made from.
uint32_t hook_share_processors(struct checked_call *call) {
  lock_take();
  waits_note_foreign_kernels();
  lock_give();
  return hook_open_to_peers(call);
}

// Libraries for MPI, such as UCX, set this flag before they let a network card write any of the context's
// memory.
uint32_t hook_context_flags(struct checked_call *call) {
  if (!(HOOK_OPERAND(call, flags) & ABI_CONTEXT_SYNC_MEMOPS)) return hook_forward(call);
  lock_take();
  if (!allocations_start_written) count_all_as_written("a network card may write any block");
  lock_give();
  return hook_forward(call);
}
