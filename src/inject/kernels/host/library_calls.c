#include "inject/kernels/host/library_calls.h"

#include "inject/kernels/host/backlog.h"
#include "inject/kernels/host/library_faults.h"
#include "inject/kernels/host/streams.h"
#include "inject/kernels/host/tensors.h"
#include "inject/kernels/host/writes.h"
#include "inject/kernels/shadow/operands.h"

#include <dlfcn.h>
#include <stdlib.h>

// Our kernel would take minutes over an array of pointers to more bytes than this.
#define MOST_BYTES_BEHIND_POINTERS ((uint64_t)1 << 40)

// An access of a call that has not queued its work yet.
struct awaited_access {
  struct access access;
  uint64_t stream, call_site;
  struct kernel_fault fault; // of its bounds or lifetime; its kind is 0 if there is none
  bool is_done;
};

// The work of one call, or of all the calls in an NCCL group.
struct awaited_work {
  LIST(struct awaited_access) accesses;
  bool is_partly_unknown;
};

// A thread may call cuBLAS while its NCCL group is open, so the two are kept apart.
static _Thread_local struct {
  struct awaited_work of_nccl, of_others;
  struct awaited_work *current; // NULL outside a call
  size_t count_before_call;
} thread;

bool library_calls_know_writes(void) {
  return thread.current && thread.current->accesses.count && !thread.current->is_partly_unknown;
}

// Before the call

// One of NVIDIA's libraries may give another its scratch memory, written or not. The loader is asked without
// the lock, which a library's constructor may be waiting for.
static bool is_in_nvidias_library(uint64_t address) {
  static struct rangemap answers; // by address
  static bool yes = true, no = false;
  lock_take();
  bool *answer = rangemap_get(&answers, address);
  lock_give();
  if (answer) return *answer;
  Dl_info object;
  bool is_nvidias = dladdr((void *)address, &object) &&
                    runtime_of_file(object.dli_fname, RUNTIME_HAS_VENDOR_KERNELS) != RUNTIME_NONE;
  lock_take();
  rangemap_put(&answers, address, is_nvidias ? &yes : &no);
  lock_give();
  return is_nvidias;
}

static bool is_faulty_at(size_t first, uint64_t start) {
  for (size_t i = first; i < thread.current->accesses.count; i++) {
    const struct awaited_access *other = &thread.current->accesses.items[i];
    if (other->access.start == start && other->fault.kind) return true;
  }
  return false;
}

// Our kernel reads an access's array of pointers and its factor, so those must have been found sound. They
// come before it among the call's accesses.
static bool is_safe_to_follow(struct access *access) {
  size_t first = thread.count_before_call;
  if (access->factor.address && is_faulty_at(first, access->factor.address)) {
    access->effects &= ~(unsigned)EFFECT_USES;
    access->factor.address = 0;
  }
  if (!access->is_pointer_array) return true;
  __uint128_t bytes = (__uint128_t)access_matrix_span(access).end * access->batches;
  return bytes < MOST_BYTES_BEHIND_POINTERS && !is_faulty_at(first, access->start);
}

static void await_access(const struct checked_call *call, struct access access, uint64_t stream,
                         uint64_t *call_site) {
  if (!is_safe_to_follow(&access)) {
    thread.current->is_partly_unknown = true;
    return;
  }
  struct awaited_access awaited = {.access = access, .stream = stream};
  bool is_judged = !(access.effects & EFFECT_IS_OPTIONAL) || (access.effects & EFFECT_IS_SCRATCH);
  if (is_judged && !access.is_pointer_array) awaited.fault = library_faults_judge(&access, stream);
  if (access.effects & EFFECT_IS_SCRATCH) {
    // Nothing may rely on what is left there, so it is not marked. But it is not unused either.
    struct allocation *allocation = allocations_live_at(access.start);
    if (allocation) allocation->is_use_judged = true;
    if (!awaited.fault.kind) return;
  }
  if (!*call_site) *call_site = call_sites_of(call, NULL)->number;
  awaited.call_site = *call_site;
  *LIST_ADD(thread.current->accesses) = awaited;
}

void library_calls_begin(const struct checked_call *call, const struct library_work *work, uint64_t caller) {
  thread.current = call->api->runtime == RUNTIME_NCCL ? &thread.of_nccl : &thread.of_others;
  thread.count_before_call = thread.current->accesses.count;
  if (work && !work->count) return;
  if (!work || is_in_nvidias_library(caller)) {
    if (!work) recorder->log("kernel checker: does not know what this call of %s touches", call->api->name);
    thread.current->is_partly_unknown = true;
    return;
  }
  uint64_t stream = work->stream ? work->stream : ABI_STREAM_LEGACY;
  uint64_t call_site = 0;
  lock_take();
  for (size_t i = 0; i < work->count; i++) await_access(call, work->accesses[i], stream, &call_site);
  lock_give();
}

// Once the call is known to do its work

// The part of the range that lies in the allocation at its start.
static struct range cut_to_allocation(struct range range) {
  const struct allocation *allocation = allocations_at(range.start);
  if (allocation && range.start >= allocation_range(allocation).end)
    allocation = allocations_near(range.start);
  if (!allocation || allocation->is_freed) return (struct range){0};
  return range_overlap(range, allocation_range(allocation));
}

// A faulty access is reported, and is then only marked, so that nothing else is reported of it.
static void report_fault(struct awaited_access *awaited) {
  struct access *access = &awaited->access;
  if (!awaited->fault.kind) return;
  library_faults_report(awaited->fault, access, awaited->call_site);
  awaited->fault.kind = 0;
  struct range inside = cut_to_allocation(library_whole_range(access));
  bool writes = (access->effects & EFFECT_WRITES) && !range_is_empty(inside);
  *access = (struct access){.effects = writes ? EFFECT_WRITES | EFFECT_IS_OPTIONAL : 0,
                            .start = inside.start,
                            .column_bytes = range_bytes(inside),
                            .columns = 1,
                            .batches = 1};
}

// Whether the host knows that all its bytes have been written, or that nothing is known of them.
static bool has_nothing_unwritten(const struct access *access) {
  if (access->is_pointer_array) return false;
  struct range whole = library_whole_range(access);
  if (access->batches > 1 && allocations_at(whole.start) != allocations_at(whole.end - 1)) return false;
  const struct allocation *allocation = box_unwritten_allocation(box_of_bytes(whole.start, 1));
  if (!allocation) return true;
  const struct suballocation *tensor = allocation->pool ? suballocations_at(whole.start) : NULL;
  return tensor && whole.end <= suballocation_range(tensor).end &&
         tensors_is_written(allocation->context, tensor);
}

static struct shadow_operand operand_of(const struct access *access, uint32_t how, uint32_t site) {
  return (struct shadow_operand){
      .start = access->start,
      .column_bytes = access->column_bytes,
      .columns = access->columns,
      .pitch = access->pitch,
      .slope = access->slope,
      .top = access->top,
      .bottom = access->slope ? access->bottom : (int64_t)access->column_bytes,
      .batches = access->batches,
      .batch_stride = access->is_pointer_array ? (int64_t)sizeof(uint64_t) : access->batch_stride,
      .factor = access->factor.address,
      .factor_bytes = access->factor.bytes,
      .factor_part_bytes = access->factor.part_bytes,
      .element_bytes = access->element_bytes,
      .how = how | (access->is_pointer_array ? OPERAND_IS_POINTER_ARRAY : 0),
      .site = site,
  };
}

// The allocation, if the access writes all of one that no pool divides.
static struct allocation *wholly_written(const struct access *access) {
  bool is_buffer =
      access->columns == 1 && access->batches == 1 && !access->slope && !access->is_pointer_array;
  if (!is_buffer || !(access->effects & EFFECT_WRITES)) return NULL;
  struct allocation *allocation = box_unwritten_allocation(box_of_bytes(access->start, access->column_bytes));
  if (!allocation || allocation->has_suballocations || allocation->bytes != access->column_bytes) return NULL;
  return allocation;
}

// A graph gets our kernel whatever the host knows, so that two captures of the same calls have the same
// nodes. It checks lifetimes too, as a block may be freed between two launches of the graph.
static void add_to_launch(struct operand_batch *batch, const struct awaited_access *awaited,
                          bool is_captured) {
  const struct access *access = &awaited->access;
  if (!access->effects || (!is_captured && has_nothing_unwritten(access))) return;
  uint32_t how = 0;
  if (access->effects & EFFECT_WRITES) how |= OPERAND_IS_MARKED;
  if (access->effects & EFFECT_USES) how |= OPERAND_MUST_BE_WRITTEN;
  if ((is_captured || access->is_pointer_array) && !(access->effects & EFFECT_IS_OPTIONAL))
    how |= OPERAND_MUST_BE_USABLE;
  if (!how) return;
  uint32_t site = how == OPERAND_IS_MARKED ? 0 : library_faults_site(access, awaited->call_site);
  struct shadow_operand operand = operand_of(access, how, site);

  if (access->effects & EFFECT_MAY_BE_PADDED) {
    struct shadow_operand first_element = operand;
    first_element.column_bytes = access->element_bytes;
    operand_batch_add(batch, first_element);
    operand.how &= ~(uint32_t)OPERAND_MUST_BE_WRITTEN;
    operand.top = access->element_bytes;
  }
  if (operand.how) operand_batch_add(batch, operand);
  struct allocation *whole = is_captured ? NULL : wholly_written(access);
  if (whole && !whole->marked_in_stream) writes_note_queued_whole(whole, batch->stream);
}

// One thread may make a group's calls for several GPUs, whose default streams have the same name.
static bool is_for(const struct awaited_access *awaited, const struct context *context, uint64_t stream) {
  if (awaited->is_done || stream_identity(awaited->stream) != stream_identity(stream)) return false;
  const struct allocation *allocation = allocations_at(awaited->access.start);
  return !allocation || allocation->context == context;
}

static bool is_used(struct range range) {
  LIST_EACH (awaited, thread.current->accesses) {
    const struct access *access = &awaited->access;
    if (!(access->effects & EFFECT_USES)) continue;
    if (access->is_pointer_array || !range_is_empty(range_overlap(library_whole_range(access), range)))
      return true;
  }
  return false;
}

// Whether the access writes all the bytes of a tensor, and none of the call's may read them first.
static bool overwrites_tensor(const struct access *access) {
  if (!(access->effects & EFFECT_WRITES) || access->slope || access->is_pointer_array) return false;
  struct range whole = library_whole_range(access);
  const struct suballocation *tensor = suballocations_at(whole.start);
  if (!tensor || tensor->start != whole.start || tensor->bytes != range_bytes(whole)) return false;
  return access->column_bytes * access->columns * access->batches == tensor->bytes && !is_used(whole);
}

void library_calls_mark_tensors(struct context *context, uint64_t stream) {
  if (!thread.current || !context->tensors) return;
  LIST_EACH (awaited, thread.current->accesses) {
    if (awaited->fault.kind || !is_for(awaited, context, stream) || !overwrites_tensor(&awaited->access))
      continue;
    struct range whole = library_whole_range(&awaited->access);
    struct box box = box_of_bytes(whole.start, range_bytes(whole));
    struct allocation *allocation = box_unwritten_allocation(box);
    if (allocation && allocation->pool) writes_mark(allocation, stream, box, NULL);
  }
}

void library_calls_before_launch(struct context *context, uint64_t stream) {
  if (!thread.current) return;
  bool is_captured = stream_is_capturing(stream);
  struct operand_batch batch = {.shadow = &context->shadow, .stream = stream};
  LIST_EACH (awaited, thread.current->accesses) {
    report_fault(awaited);
    if (!is_for(awaited, context, stream)) continue;
    add_to_launch(&batch, awaited, is_captured);
    awaited->is_done = true;
  }
  operand_batch_flush(&batch);
}

// After the call

// The columns of one matrix. A triangle or a band is filled out to a rectangle, unless that leaves its block.
static struct box box_of(const struct access *access, uint64_t batch) {
  struct range range = library_matrix_range(access, batch);
  if (access->columns == 1 || access->slope) {
    range = cut_to_allocation(range);
    return box_of_bytes(range.start, range_bytes(range));
  }
  return box_of_rows((struct rows){
      .start = range.start, .width = access->column_bytes, .pitch = access->pitch, .count = access->columns});
}

static void search_later(const struct awaited_access *awaited) {
  const struct access *access = &awaited->access;
  if (access->slope || access->factor.address || access->is_pointer_array) return;
  struct box box = box_of(access, 0);
  if (access->effects & EFFECT_MAY_BE_PADDED) box.rows.width = access->element_bytes;
  struct allocation *allocation = box_unwritten_allocation(box);
  if (!allocation || allocation->marked_in_stream || !writes_can_queue_in(awaited->stream, allocation))
    return;
  uint32_t site = library_faults_site(access, awaited->call_site);
  backlog_add_search(allocation, awaited->stream, box, access->element_bytes, site);
}

static void mark_later(const struct awaited_access *awaited) {
  const struct access *access = &awaited->access;
  if (access->is_pointer_array) {
    struct context *context = contexts_find_current();
    if (context) writes_mark_everything(context, MARK_AT_ONCE);
    return;
  }
  for (uint64_t batch = 0; batch < access->batches; batch++) {
    struct box box = box_of(access, batch);
    struct allocation *allocation = box_unwritten_allocation(box);
    if (allocation) writes_mark(allocation, awaited->stream, box, NULL);
  }
}

// For a call that did its work by copies, in other streams, or not yet.
static void finish_without_launch(struct awaited_access *awaited) {
  report_fault(awaited);
  if (awaited->access.effects & EFFECT_USES) search_later(awaited);
  if (awaited->access.effects & EFFECT_WRITES) mark_later(awaited);
}

static bool is_any_left(void) {
  LIST_EACH (awaited, thread.current->accesses)
    if (!awaited->is_done) return true;
  return false;
}

// A group may also be dropped outside a call.
void library_calls_end(enum library_outcome outcome) {
  if (!thread.current) thread.current = &thread.of_nccl;
  if (outcome == LIBRARY_WORK_IS_QUEUED && is_any_left()) {
    lock_take();
    LIST_EACH (awaited, thread.current->accesses)
      if (!awaited->is_done) finish_without_launch(awaited);
    lock_give();
  }
  if (outcome != LIBRARY_WORK_IS_GROUPED) {
    free(thread.current->accesses.items);
    *thread.current = (struct awaited_work){0};
  }
  thread.current = NULL;
}
