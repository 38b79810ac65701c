// leak, retained and still-held: who is answerable for what a process had at its end.
#include "analyse/check/checks.h"
#include "analyse/check/mappings.h"
#include "analyse/check/singletons.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static void add_hint_on_late_release(struct finding *finding) {
  if (finding->paths.items->site->through_cudart && finding->may_be_late)
    text_append(&finding->hint,
                ". If a static destructor does, it ran after the runtime unloaded; --api-errors all tells");
}

static void explain_leak(struct finding *finding) {
  const struct fact *fact = finding->fact;
  const struct handle_type *type = fact->key.type;
  bool is_mapping = !strcmp(type->resource, "mapping"), swept = finding_related(finding, ROLE_CONTEXT_ENDED);
  char *amount = check_amount(type, finding->count, finding->bytes);
  bool in_scope = fact->key.kind == FACT_LEFT_IN_SCOPE;
  finding->message = text_format("%s %s %s %s", amount, check_was(type, finding->count),
                                 in_scope ? "not" : "never", is_mapping ? "unmapped" : "released");
  free(amount);
  if (in_scope && fact->name)
    text_append(&finding->message, " by the end of %s \"%s\"",
                finding->paths.count > 1 ? "scopes such as" : "the scope", fact->name);
  if (in_scope && !fact->name) text_append(&finding->message, " by the end of its scope");
  uint64_t references = is_mapping ? fact->details.mapping.references : fact->details.held.references;
  if (references > 1) text_append(&finding->message, " (%s left)", text_count(references, "reference").text);
  char *rate = finding_grows(finding) ? check_rate(finding) : NULL;
  if (rate) text_append(&finding->message, "; it grows by %s", rate);
  free(rate);
  if (handle_has(type, TRAIT_POOLED) && finding->paths.items->site->keeper) {
    finding->hint =
        text_copy("drop the last reference to what this line makes; if it is meant to last, mark it as kept");
    return;
  }
  if (finding->severity == SEVERITY_NOTE) {
    finding->hint = text_format("nothing to do if this happens once: it lasts as long as the program");
    return;
  }
  finding->hint = text_format("%s %s %s", is_mapping ? "unmap it with" : "call", check_release_advice(fact),
                              swept && handle_has(type, TRAIT_CUFILE) ? "before cuFileDriverClose"
                              : in_scope                              ? "before the scope ends"
                              : swept                                 ? "before the context ends"
                                                                      : "when it is no longer needed");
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
  bool is_meant = fact->key.variant == STANDING_KEPT;
  finding->message = text_format("%s keeps %s %s",
                                 is_meant    ? "the program"
                                 : keeper    ? keeper->name
                                 : by_cudart ? "the CUDA runtime"
                                             : "the program",
                                 amount, is_meant ? "on purpose" : "to the end");
  free(amount);
}

static void explain_still_held(struct finding *finding) {
  char *amount = check_amount(finding->fact->key.type, finding->count, finding->bytes);
  bool is_shown = finding->fact->key.kind == FACT_SHOWN_IN_SCOPE;
  finding->message = text_format("%s %s %s", amount, check_was(finding->fact->key.type, finding->count),
                                 is_shown ? "left behind" : "still held where the recording stops");
  if (!is_shown)
    finding->hint = text_format("the process did not get to its end, so this may or may not be a leak");
  free(amount);
}

static bool is_of_scope(const struct fact *fact) {
  return fact->key.kind == FACT_LEFT_IN_SCOPE || fact->key.kind == FACT_SHOWN_IN_SCOPE;
}

static enum standing standing_of(const struct fact *fact) {
  return fact_kind_has(fact->key.kind, FACT_TRAIT_HELD_AT_END) ? fact->key.variant : STANDING_PLAIN;
}

static bool is_held(const struct findings *findings, const struct fact *fact) {
  if (check_is_unfollowed(findings, fact)) return false;
  return fact_kind_has(fact->key.kind, FACT_TRAIT_HELD_AT_END | FACT_TRAIT_HELD_IN_SCOPE) ||
         mappings_fact_is_leak(fact);
}

static bool is_code_or_context(const struct handle_type *type) {
  return !strcmp(type->resource, "module") || !strcmp(type->resource, "context");
}

static bool is_retained(const struct findings *findings, const struct fact *fact) {
  const struct handle_type *type = fact->key.type;
  const struct site *site = sites_of(&findings->sites, fact->key.stack);
  if (standing_of(fact) == STANDING_KEPT) return true;
  // A framework's block is one of the user's objects, which may live to the end of the process, but of
  // nothing less.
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

static struct remark remark_on(enum role role, const struct fact *fact) {
  return (struct remark){role, fact->key.stack, fact->count, fact->bytes};
}

// cuFile closes itself at exit, and closing it ends its registrations.
static bool is_ended_by_cufile(const struct fact *fact) {
  return fact->key.type == &handle_types[TYPE_CUFILE_DRIVER] ||
         (handle_has(fact->key.type, TRAIT_CUFILE) && fact->remarks.count);
}

static struct finding *add_singleton(struct findings *findings, const struct fact *fact,
                                     const struct address *variable) {
  struct finding *finding = findings_add(findings, KIND_LEAK, SEVERITY_WARNING, fact, explain_singleton);
  const char *name = variable->frames.count ? variable->frames.items->function : NULL;
  LIST_EACH (earlier, finding->variables)
    if (*earlier == name) return finding;
  if (name) *LIST_ADD(finding->variables) = name;
  return finding;
}

static struct finding *add_users(struct findings *findings, const struct singletons *singletons,
                                 const struct fact *fact, struct finding *fatal) {
  if (fact->key.kind == FACT_LEFT_IN_SCOPE)
    return findings_add(findings, KIND_LEAK, SEVERITY_ERROR, fact, explain_leak);
  if (fact->key.kind == FACT_HELD_AT_DEATH || fact->key.kind == FACT_SHOWN_IN_SCOPE)
    return findings_add(findings, KIND_STILL_HELD, SEVERITY_NOTE, fact, explain_still_held);
  bool is_mapping = !strcmp(fact->key.type->resource, "mapping");
  enum role role = ROLE_LEFT_BEHIND;
  struct finding *cause = fatal        ? fatal
                          : is_mapping ? mappings_covering_finding(findings, fact, &role)
                                       : NULL;
  enum severity severity = fact->key.kind == FACT_LEAKED_STATIC     ? SEVERITY_NOTE
                           : is_mapping || is_ended_by_cufile(fact) ? SEVERITY_WARNING
                                                                    : SEVERITY_ERROR;
  if (!cause && fact->parent && fact->parent != fact->key.stack) {
    cause = findings_find(findings, KIND_LEAK, severity, fact->key.type, fact->parent);
    role = ROLE_MEMBER;
  }
  if (cause) {
    findings_relate(findings, cause, remark_on(role, fact));
    return cause;
  }
  const struct address *variable = singletons_variable(singletons, findings, fact);
  if (variable && severity == SEVERITY_ERROR) return add_singleton(findings, fact, variable);
  return findings_add(findings, KIND_LEAK, severity, fact, explain_leak);
}

// The user's own resources in one process, and the findings that they went into.
struct user_leak {
  const struct fact *fact;
  struct finding *finding;
};
typedef LIST(struct user_leak) holder_list;

// What a library acquired inside a create call is that handle's. Memory that it took later, as a workspace,
// is taken to be a leaked handle's too if there is one.
static const struct user_leak *holder_of(const struct findings *findings, const holder_list *holders,
                                         const struct fact *fact) {
  const struct owner *keeper = check_keeper(findings, fact);
  const struct stack *outer = fact->key.stack->outer;
  if (is_code_or_context(fact->key.type)) return NULL;
  LIST_EACH (holder, *holders)
    if (is_of_scope(holder->fact) == is_of_scope(fact) &&
        (outer ? holder->fact->key.stack == outer
               : keeper && handle_has(fact->key.type, TRAIT_ON_DEVICE) &&
                     !strcmp(keeper->runtime, holder->fact->key.call->runtime)))
      return holder;
  return NULL;
}

// A library that is linked in statically creates handles unseen, but what is left from a create call shows
// that one was never destroyed. Each handle holds at least one of every such thing.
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
  handle->count -= excess;
  finding->count -= excess;
  finding->paths.items->count -= excess;
  finding->bytes += bytes;
  if (!finding->ranks.count) return;
  finding->ranks.items[finding->ranks.count - 1].count -= excess;
  finding->ranks.items[finding->ranks.count - 1].bytes += bytes;
}

static void add_librarys(struct findings *findings, const struct process_history *process,
                         const holder_list *holders, const struct fact *fact) {
  const struct user_leak *holder = holder_of(findings, holders, fact);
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
    findings_relate(findings, holder->finding, remark_on(ROLE_INSIDE, fact));
  }
}

static int by_first_use(const void *left, const void *right) {
  const struct fact_key *a = &((const struct user_leak *)left)->fact->key,
                        *b = &((const struct user_leak *)right)->fact->key;
  return a->stack != b->stack ? (a->stack->number > b->stack->number ? 1 : -1) : (int)a->kind - (int)b->kind;
}

void check_leaks(struct findings *findings, const struct process_history *process) {
  struct finding *fatal = findings_fatal(findings, process);
  holder_list holders = {0};
  LIST_EACH (fact, process->facts.all)
    if (is_held(findings, *fact) && !is_retained(findings, *fact) &&
        standing_of(*fact) != STANDING_LEFT_IN_SCOPE)
      LIST_ADD(holders)->fact = *fact;
  LIST_SORT(holders, by_first_use); // parents before their members
  struct singletons singletons = {0};
  LIST_EACH (holder, holders) singletons_add_leak(&singletons, findings, holder->fact);
  LIST_EACH (holder, holders) {
    holder->finding = add_users(findings, &singletons, holder->fact, fatal);
    holder->finding->may_be_late |= !process->sees_runtime_errors;
  }
  LIST_EACH (fact, process->facts.all)
    if (is_held(findings, *fact) && is_retained(findings, *fact))
      add_librarys(findings, process, &holders, *fact);
  singletons_free(&singletons);
  free(holders.items);
}
