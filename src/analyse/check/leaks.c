// leak, retained and still-held: what a process or a scope held at its end, and whether that is the user's
// fault or a library's own affair.
#include "analyse/check/checks.h"
#include "analyse/check/mappings.h"
#include "analyse/check/singletons.h"
#include "base/invariant.h"
#include "base/order.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static void add_hint_on_late_release(struct finding *finding) {
  if (finding->paths.items->site->through_cudart && finding->may_be_late)
    text_append(&finding->hint,
                ". If a static destructor does, it ran after the runtime unloaded; --api-errors all tells");
}

static bool is_mapping(const struct fact *fact) { return !strcmp(fact->key.type->resource, "mapping"); }

static char *leak_message(const struct finding *finding) {
  const struct fact *fact = finding->fact;
  char *message = check_amount(fact->key.type, finding->count, finding->bytes);
  const char *was = check_was(fact->key.type, finding->count);
  const char *released = is_mapping(fact) ? "unmapped" : "released";
  if (fact->key.kind != FACT_LEFT_IN_SCOPE)
    text_append(&message, " %s never %s", was, released);
  else if (!fact->name)
    text_append(&message, " %s not %s by the end of its scope", was, released);
  else if (finding->paths.count > 1)
    text_append(&message, " %s not %s by the end of scopes such as \"%s\"", was, released, fact->name);
  else
    text_append(&message, " %s not %s by the end of the scope \"%s\"", was, released, fact->name);

  uint64_t references = is_mapping(fact) ? fact->details.mapping.references : fact->details.held.references;
  if (references > 1) text_append(&message, " (%s left)", text_count(references, "reference").text);
  if (finding_grows(finding)) {
    char *rate = check_rate(finding);
    text_append(&message, "; it grows by %s", rate);
    free(rate);
  }
  return message;
}

static const char *when_to_release(const struct finding *finding) {
  bool context_ended = finding_related(finding, ROLE_CONTEXT_ENDED) != NULL;
  if (context_ended && handle_has(finding->fact->key.type, TRAIT_CUFILE)) return "before cuFileDriverClose";
  if (finding->fact->key.kind == FACT_LEFT_IN_SCOPE) return "before the scope ends";
  if (context_ended) return "before the context ends";
  return "when it is no longer needed";
}

static void explain_leak(struct finding *finding) {
  const struct fact *fact = finding->fact;
  const struct handle_type *type = fact->key.type;
  finding->message = leak_message(finding);
  if (handle_has(type, TRAIT_POOLED) && finding->paths.items->site->keeper) {
    finding->hint =
        text_copy("drop the last reference to what this line makes; if it is meant to last, mark it as kept");
    return;
  }
  if (finding->severity == SEVERITY_NOTE) {
    finding->hint = text_copy("nothing to do if this happens once: it lasts as long as the program");
    return;
  }
  const char *verb = is_mapping(fact) ? "unmap it with" : "call";
  finding->hint = text_format("%s %s %s", verb, check_release_advice(fact), when_to_release(finding));
  if (handle_has(type, TRAIT_COUNTED)) text_append(&finding->hint, ", once for each reference");
  add_hint_on_late_release(finding);
}

static void explain_singleton(struct finding *finding) {
  const struct handle_type *type = finding->fact->key.type;
  char *amount = check_amount(type, finding->count, finding->bytes);
  finding->message =
      text_format("%s %s never released, but made only once and still held in a variable at exit", amount,
                  check_was(type, finding->count));
  free(amount);
  finding->hint =
      text_format("mark it with gputally_keep if it is meant to last; otherwise call %s before %s",
                  check_release_advice(finding->fact),
                  finding_related(finding, ROLE_CONTEXT_ENDED) ? "the context ends" : "main returns");
  add_hint_on_late_release(finding);
}

static void explain_retained(struct finding *finding) {
  const struct owner *keeper = finding->paths.items->site->keeper;
  const struct fact *fact = finding->fact;
  bool by_cudart = finding->paths.items->site->through_cudart || fact->key.kind == FACT_LOADED_BY_CUDART;
  char *amount = check_amount(fact->key.type, finding->count, finding->bytes);
  if (fact->key.variant == STANDING_KEPT)
    finding->message = text_format("the program keeps %s on purpose", amount);
  else if (keeper)
    finding->message = text_format("%s keeps %s to the end", keeper->name, amount);
  else if (by_cudart)
    finding->message = text_format("the CUDA runtime keeps %s to the end", amount);
  else
    finding->message = text_format("the program keeps %s to the end", amount);
  free(amount);
}

static void explain_still_held(struct finding *finding) {
  char *amount = check_amount(finding->fact->key.type, finding->count, finding->bytes);
  const char *was = check_was(finding->fact->key.type, finding->count);
  if (finding->fact->key.kind == FACT_SHOWN_IN_SCOPE) {
    finding->message = text_format("%s %s left behind", amount, was);
  } else {
    finding->message = text_format("%s %s still held where the recording stops", amount, was);
    finding->hint = text_copy("the process did not get to its end, so this may or may not be a leak");
  }
  free(amount);
}

static bool is_of_scope(const struct fact *fact) {
  return fact->key.kind == FACT_LEFT_IN_SCOPE || fact->key.kind == FACT_SHOWN_IN_SCOPE;
}

static enum standing standing_of(const struct fact *fact) {
  if (!fact_kind_has(fact->key.kind, FACT_TRAIT_HELD_AT_END)) return STANDING_PLAIN;
  return fact->key.variant;
}

static bool is_held(const struct findings *findings, const struct fact *fact) {
  if (check_is_unfollowed(findings, fact)) return false;
  return fact_kind_has(fact->key.kind, FACT_TRAIT_HELD_AT_END | FACT_TRAIT_HELD_IN_SCOPE) ||
         mappings_fact_is_leak(fact);
}

static bool is_code_or_context(const struct handle_type *type) {
  return !strcmp(type->resource, "module") || !strcmp(type->resource, "context");
}

// Whether the resource is kept on purpose or by a library, so that it is no leak of the user's.
static bool is_retained(const struct findings *findings, const struct fact *fact) {
  const struct handle_type *type = fact->key.type;
  const struct site *site = sites_of(&findings->sites, fact->key.stack);
  if (standing_of(fact) == STANDING_KEPT) return true;
  // A block from a framework's pool is one of the user's objects, such as a tensor. Those may live until the
  // process exits, but one that outlasts a scope is the user's leak.
  if (handle_has(type, TRAIT_POOLED) && (is_of_scope(fact) || fact->key.kind == FACT_HELD_AT_DEATH))
    return site->is_for_library;
  if (is_of_scope(fact) && type == &handle_types[TYPE_CODE_LIBRARY] && site->through_cudart) return true;
  if (fact->key.kind == FACT_LOADED_BY_CUDART || handle_has(type, TRAIT_LIFELONG) ||
      check_keeper(findings, fact))
    return true;
  // cudart's own libraries are known by their wrapper; one that it loads without is the user's.
  return (fact->key.flags & EVENT_NESTED) ||
         (site->through_cudart && is_code_or_context(type) && type != &handle_types[TYPE_CODE_LIBRARY]);
}

// cuFile closes itself at exit, and closing it ends its registrations.
static bool is_ended_by_cufile(const struct fact *fact) {
  return fact->key.type == &handle_types[TYPE_CUFILE_DRIVER] ||
         (handle_has(fact->key.type, TRAIT_CUFILE) && fact->remarks.count);
}

// Reports a leak that was made once and is still in a variable, as a warning that names the variable.
static struct finding *add_singleton(struct findings *findings, const struct fact *fact,
                                     const struct address *variable) {
  struct finding *finding = findings_add(findings, KIND_LEAK, SEVERITY_WARNING, fact, explain_singleton);
  const char *name = address_variable_name(variable);
  LIST_EACH (earlier, finding->variables)
    if (*earlier == name) return finding;
  if (name) *LIST_ADD(finding->variables) = name;
  return finding;
}

// Leaks that lose nothing while the program runs, or that something else cleans up, are less than errors.
static enum severity severity_of_leak(const struct fact *fact) {
  if (fact->key.kind == FACT_LEAKED_STATIC) return SEVERITY_NOTE;
  if (is_mapping(fact) || is_ended_by_cufile(fact)) return SEVERITY_WARNING;
  return SEVERITY_ERROR;
}

// Returns the finding that this leak only follows from, or NULL, and sets the role that it has there. `fatal`
// is the finding that made the process give up, or NULL.
static struct finding *cause_of_leak(const struct findings *findings, const struct fact *fact,
                                     struct finding *fatal, enum role *role) {
  *role = ROLE_LEFT_BEHIND;
  if (fatal) return fatal;
  if (is_mapping(fact)) {
    struct finding *stale = mappings_covering_finding(findings, fact, role);
    if (stale) return stale;
  }
  if (!fact->parent || fact->parent == fact->key.stack) return NULL;
  *role = ROLE_MEMBER;
  return findings_find(findings, KIND_LEAK, severity_of_leak(fact), fact->key.type, fact->parent);
}

// Reports a resource that the user's own code left, and returns the finding that it went into.
static struct finding *add_user_leak(struct findings *findings, const struct singletons *singletons,
                                     const struct fact *fact, struct finding *fatal) {
  if (fact->key.kind == FACT_LEFT_IN_SCOPE)
    return findings_add(findings, KIND_LEAK, SEVERITY_ERROR, fact, explain_leak);
  if (fact->key.kind == FACT_HELD_AT_DEATH || fact->key.kind == FACT_SHOWN_IN_SCOPE)
    return findings_add(findings, KIND_STILL_HELD, SEVERITY_NOTE, fact, explain_still_held);
  enum role role;
  struct finding *cause = cause_of_leak(findings, fact, fatal, &role);
  if (cause) {
    findings_relate(findings, cause, check_remark_on(role, fact));
    return cause;
  }
  enum severity severity = severity_of_leak(fact);
  const struct address *variable = singletons_variable(singletons, findings, fact);
  if (variable && severity == SEVERITY_ERROR) return add_singleton(findings, fact, variable);
  return findings_add(findings, KIND_LEAK, severity, fact, explain_leak);
}

// The user's own resources in one process, and the findings that they went into.
struct user_leak {
  const struct fact *fact;
  struct finding *finding;
};
typedef LIST(struct user_leak) user_leak_list;

// Returns the user's leaked handle that a library's resource belongs to, or NULL. What a library acquired
// inside a create call is that handle's. Memory that it took later, as a workspace, is taken to belong to any
// leaked handle of that library.
static const struct user_leak *holder_of(const struct findings *findings, const user_leak_list *leaks,
                                         const struct fact *fact) {
  if (is_code_or_context(fact->key.type)) return NULL;
  const struct owner *keeper = check_keeper(findings, fact);
  const struct stack *outer_call = fact->key.stack->outer;
  bool may_be_workspace = !outer_call && keeper && handle_has(fact->key.type, TRAIT_ON_DEVICE);
  LIST_EACH (leak, *leaks) {
    if (is_of_scope(leak->fact) != is_of_scope(fact)) continue;
    if (outer_call && leak->fact->key.stack == outer_call) return leak;
    if (may_be_workspace && !strcmp(keeper->runtime, leak->fact->key.call->runtime)) return leak;
  }
  return NULL;
}

// A library that is linked in statically creates handles unseen, but what is left from a create call shows
// that one was never destroyed. Each handle holds at least one of every such thing, so the number of handles
// is the smallest count among those facts.
static void add_inferred_handle(struct findings *findings, const struct fact *fact,
                                const struct handle_type *type) {
  struct finding *finding = findings_find(findings, KIND_LEAK, SEVERITY_ERROR, type, fact->key.stack);
  struct fact_key key = finding ? finding->fact->key : fact->key;
  key.type = type;
  key.process = (uint16_t)findings->process->number; // each process has handles of its own
  struct fact *handle = table_get(&findings->inferred.by_key, &key, sizeof key);
  if (!handle || !finding) {
    handle = facts_add(&findings->inferred, key, 0);
    handle->count = fact->count;
    finding = findings_add(findings, KIND_LEAK, SEVERITY_ERROR, handle, explain_leak);
  }
  uint64_t bytes = handle_has(fact->key.type, TRAIT_ON_DEVICE) ? fact->bytes : 0;
  uint64_t excess = fact->count < handle->count ? handle->count - fact->count : 0;
  ASSERT(finding->count >= excess);
  handle->count -= excess;
  finding->count -= excess;
  finding->paths.items->count -= excess;
  finding->bytes += bytes;
  if (!finding->ranks.count) return;
  finding->ranks.items[finding->ranks.count - 1].count -= excess;
  finding->ranks.items[finding->ranks.count - 1].bytes += bytes;
}

// Reports a resource that is not the user's own. It is a note, unless it shows or belongs to a leaked handle.
static void add_retained(struct findings *findings, const struct process_history *process,
                         const user_leak_list *leaks, const struct fact *fact) {
  const struct user_leak *holder = holder_of(findings, leaks, fact);
  const struct handle_type *created = sites_of(&findings->sites, fact->key.stack)->created;
  if (created && fact->key.kind == FACT_LEAKED && standing_of(fact) != STANDING_KEPT &&
      !is_code_or_context(fact->key.type)) {
    add_inferred_handle(findings, fact, created);
  } else if (!holder) {
    if (!is_of_scope(fact) && !check_grows(findings, process, fact))
      findings_add(findings, KIND_RETAINED, SEVERITY_NOTE, fact, explain_retained);
  } else if (holder->finding->fact && holder->finding->fact->key.type == holder->fact->key.type &&
             !handle_has(holder->fact->key.type, TRAIT_MEMORY) &&
             handle_has(fact->key.type, TRAIT_ON_DEVICE)) {
    holder->finding->bytes += fact->bytes;
    findings_relate(findings, holder->finding, check_remark_on(ROLE_INSIDE, fact));
  }
}

static int by_first_use(const void *left, const void *right) {
  const struct fact_key *a = &((const struct user_leak *)left)->fact->key;
  const struct fact_key *b = &((const struct user_leak *)right)->fact->key;
  if (a->stack != b->stack) return order_ascending(a->stack->number, b->stack->number);
  return (int)a->kind - (int)b->kind; // any fixed order will do, so that reports are repeatable
}

void check_leaks(struct findings *findings, const struct process_history *process) {
  struct finding *fatal = findings_fatal(findings, process);
  user_leak_list leaks = {0};
  LIST_EACH (fact, process->facts.all)
    if (is_held(findings, *fact) && !is_retained(findings, *fact) &&
        standing_of(*fact) != STANDING_LEFT_IN_SCOPE)
      LIST_ADD(leaks)->fact = *fact;
  LIST_SORT(leaks, by_first_use); // parents before their members
  struct singletons singletons = {0};
  LIST_EACH (leak, leaks) singletons_add_leak(&singletons, findings, leak->fact);
  LIST_EACH (leak, leaks) {
    leak->finding = add_user_leak(findings, &singletons, leak->fact, fatal);
    leak->finding->may_be_late |= !process->sees_runtime_errors;
  }
  LIST_EACH (fact, process->facts.all)
    if (is_held(findings, *fact) && is_retained(findings, *fact))
      add_retained(findings, process, &leaks, *fact);
  singletons_free(&singletons);
  free(leaks.items);
}
