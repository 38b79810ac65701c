// The findings of --kernels: bad accesses, reads of unwritten memory, misused barriers and unused memory.
#include "analyse/check/checks.h"
#include "analyse/symbols/names.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>

enum { ILLEGAL_INSTRUCTION = 715 };

static const struct kernel_fault *fault_of(const struct finding *finding) {
  return &finding->fact->in_kernel->fault;
}

char *check_kernel_name(const char *symbol) {
  char *readable = names_readable(symbol), *bare = names_bare(readable);
  free(readable);
  return bare;
}

static void append_coordinates(char **text, const char *noun, const uint64_t at[3]) {
  if (at[1] || at[2])
    text_append(text, "%s (%" PRIu64 ", %" PRIu64 ", %" PRIu64 ")", noun, at[0], at[1], at[2]);
  else
    text_append(text, "%s %" PRIu64, noun, at[0]);
}

static void append_kernel(struct finding *finding) {
  const char *symbol = finding->fact->in_kernel->kernel;
  char *name = check_kernel_name(symbol);
  text_append(&finding->message, "%s%s", *symbol ? "kernel " : "a kernel", name);
  free(name);
}

// "kernel scale reads 4 bytes"
static void begin_access(struct finding *finding) {
  const struct kernel_fault *fault = fault_of(finding);
  const char *verb = !(fault->flags & FAULT_WRITES) ? "reads"
                     : fault->flags & FAULT_READS   ? "updates"
                                                    : "writes";
  append_kernel(finding);
  text_append(&finding->message, " %s %s", verb, text_bytes(fault->bytes).text);
}

static void end_with_thread(struct finding *finding, const char *hint) {
  append_coordinates(&finding->message, ", in thread", fault_of(finding)->thread);
  append_coordinates(&finding->message, " of block", fault_of(finding)->thread_block);
  finding->hint = text_format(
      "%s%s", hint, fault_of(finding)->site ? "" : "; build with -lineinfo to see the kernel's own line");
}

// " at offset 360 of a block of 360 bytes, which is 4 bytes past its end"
static void append_distance(struct finding *finding, const char *thing) {
  const struct kernel_fault *fault = fault_of(finding);
  bool is_before = (int64_t)fault->offset < 0;
  text_append(&finding->message, " at offset %" PRId64 " of %s of %s, which is %s %s", (int64_t)fault->offset,
              thing, text_bytes(fault->extent).text,
              text_bytes(is_before ? -fault->offset : fault->offset + fault->bytes - fault->extent).text,
              is_before ? "before its start" : "past its end");
}

static void explain_outside_block(struct finding *finding) {
  begin_access(finding);
  append_distance(finding, "a block");
  end_with_thread(finding,
                  "compare the index with the block's length; a grid that is rounded up needs a guard");
}

static void explain_other_block(struct finding *finding) {
  const struct kernel_fault *fault = fault_of(finding);
  begin_access(finding);
  append_distance(finding, "a block");
  text_append(&finding->message, " and at offset %" PRIu64 " of another block, of %s",
              fault->block + fault->offset - fault->other, text_bytes(fault->other_extent).text);
  end_with_thread(finding,
                  "compare the index with the first block's length; if the other block is meant, pass "
                  "the kernel a pointer to it");
}

static void explain_freed_block(struct finding *finding) {
  begin_access(finding);
  text_append(&finding->message, " at offset %" PRIu64 " of a block of %s that is already gone",
              fault_of(finding)->offset, text_bytes(fault_of(finding)->extent).text);
  end_with_thread(finding, "release the block after the last kernel that uses it");
}

static void explain_no_block(struct finding *finding) {
  begin_access(finding);
  text_append(&finding->message, " at address 0x%" PRIx64 ", which is in no block",
              fault_of(finding)->offset);
  end_with_thread(finding, "the pointer may be null, never set, or the host's");
}

static char *variable_of(const struct finding *finding) {
  if (fault_of(finding)->flags & FAULT_IN_LOCAL)
    return text_format("a local array"); // PTX has no name for it
  char *readable = names_readable(finding->fact->in_kernel->variable);
  const char *scope = strstr(readable, ")::"); // a kernel's own variable is named after it
  char *thing =
      text_format("the %s variable %s", fault_of(finding)->flags & FAULT_IN_SHARED ? "shared" : "device",
                  scope ? strrchr(readable, ':') + 1 : readable);
  free(readable);
  return thing;
}

static void explain_outside_variable(struct finding *finding) {
  char *thing = variable_of(finding);
  begin_access(finding);
  append_distance(finding, thing);
  end_with_thread(finding, fault_of(finding)->flags & FAULT_IN_SHARED
                               ? "compare the index with the array's length; that of an extern one is the "
                                 "launch's third parameter, in bytes"
                               : "compare the index with the array's length");
  free(thing);
}

static void explain_outside_shared(struct finding *finding) {
  begin_access(finding);
  text_append(&finding->message, " outside its block's shared memory");
  end_with_thread(finding, "check the index, and the launch's third parameter, which is in bytes");
}

static void explain_misaligned(struct finding *finding) {
  const struct kernel_fault *fault = fault_of(finding);
  begin_access(finding);
  text_append(&finding->message, " at an address that is not a multiple of %" PRIu64, fault->bytes);
  if (fault->block)
    text_append(&finding->message, ", offset %" PRIu64 " of a block of %s", fault->offset,
                text_bytes(fault->extent).text);
  end_with_thread(finding,
                  "a cast to a wider type needs an aligned address; copy the bytes with memcpy instead");
}

static void append_offset(struct finding *finding) {
  const struct kernel_fault *fault = fault_of(finding);
  if (fault->block)
    text_append(&finding->message, " offset %" PRIu64 " of a block of %s", fault->offset,
                text_bytes(fault->extent).text);
  else
    text_append(&finding->message, " address 0x%" PRIx64, fault->offset);
}

static void explain_unwritten(struct finding *finding) {
  begin_access(finding);
  text_append(&finding->message, " that nothing has written, at");
  append_offset(finding);
  end_with_thread(finding,
                  "new device memory is not zeroed: fill it or copy into it first, giving sizes in bytes");
}

static void explain_unwritten_shared(struct finding *finding) {
  char *thing = *finding->fact->in_kernel->variable ? variable_of(finding) : text_format("shared memory");
  append_kernel(finding);
  text_append(&finding->message, " reads a part of %s that nothing has written", thing);
  end_with_thread(finding,
                  "shared memory is not zeroed: write every element that is read, with a __syncthreads "
                  "between the two");
  free(thing);
}

static void explain_unwritten_copy(struct finding *finding) {
  char *call = finding->fact->key.call ? check_call_name(finding) : text_format("a call");
  finding->message = text_format("%s copies to the host memory that nothing has written, from", call);
  append_offset(finding);
  finding->hint =
      text_format("check that the kernels cover all of it; otherwise copy less, or fill the block first");
  free(call);
}

static void explain_other_barrier(struct finding *finding) {
  append_kernel(finding);
  text_append(&finding->message,
              " has threads at this barrier while others of their block are at a different one");
  end_with_thread(
      finding,
      "every thread that has not returned must come to the same __syncthreads; move it out of the condition");
}

static void explain_deadlock(struct finding *finding) {
  append_kernel(finding);
  text_append(&finding->message,
              " has lanes wait here for others of their warp, which wait for them at a different "
              "barrier or with a different mask");
  end_with_thread(finding,
                  "this can hang the GPU; all the lanes must come to the same call, with the same mask");
}

static void explain_lane_missing(struct finding *finding) {
  append_kernel(finding);
  text_append(&finding->message,
              " has lane %" PRIu64 " take part with the mask 0x%08" PRIx64 ", which leaves it out",
              fault_of(finding)->extent, fault_of(finding)->offset);
  end_with_thread(finding, "the mask must name exactly the lanes that make this call");
}

static void explain_masks_differ(struct finding *finding) {
  append_kernel(finding);
  text_append(&finding->message,
              " uses the mask 0x%08" PRIx64 ", although its lanes 0x%08" PRIx64 " come here with another",
              fault_of(finding)->offset, fault_of(finding)->extent);
  end_with_thread(finding, "all the lanes that a mask names must give that same mask");
}

static void explain_guard_broken(struct finding *finding) {
  if (*finding->fact->in_kernel->kernel)
    append_kernel(finding);
  else
    finding->message = text_format("unchecked code");
  text_append(&finding->message, " wrote %s", text_bytes(fault_of(finding)->bytes).text);
  append_distance(finding, "a block");
  finding->hint =
      text_format("compare the sizes that it is given with the block's; only guard bytes saw this, so there "
                  "is no line in the kernel");
}

static void explain_unused(struct finding *finding) {
  const struct kernel_fault *fault = fault_of(finding);
  char *amount = check_amount(finding->fact->key.type, finding->count, finding->bytes);
  finding->message = text_format("%s was never used", amount);
  if (finding->count == 1 && fault->bytes < fault->extent)
    text_append(&finding->message, ", in a block of %s", text_bytes(fault->extent).text);
  finding->hint = text_format("allocate less, or only when it is needed");
  free(amount);
}

static const struct {
  enum kind kind;
  void (*explain)(struct finding *);
} rows[FAULT_KIND_LIMIT] = {
    [FAULT_OUTSIDE_BLOCK] = {KIND_OUT_OF_BOUNDS, explain_outside_block},
    [FAULT_FREED_BLOCK] = {KIND_USE_AFTER_FREE, explain_freed_block},
    [FAULT_NO_BLOCK] = {KIND_OUT_OF_BOUNDS, explain_no_block},
    [FAULT_OUTSIDE_VARIABLE] = {KIND_OUT_OF_BOUNDS, explain_outside_variable},
    [FAULT_OUTSIDE_SHARED] = {KIND_OUT_OF_BOUNDS, explain_outside_shared},
    [FAULT_MISALIGNED] = {KIND_MISALIGNED_ACCESS, explain_misaligned},
    [FAULT_UNWRITTEN] = {KIND_UNINITIALIZED_READ, explain_unwritten},
    [FAULT_UNWRITTEN_COPY] = {KIND_UNINITIALIZED_READ, explain_unwritten_copy},
    [FAULT_OTHER_BARRIER] = {KIND_BARRIER_MISUSE, explain_other_barrier},
    [FAULT_LANE_MISSING] = {KIND_BARRIER_MISUSE, explain_lane_missing},
    [FAULT_MASKS_DIFFER] = {KIND_BARRIER_MISUSE, explain_masks_differ},
    [FAULT_GUARD_BROKEN] = {KIND_OUT_OF_BOUNDS, explain_guard_broken},
    [FAULT_DEADLOCK] = {KIND_BARRIER_MISUSE, explain_deadlock},
    [FAULT_OTHER_BLOCK] = {KIND_OUT_OF_BOUNDS, explain_other_block},
    [FAULT_UNWRITTEN_SHARED] = {KIND_UNINITIALIZED_READ, explain_unwritten_shared},
    [FAULT_UNUSED] = {KIND_UNUSED_MEMORY, explain_unused},
};

// An index that runs off the end may first cross bytes that an offload runtime or a pool has left unwritten.
static bool precedes_overflow(const struct process_history *process, const struct fact *fact) {
  LIST_EACH (other, process->facts.all)
    if (fact->key.variant == FAULT_UNWRITTEN && (*other)->in_kernel &&
        (*other)->key.variant == FAULT_OUTSIDE_BLOCK && (*other)->key.stack == fact->key.stack &&
        (*other)->in_kernel->fault.block == fact->in_kernel->fault.block)
      return true;
  return false;
}

// A library's unused workspace is not the user's to shrink.
void check_kernels(struct findings *findings, const struct process_history *process) {
  LIST_EACH (each, process->facts.all) {
    const struct fact *fact = *each;
    if (!fact->in_kernel || precedes_overflow(process, fact)) continue;
    enum kind kind = rows[fact->key.variant].kind;
    if (kind == KIND_UNUSED_MEMORY && (!fact->key.type || check_keeper(findings, fact))) continue;
    findings_add(findings, kind, kind_has(kind, IS_ALWAYS_NOTE) ? SEVERITY_NOTE : SEVERITY_ERROR, fact,
                 rows[fact->key.variant].explain);
  }
}

// Threads that meet from barriers of different kinds trap with an illegal instruction.
static bool can_cause(const struct kernel_fault *fault, uint16_t status) {
  return (fault->flags & FAULT_WAS_FATAL) ||
         (fault->kind == FAULT_OTHER_BARRIER && status == ILLEGAL_INSTRUCTION);
}

struct finding *check_kernel_trap(const struct findings *findings, const struct process_history *process,
                                  uint16_t status) {
  LIST_EACH (fact, process->facts.all)
    if ((*fact)->in_kernel && can_cause(&(*fact)->in_kernel->fault, status))
      return findings_find(findings, rows[(*fact)->key.variant].kind, SEVERITY_ERROR, (*fact)->key.type,
                           (*fact)->key.stack);
  return NULL;
}
