// api-error: which failed calls are the user's problem, and which were a question or were made good.
#include "analyse/check/checks.h"
#include "base/text.h"
#include "runtimes/cuda/statuses.h"

#include <stdlib.h>
#include <string.h>

static struct status status_of_fact(const struct fact *fact) {
  return status_of(fact->key.call->runtime, fact->key.result);
}

static bool is_launch(const struct fact *fact) {
  return !strncmp(fact->key.call->name, "cuLaunch", strlen("cuLaunch"));
}

static void write_hint(struct finding *finding, struct status status) {
  const struct fact *fact = finding->fact;
  const struct owner *keeper = finding->paths.items->site->keeper;
  if (finding->severity == SEVERITY_NOTE && fact->recovered)
    finding->hint = text_format("nothing to do: a later attempt succeeded");
  else if (finding->severity == SEVERITY_NOTE && keeper)
    finding->hint = text_format("nothing to do: %s made the call, and deals with the result", keeper->name);
  else if (finding->severity == SEVERITY_NOTE && status.class != STATUS_UNLOADED)
    finding->hint = text_format("nothing to do if the program expects this answer");
  else if (status.class == STATUS_OUT_OF_MEMORY)
    finding->hint = text_format("%s", fact->details.failure.bytes_held >= fact->details.failure.bytes_asked
                                          ? "release what is no longer needed, or ask for less"
                                          : "check the size, and what other processes hold (nvidia-smi)");
  else if (is_launch(fact) && status.code == 1)
    finding->hint =
        text_format("check the grid size, the block size (1024 threads at most) and the shared memory");
  else
    finding->hint =
        text_format("%s", status.hint ? status.hint : "check the call's arguments, and test what it returns");
}

static void explain_failure(struct finding *finding) {
  const struct fact *fact = finding->fact;
  struct status status = status_of_fact(fact);
  char *call = is_launch(fact) ? text_format("a kernel launch") : check_call_name(finding);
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
  write_hint(finding, status);
  free(call);
}

static void explain_late_release(struct finding *finding) {
  char *call = check_call_name(finding);
  finding->message = text_format("%s came after the CUDA runtime had shut down, and did nothing", call);
  finding->hint = text_format(
      "this is not a leak; to be rid of it, release before main returns, not in a static destructor");
  free(call);
}

static void explain_end_in_call(struct finding *finding) {
  char *call = check_call_name(finding);
  finding->message = text_format("the program was ended from inside %s", call);
  finding->hint = text_format("the runtime's own message is in the program's output");
  if (!strcmp(finding->fact->key.call->runtime, "OPENACC"))
    text_append(&finding->hint, "; if it is that there is no device, try --pretend-device");
  free(call);
}

static bool is_users_failure(const struct findings *findings, const struct fact *fact) {
  enum status_class class = status_of_fact(fact).class;
  if (class == STATUS_STICKY) return true;
  if (fact->recovered >= fact->count || fact->key.flags || check_keeper(findings, fact) ||
      sites_of(&findings->sites, fact->key.stack)->raises_errors)
    return false;
  // cudart finds out by failing that it has no context yet, then makes one and calls again.
  bool is_start_up = class == STATUS_NOT_READY && sites_of(&findings->sites, fact->key.stack)->through_cudart;
  return class != STATUS_HARMLESS && class != STATUS_UNLOADED && !is_start_up;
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
    bool passed_on = (class == STATUS_OUT_OF_MEMORY || class == STATUS_UNFIT_CODE) &&
                     (*fact)->recovered < (*fact)->count && !(*fact)->key.flags;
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

void check_failures(struct findings *findings, const struct process_history *process) {
  const struct fact *fatal = fatal_failure(findings, process);
  LIST_EACH (each, process->facts.all) {
    const struct fact *fact = *each;
    bool is_trap = fact->key.kind == FACT_FAILED && status_of_fact(fact).class == STATUS_STICKY;
    struct finding *trap = is_trap ? check_kernel_trap(findings, process, fact->key.result) : NULL;
    if (trap) {
      findings_relate(findings, trap, (struct remark){ROLE_FOLLOWED, fact->key.stack, fact->count, 0});
    } else if (fact->key.kind == FACT_FAILED) {
      bool is_error = fact == fatal || is_users_failure(findings, fact);
      struct finding *finding =
          is_error && status_of_fact(fact).class == STATUS_UNFIT_CODE
              ? check_unfit_code(findings, process, fact, fatal)
              : findings_add(findings, KIND_API_ERROR, is_error ? SEVERITY_ERROR : SEVERITY_NOTE, fact,
                             explain_failure);
      if (fact == fatal) findings_set_fatal(findings, process, finding);
    } else if (fact->key.kind == FACT_LATE_RELEASE && !check_keeper(findings, fact)) {
      findings_add(findings, KIND_API_ERROR, SEVERITY_NOTE, fact, explain_late_release);
    } else if (fact->key.kind == FACT_ENDED_IN_CALL && !has_explanation(process) &&
               !findings_fatal(findings, process)) {
      findings_add(findings, KIND_API_ERROR, SEVERITY_ERROR, fact, explain_end_in_call);
    }
  }
}
