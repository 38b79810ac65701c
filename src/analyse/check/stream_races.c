// stream-race, and the use-after-free of a graph that copies host memory which is gone.
#include "analyse/check/checks.h"
#include "analyse/check/race_messages.h"
#include "analyse/model/order/races.h"

static const struct site *site_of(const struct findings *findings, const struct stack *stack) {
  return sites_of(&findings->sites, stack);
}

// ---- Whose race it is

static bool is_ordered_by_library(const struct site *site) {
  return site->keeper && !owner_lets_user_order_streams(site->keeper);
}

static bool have_same_user_frames(const struct site *a, const struct site *b) {
  if (a->user.count != b->user.count) return false;
  for (size_t i = 0; i < a->user.count; i++)
    if (!line_key_equals(frame_line_key(a->user.items[i]), frame_line_key(b->user.items[i]))) return false;
  return true;
}

// Whether a library or framework made both accesses, with no line of the user's between them at which to
// wait. One and the same stack is a loop over streams, which is most likely the user's.
static bool is_inner_pair(const struct site *a, const struct site *b) {
  if (!a->keeper || !b->keeper) return false;
  if (is_ordered_by_library(a) && is_ordered_by_library(b)) return true;
  return have_same_user_frames(a, b) && (a != b || !a->user.count);
}

// A library may order its own streams in ways that are not seen, and the user could not mend them anyway.
static bool is_inside_library(const struct findings *findings, const struct fact *fact) {
  const struct site *site = site_of(findings, fact->key.stack);
  bool has_other_site = false;
  bool has_users_pair = false;
  LIST_EACH (remark, fact->remarks) {
    const struct site *other = site_of(findings, remark->stack);
    bool created_stream = remark->role == ROLE_STREAM_CREATED || remark->role == ROLE_OTHER_STREAM_CREATED;
    if (created_stream && is_ordered_by_library(other)) return true;
    if (remark->role != ROLE_CONFLICTS) continue;
    has_other_site = true;
    if (!is_inner_pair(site, other)) has_users_pair = true;
  }
  if (has_other_site) return !has_users_pair;
  return is_ordered_by_library(site) || (site->keeper && !site->user.count);
}

static enum severity severity_of(const struct findings *findings, const struct fact *fact) {
  if (is_inside_library(findings, fact)) return SEVERITY_NOTE;
  switch (fact->key.variant) {
  case RACE_WITH_HOST_OR_KERNEL:
  case RACE_OF_UNKNOWN_VALUES: return SEVERITY_WARNING;
  default: return SEVERITY_ERROR;
  }
}

// ---- One finding for each cause

static bool conflicts_with_line(const struct finding *finding, struct line_key line) {
  LIST_EACH (related, finding->related)
    if (related->role == ROLE_CONFLICTS && line_key_equals(site_line_key(related->site), line)) return true;
  return false;
}

// In a loop, two lines that nothing orders each race with the other's earlier turn.
static struct finding *mirror_of(const struct findings *findings, const struct fact *fact,
                                 enum severity severity) {
  struct line_key line = site_line_key(site_of(findings, fact->key.stack));
  LIST_EACH (remark, fact->remarks) {
    if (remark->role != ROLE_CONFLICTS) continue;
    struct finding *finding = findings_find(findings, KIND_STREAM_RACE, severity, NULL, remark->stack);
    // A reused block needs a remedy of its own.
    if (finding &&
        (finding->fact->key.variant == RACE_WITH_REUSE) == (fact->key.variant == RACE_WITH_REUSE) &&
        conflicts_with_line(finding, line))
      return finding;
  }
  return NULL;
}

// The finding of an earlier race that has the same cause, or NULL.
static struct finding *cause_of(const struct findings *findings, const struct fact *fact,
                                enum severity severity) {
  struct finding *cause = findings_find(findings, KIND_STREAM_RACE, severity, NULL, fact->key.stack);
  if (!cause && fact->parent) cause = findings_find(findings, KIND_STREAM_RACE, severity, NULL, fact->parent);
  return cause ? cause : mirror_of(findings, fact, severity);
}

static void add_race(struct findings *findings, const struct fact *fact, enum severity severity) {
  // The watcher has seen the host's very access.
  const struct handle_type *watched = &handle_types[TYPE_ACC_MAPPING];
  if (findings_find(findings, KIND_STREAM_RACE, SEVERITY_ERROR, watched, fact->key.stack)) return;

  struct finding *cause = severity == SEVERITY_WARNING ? cause_of(findings, fact, SEVERITY_ERROR) : NULL;
  if (!cause) cause = cause_of(findings, fact, severity);
  struct line_key line = site_line_key(site_of(findings, fact->key.stack));
  if (!cause) {
    findings_add(findings, KIND_STREAM_RACE, severity, fact, race_messages_explain);
  } else if (line_key_equals(line, site_line_key(cause->paths.items->site))) {
    findings_attach(findings, cause, fact);
  } else {
    findings_relate(findings, cause, check_remark_on(ROLE_ALSO_ACCESSED, fact));
    findings_redirect(findings, cause, NULL, fact->key.stack);
  }
}

void check_stream_races(struct findings *findings, const struct process_history *process) {
  // Errors come first, so that a warning with the same cause hangs under one.
  static const enum severity severities[] = {SEVERITY_ERROR, SEVERITY_WARNING, SEVERITY_NOTE};
  for (size_t i = 0; i < COUNT_OF(severities); i++)
    LIST_EACH (fact, process->facts.all)
      if ((*fact)->key.kind == FACT_STREAM_RACE && severity_of(findings, *fact) == severities[i])
        add_race(findings, *fact, severities[i]);

  LIST_EACH (fact, process->facts.all)
    if ((*fact)->key.kind == FACT_GRAPH_USES_FREED)
      findings_add(findings, KIND_USE_AFTER_FREE, SEVERITY_ERROR, *fact, race_messages_explain_freed);
}

// ---- What follows from a race

// A kernel's fault has the kernel's own frames in front of those of its launch.
static bool was_reached_through(const struct site *fault, const struct site *call) {
  if (!call->user.count) return false;
  LIST_EACH (frame, fault->user)
    if (line_key_equals(frame_line_key(*frame), frame_line_key(call->user.items[0]))) return true;
  return false;
}

bool check_follows_from_race(const struct findings *findings, const struct process_history *process,
                             const struct fact *fact) {
  LIST_EACH (each, process->facts.all) {
    const struct fact *race = *each;
    if (race->key.kind != FACT_STREAM_RACE || race->key.variant != RACE_BETWEEN_STREAMS) continue;
    if ((race->details.race.other.mode & ACCESS_WRITES) &&
        was_reached_through(site_of(findings, fact->key.stack), site_of(findings, race->key.stack)) &&
        severity_of(findings, race) == SEVERITY_ERROR)
      return true;
  }
  return false;
}
