// api-error: which failed calls are the user's problem, and which were a question or were made good.
#include "analyse/check/checks.h"
#include "base/text.h"
#include "runtimes/statuses.h"

#include <stdlib.h>
#include <string.h>

enum { INVALID_VALUE = 1 }; // CUDA_ERROR_INVALID_VALUE

static struct status status_of_fact(const struct fact *fact) {
  return status_of(fact->key.call->runtime, fact->key.result);
}

static bool is_launch(const struct fact *fact) { return text_starts_with(fact->key.call->name, "cuLaunch"); }

static char *hint_for(const struct finding *finding, struct status status) {
  const struct fact *fact = finding->fact;
  if (finding->severity == SEVERITY_NOTE) {
    const struct owner *keeper = finding->paths.items->site->keeper;
    if (fact->recovered) return text_copy("nothing to do: a later attempt succeeded");
    if (keeper)
      return text_format("nothing to do: %s made the call, and deals with the result", keeper->name);
    if (status.class != STATUS_UNLOADED) return text_copy("nothing to do if the program expects this answer");
  }
  if (status.class == STATUS_OUT_OF_MEMORY) {
    if (fact->details.failure.bytes_held >= fact->details.failure.bytes_asked)
      return text_copy("release what is no longer needed, or ask for less");
    return text_copy("check the size, and what other processes hold (nvidia-smi)");
  }
  if (is_launch(fact) && status.code == INVALID_VALUE)
    return text_copy("check the grid size, the block size (1024 threads at most) and the shared memory");
  if (status.hint) return text_copy(status.hint);
  return text_copy("check the call's arguments, and test what it returns");
}

static void explain_failure(struct finding *finding) {
  const struct fact *fact = finding->fact;
  struct status status = status_of_fact(fact);
  char *call = is_launch(fact) ? text_copy("a kernel launch") : check_call_name(finding);
  finding->message = text_format("%s failed", call);
  if (fact->details.failure.bytes_asked)
    text_append(&finding->message, " for %s", text_bytes(fact->details.failure.bytes_asked).text);
  if (status.meaning) text_append(&finding->message, ": %s", status.meaning);
  if (status.name)
    text_append(&finding->message, " (%s)", status.name);
  else if (!handle_has(fact->key.type, TRAIT_OFFLOAD))
    text_append(&finding->message, " (error %u)", status.code);
  if (fact->details.failure.bytes_held)
    text_append(&finding->message, "; the process held %s",
                text_bytes(fact->details.failure.bytes_held).text);
  finding->hint = hint_for(finding, status);
  free(call);
}

static void explain_late_release(struct finding *finding) {
  char *call = check_call_name(finding);
  finding->message = text_format("%s came after the CUDA runtime had shut down, and did nothing", call);
  finding->hint = text_copy(
      "this is not a leak; to be rid of it, release before main returns, not in a static destructor");
  free(call);
}

static void explain_end_in_call(struct finding *finding) {
  char *call = check_call_name(finding);
  finding->message = text_format("the program was ended from inside %s", call);
  finding->hint = text_copy("the runtime's own message is in the program's output");
  if (finding->fact->key.call->known_runtime == RUNTIME_OPENACC)
    text_append(&finding->hint, "; if it is that there is no device, try --pretend-device");
  free(call);
}

// Whether the failure stands: no retry made it good, and the call was neither a runtime's own, inside another
// call, nor a probe.
static bool is_unanswered(const struct fact *fact) {
  return fact->recovered < fact->count && !fact->key.flags;
}

// Whether a failed call is an error in the user's program, and not something that its caller expects.
static bool is_users_failure(const struct findings *findings, const struct fact *fact) {
  enum status_class class = status_of_fact(fact).class;
  if (class == STATUS_STICKY) return true; // the context is lost, whoever made the call
  const struct site *site = sites_of(&findings->sites, fact->key.stack);
  if (!is_unanswered(fact) || check_keeper(findings, fact) || site->raises_errors) return false;
  // cudart finds out by failing that it has no context yet, then makes one and calls again.
  if (class == STATUS_NOT_READY && site->through_cudart) return false;
  return class != STATUS_HARMLESS && class != STATUS_UNLOADED;
}

// The failure that made the process give up, if one did.
static const struct fact *fatal_failure(const struct findings *findings,
                                        const struct process_history *process) {
  const struct fact *fatal = NULL;
  if (!history_failed(process)) return NULL;
  LIST_EACH (fact, process->facts.all) {
    if ((*fact)->key.kind != FACT_FAILED) continue;
    // A framework passes these on, and a program that then fails did so for that reason.
    enum status_class class = status_of_fact(*fact).class;
    bool passed_on = (class == STATUS_OUT_OF_MEMORY || class == STATUS_UNFIT_CODE) && is_unanswered(*fact);
    if (passed_on || is_users_failure(findings, *fact)) fatal = *fact;
  }
  return fatal;
}

// Whether one of the faults that make a runtime give up is on record for this process.
static bool has_explanation(const struct process_history *process) {
  LIST_EACH (fact, process->facts.all)
    if (fact_kind_has((*fact)->key.kind, FACT_TRAIT_STOPS_RUNTIME)) return true;
  return false;
}

// `fatal` is the failure that made the process give up, or NULL.
static void add_failure(struct findings *findings, const struct process_history *process,
                        const struct fact *fact, const struct fact *fatal) {
  enum status_class class = status_of_fact(fact).class;
  // After a kernel has trapped, every call fails. Those failures hang under the kernel's finding.
  struct finding *trap =
      class == STATUS_STICKY ? check_kernel_trap(findings, process, fact->key.result) : NULL;
  if (trap) {
    findings_relate(findings, trap,
                    (struct remark){.role = ROLE_FOLLOWED, .stack = fact->key.stack, .count = fact->count});
    return;
  }
  struct finding *finding;
  if (fact != fatal && !is_users_failure(findings, fact))
    finding = findings_add(findings, KIND_API_ERROR, SEVERITY_NOTE, fact, explain_failure);
  else if (class == STATUS_UNFIT_CODE)
    finding = check_unfit_code(findings, process, fact, fatal != NULL);
  else
    finding = findings_add(findings, KIND_API_ERROR, SEVERITY_ERROR, fact, explain_failure);
  if (fact == fatal) findings_set_fatal(findings, process, finding);
}

void check_failures(struct findings *findings, const struct process_history *process) {
  const struct fact *fatal = fatal_failure(findings, process);
  LIST_EACH (each, process->facts.all) {
    const struct fact *fact = *each;
    switch (fact->key.kind) {
    case FACT_FAILED: add_failure(findings, process, fact, fatal); break;
    case FACT_LATE_RELEASE:
      if (!check_keeper(findings, fact))
        findings_add(findings, KIND_API_ERROR, SEVERITY_NOTE, fact, explain_late_release);
      break;
    case FACT_ENDED_IN_CALL: // it is reported only if no other finding says why
      if (!has_explanation(process) && !findings_fatal(findings, process))
        findings_add(findings, KIND_API_ERROR, SEVERITY_ERROR, fact, explain_end_in_call);
      break;
    default: break;
    }
  }
}
