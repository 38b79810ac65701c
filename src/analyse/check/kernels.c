// The findings of --kernels: bad accesses, reads of unwritten memory, misused barriers and unused memory.
#include "analyse/check/checks.h"
#include "analyse/check/kernel_causes.h"
#include "analyse/check/kernel_messages.h"

enum { ILLEGAL_ADDRESS = 700, ILLEGAL_INSTRUCTION = 715 };

// The variant of a FACT_IN_KERNEL is the kind of its fault.
static enum kind kind_of(const struct fact *fact) {
  static const enum kind kinds[FAULT_KIND_LIMIT] = {
#define FAULT(id, number, code, kind, explain) [FAULT_##id] = KIND_##kind,
#define EVIDENCE(id, code)
#include "format/faults.def"
  };
  return kinds[fact->key.variant];
}

// An index that runs off the end may first cross bytes that an offload runtime or a pool has left unwritten.
// The overflow at that line is then the one cause.
static bool precedes_overflow(const struct process_history *process, const struct fact *fact) {
  if (fact->key.variant != FAULT_UNWRITTEN) return false;
  LIST_EACH (each, process->facts.all) {
    const struct fact *other = *each;
    if (!other->in_kernel || other->key.variant != FAULT_OUTSIDE_BLOCK) continue;
    if (other->key.stack == fact->key.stack && other->in_kernel->fault.block == fact->in_kernel->fault.block)
      return true;
  }
  return false;
}

// Whether a pointer into the same allocation has been used, anywhere in the run, as a shifted one would be.
static bool has_covered_other(const struct process_history *process, const struct kernel_fault *fault) {
  LIST_EACH (each, process->facts.all) {
    if (!(*each)->in_kernel) continue;
    const struct kernel_fault *other = &(*each)->in_kernel->fault;
    if ((other->flags & FAULT_COVERS_OTHER) && other->block == fault->block) return true;
  }
  return false;
}

// An index that runs through the padding into the next allocation is one fault, and a certain one.
static bool has_overflow_at_same_line(const struct process_history *process, const struct fact *fact) {
  LIST_EACH (each, process->facts.all) {
    const struct fact *other = *each;
    if (!other->in_kernel || other->key.variant != FAULT_OUTSIDE_BLOCK) continue;
    if (other->key.stack == fact->key.stack && !(other->in_kernel->fault.flags & FAULT_MAY_BE_SHIFTED))
      return true;
  }
  return false;
}

// Whether a correct program could have made these accesses, through a pointer that only happens to lie in the
// allocation that it was taken to stand for.
static bool may_be_intended(const struct process_history *process, const struct fact *fact) {
  const struct kernel_fault *fault = &fact->in_kernel->fault;
  if (!(fault->flags & FAULT_MAY_BE_SHIFTED) || has_overflow_at_same_line(process, fact)) return false;
  // A program that has its own pool may reach all of that pool's blocks from the arena's start.
  if ((fault->flags & FAULT_AT_ARENAS_START) && fact->key.type == &handle_types[TYPE_ANNOUNCED_BLOCK])
    return true;
  if (fault->flags & FAULT_FITS_NO_ARRAY) return false;
  return !(fault->flags & FAULT_IS_BRIEF) || has_covered_other(process, fault);
}

static void explain(struct finding *finding) {
  kernel_messages_explain(finding);
  kernel_causes_add_to_hint(finding);
}

void check_kernels(struct findings *findings, const struct process_history *process) {
  LIST_EACH (each, process->facts.all) {
    const struct fact *fact = *each;
    if (!fact->in_kernel || precedes_overflow(process, fact)) continue;
    enum kind kind = kind_of(fact);
    bool reads_device_memory = kind == KIND_UNINITIALIZED_READ && fact->key.variant != FAULT_UNWRITTEN_SHARED;
    if (reads_device_memory && check_follows_from_race(findings, process, fact)) continue;
    // A library's unused workspace is not the user's to shrink.
    if (kind == KIND_UNUSED_MEMORY && (!fact->key.type || check_keeper(findings, fact))) continue;
    enum severity severity = kind_has(kind, IS_ALWAYS_NOTE) ? SEVERITY_NOTE : SEVERITY_ERROR;
    if (fact->in_kernel->fault.flags & FAULT_IS_UNSURE) severity = SEVERITY_WARNING;
    // Whether the host goes on to read what it copied cannot be seen.
    if (fact->key.variant == FAULT_UNWRITTEN_COPY) severity = SEVERITY_WARNING;
    if (may_be_intended(process, fact)) severity = SEVERITY_WARNING;
    findings_add(findings, kind, severity, fact, explain);
  }
}

// Threads that meet from barriers of different kinds trap with an illegal instruction. A library's call is
// made although its argument is at fault.
static bool can_cause(const struct kernel_fault *fault, uint16_t status) {
  if (fault_is_in_argument(fault->kind))
    return status == ILLEGAL_ADDRESS && fault->kind != FAULT_ARGUMENT_UNWRITTEN &&
           !(fault->flags & FAULT_IS_UNSURE);
  return (fault->flags & FAULT_WAS_FATAL) ||
         (fault->kind == FAULT_OTHER_BARRIER && status == ILLEGAL_INSTRUCTION);
}

struct finding *check_kernel_trap(const struct findings *findings, const struct process_history *process,
                                  uint16_t status) {
  LIST_EACH (fact, process->facts.all)
    if ((*fact)->in_kernel && can_cause(&(*fact)->in_kernel->fault, status))
      return findings_find(findings, kind_of(*fact), SEVERITY_ERROR, (*fact)->key.type, (*fact)->key.stack);
  return NULL;
}
