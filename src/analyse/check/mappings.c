// stale-mapping, partial-mapping and absent-mapping; sections that are out of bounds; and copyouts that do
// nothing.
#include "analyse/check/mappings.h"

#include "analyse/check/checks.h"
#include "analyse/check/update_messages.h"
#include "base/order.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

// Without symbols, main is known only by how few frames the start-up code puts outside it.
enum { FRAMES_AROUND_MAIN = 4 };

// For each way in which host memory can go away: what happened, and when to unmap it instead.
static const struct host_free_wording {
  const char *happened, *when;
} host_free_wordings[HOST_FREE_LIMIT] = {
    [FREED_BY_FREE] = {"was freed", "before freeing it"},
    [FREED_BY_REALLOC] = {"was moved by realloc", "before realloc, and map it again afterwards"},
    [FREED_BY_MUNMAP] = {"was unmapped by munmap", "before munmap"},
    [FREED_BY_RETURN] = {"went out of scope", "before the function returns"},
};

static void explain_stale(struct finding *finding) {
  const struct fact *fact = finding->fact;
  const struct host_free_wording *wording = &host_free_wordings[fact->key.variant];
  finding->message = text_format("%s of host memory %s while still mapped on the device",
                                 text_bytes(finding->bytes).text, wording->happened);
  if (finding_related(finding, ROLE_UNMAPPED_LATE))
    finding->hint = text_format("swap the two: unmap it %s", wording->when);
  else if (fact->details.mapping.mode & MAPPING_SCOPED)
    finding->hint = text_format("end the region %s", wording->when);
  else if (finding_related(finding, ROLE_MAPPED_AGAIN))
    finding->hint = text_format(
        "it was mapped more often than unmapped (%s left); unmap it once for each, or finalize it, %s",
        text_count(fact->details.mapping.references, "reference").text, wording->when);
  else
    finding->hint = text_format("unmap it with %s %s", check_release_advice(fact), wording->when);
  if (finding->severity != SEVERITY_ERROR)
    text_append(&finding->hint, ". If a directive does, we did not see it");
}

static void explain_partial(struct finding *finding) {
  const struct fact *fact = finding->fact;
  const struct partial_details *partial = &fact->details.partial;
  unsigned long long start = partial->address;
  unsigned long long earlier = start - partial->offset;
  finding->message = text_format(
      "%s at [%#llx, %#llx) overlap the mapping of %s at [%#llx, %#llx) without fitting inside it",
      text_bytes(partial->bytes).text, start, start + partial->bytes, text_bytes(partial->earlier_bytes).text,
      earlier, earlier + partial->earlier_bytes);
  if (finding_related(finding, ROLE_POINTER_MAPPED))
    finding->hint = text_copy("map the structure before its members");
  else
    finding->hint = text_copy("map the whole range the first time, or unmap the earlier one first");
}

static void explain_mapped_twice(struct finding *finding) {
  char *call = check_call_name(finding);
  finding->message = text_format("%s is given %s of host memory that is already mapped", call,
                                 text_bytes(finding->bytes).text);
  finding->hint = text_copy("unmap the earlier mapping first");
  free(call);
}

static void explain_absent(struct finding *finding) {
  const struct fact *fact = finding->fact;
  char *call = check_call_name(finding);
  if (fact->key.kind == FACT_ABSENT_FOR_ATTACH) {
    finding->message =
        text_format("%s needs both the pointer and its target on the device, and one is not", call);
    finding->hint =
        text_copy("map the structure and the target before attaching, and detach before unmapping them");
  } else if (fact->key.kind == FACT_DECLARED_ARRAY_ABSENT) {
    finding->message = text_format(
        "%s needs an allocatable array that `declare create` should have put on the device", call);
    finding->hint =
        text_copy("the program is legal and the compiler is at fault: GCC maps only the descriptor; add "
                  "`enter data create` after allocate, and `exit data delete` before deallocate");
  } else if (fact->key.kind == FACT_DANGLING_POINTER) {
    finding->message = text_format(
        "%s uses a structure with an attached pointer whose target is no longer on the device", call);
    finding->hint = text_copy("keep the target mapped, or detach the pointer before unmapping it");
  } else if (finding_related(finding, ROLE_SHUT_DOWN)) {
    finding->message = text_format("%s needs %s on the device, but acc_shutdown has removed its mapping",
                                   call, text_bytes(fact->bytes / fact->count).text);
    finding->hint =
        text_copy("call acc_shutdown after the last use of the device, or map the data again after it");
  } else if (fact->details.absent.bytes_present) {
    finding->message = text_format("%s needs %s on the device, but only a part is mapped", call,
                                   text_bytes(fact->bytes / fact->count).text);
    finding->hint = text_copy("map the whole range first, and keep it mapped until after this");
  } else {
    finding->message = text_format("%s needs %s on the device, but it is not mapped", call,
                                   text_bytes(fact->bytes / fact->count).text);
    finding->hint = text_copy("map it first, and keep it mapped until after this");
  }
  free(call);
}

// An allocator rounds sizes up, and only the rounded size is known.
static void explain_past_allocation(struct finding *finding) {
  const struct range_details *range = &finding->fact->details.range;
  char *call = check_call_name(finding);
  finding->message = text_format("%s maps %s", call, text_bytes(range->bytes).text);
  if (range->offset < range->allocation_bytes)
    text_append(&finding->message,
                " at offset %llu of a host allocation of about %s, which is at least %s past its end",
                (unsigned long long)range->offset, text_bytes(range->allocation_bytes).text,
                text_bytes(range->offset + range->bytes - range->allocation_bytes).text);
  else
    text_append(&finding->message, " that run into another host allocation after %s",
                text_bytes(-range->offset).text);
  if (text_starts_with(call, "this "))
    finding->hint = text_copy(
        "an array section counts elements, not bytes; in C and C++ it is [first:length], not [first:last]");
  else
    finding->hint =
        text_copy("compare this call's address and size with the allocation's; sizes are in bytes");
  free(call);
}

static void explain_skipped_copyout(struct finding *finding) {
  const struct fact *fact = finding->fact;
  char *call = check_call_name(finding);
  finding->message =
      text_format("%s only lowers the reference count of %s, and the device's data is never copied back",
                  call, text_bytes(fact->bytes / fact->count).text);
  if (fact->key.type == &handle_types[TYPE_ACC_MAPPING])
    finding->hint = text_copy(
        "only the last reference copies: put `update self` before this, or copy out at the last exit");
  else
    finding->hint = text_copy(
        "only the last reference copies: write `map(always, from: ...)`, or use `from` at the last exit");
  text_append(&finding->hint, UPDATE_MESSAGES_HOW_TO_KNOW);
  free(call);
}

bool mappings_fact_is_leak(const struct fact *fact) {
  if (fact->key.kind != FACT_STALE || fact->key.variant != FREED_BY_RETURN) return false;
  LIST_EACH (remark, fact->remarks) {
    if (remark->role != ROLE_RETURNED || fact->details.mapping.returned_frame >= remark->stack->depth)
      continue;
    const struct address *owner = remark->stack->addresses[fact->details.mapping.returned_frame];
    const struct frame *frame = &owner->frames.items[owner->frames.count - 1];
    if (frame->shape & SHAPE_MAIN) return true;
    if (!frame->function && remark->stack->depth - fact->details.mapping.returned_frame <= FRAMES_AROUND_MAIN)
      return true;
  }
  return false;
}

struct finding *mappings_covering_finding(const struct findings *findings, const struct fact *fact,
                                          enum role *role) {
  const struct handle_type *type = fact->key.type;
  *role = ROLE_MEMBER;
  struct finding *parent = NULL;
  if (fact->parent) parent = findings_find(findings, KIND_STALE_MAPPING, SEVERITY_ERROR, type, fact->parent);
  if (parent || fact->key.kind == FACT_STALE) return parent;
  // What acc_shutdown removed too early is no leak as well.
  *role = ROLE_LEFT_BEHIND;
  LIST_EACH (remark, fact->remarks) {
    if (remark->role != ROLE_CONTEXT_ENDED) continue;
    struct finding *absent =
        findings_find(findings, KIND_ABSENT_MAPPING, SEVERITY_ERROR, type, fact->key.stack);
    if (absent) return absent;
  }
  *role = ROLE_STILL_MAPPED;
  return findings_find(findings, KIND_STALE_MAPPING, SEVERITY_ERROR, type, fact->key.stack);
}

// A structure is mapped before its members, so in that order every parent is dealt with before them.
static int by_first_mapping(const void *left, const void *right) {
  size_t a = (*(struct fact *const *)left)->key.stack->number;
  size_t b = (*(struct fact *const *)right)->key.stack->number;
  return order_ascending(a, b);
}

// Reports each stale mapping. A member of a structure that is stale itself hangs under the structure's
// finding, unless both were mapped by one line.
static void add_stale(struct findings *findings, const struct process_history *process) {
  LIST(const struct fact *) stale = {0};
  LIST_EACH (fact, process->facts.all)
    if ((*fact)->key.kind == FACT_STALE && !mappings_fact_is_leak(*fact)) *LIST_ADD(stale) = *fact;
  LIST_SORT(stale, by_first_mapping);
  LIST_EACH (each, stale) {
    const struct fact *fact = *each;
    enum role role;
    struct finding *parent = mappings_covering_finding(findings, fact, &role);
    struct line_key line = site_line_key(sites_of(&findings->sites, fact->key.stack));
    if (!parent || line_key_equals(site_line_key(parent->paths.items->site), line)) {
      // Unless the runtime reports its mappings, an exit data directive may have removed this one unseen.
      bool doubtful = (fact->details.mapping.mode & MAPPING_UNSEEN_DIRECTIVES) && !process->hears_reports;
      findings_add(findings, KIND_STALE_MAPPING, doubtful ? SEVERITY_WARNING : SEVERITY_ERROR, fact,
                   explain_stale);
      continue;
    }
    findings_relate(findings, parent, check_remark_on(role, fact));
    findings_redirect(findings, parent, fact->key.type, fact->key.stack);
  }
  free(stale.items);
}

// By the specification, attaching what is absent does nothing. But libgomp ends the program for it.
static enum severity severity_of_absent_attach(const struct fact *fact) {
  return text_starts_with(fact->key.call->provider, "libgomp") ? SEVERITY_ERROR : SEVERITY_NOTE;
}

// A section that is out of bounds overlaps its neighbours, whichever of the two is mapped first.
static void add_partial(struct findings *findings, const struct fact *fact) {
  const struct handle_type *type = fact->key.type;
  struct finding *cause = findings_find(findings, KIND_OUT_OF_BOUNDS, SEVERITY_ERROR, type, fact->key.stack);
  LIST_EACH (remark, fact->remarks)
    if (!cause) cause = findings_find(findings, KIND_OUT_OF_BOUNDS, SEVERITY_ERROR, type, remark->stack);
  if (cause)
    findings_relate(findings, cause, check_remark_on(ROLE_OVERLAPPED, fact));
  else
    findings_add(findings, KIND_PARTIAL_MAPPING, SEVERITY_ERROR, fact, explain_partial);
}

static void add_absent(struct findings *findings, const struct fact *fact) {
  struct finding *finding = findings_add(findings, KIND_ABSENT_MAPPING, SEVERITY_ERROR, fact, explain_absent);
  if (!finding_related(finding, ROLE_SHUT_DOWN)) return;
  LIST_EACH (remark, fact->remarks)
    if (remark->role == ROLE_MAPPED) findings_redirect(findings, finding, fact->key.type, remark->stack);
}

void check_mappings(struct findings *findings, const struct process_history *process) {
  add_stale(findings, process);
  LIST_EACH (fact, process->facts.all)
    if ((*fact)->key.kind == FACT_PAST_HOST_ALLOCATION)
      findings_add(findings, KIND_OUT_OF_BOUNDS, SEVERITY_ERROR, *fact, explain_past_allocation);
  LIST_EACH (each, process->facts.all) {
    const struct fact *fact = *each;
    switch (fact->key.kind) {
    case FACT_PARTIAL: add_partial(findings, fact); break;
    case FACT_COPYOUT_SKIPPED: // only a warning, because the host may never read the data
      findings_add(findings, KIND_MISSING_UPDATE, SEVERITY_WARNING, fact, explain_skipped_copyout);
      break;
    case FACT_MAPPED_TWICE:
      findings_add(findings, KIND_PARTIAL_MAPPING, SEVERITY_ERROR, fact, explain_mapped_twice);
      break;
    case FACT_ABSENT:
    case FACT_DECLARED_ARRAY_ABSENT: add_absent(findings, fact); break;
    case FACT_ABSENT_FOR_ATTACH:
      findings_add(findings, KIND_ABSENT_MAPPING, severity_of_absent_attach(fact), fact, explain_absent);
      break;
    case FACT_DANGLING_POINTER: // only a warning, because the construct may never follow that pointer
      findings_add(findings, KIND_ABSENT_MAPPING, SEVERITY_WARNING, fact, explain_absent);
      break;
    default: break;
    }
  }
}
