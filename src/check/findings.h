// Findings: what the checks conclude, and all that the reports are made from.
//
// They point into the history and the sites, which must outlive them.
#pragma once

#include "check/sites.h"

enum severity { SEVERITY_NOTE, SEVERITY_WARNING, SEVERITY_ERROR };

enum kind {
#define KIND(id, name, always_note) KIND_##id,
#include "check/kinds.def"
#undef KIND
  KIND_COUNT
};

// One way in which the program came to a finding's location.
struct call_path {
  const struct site *site;
  uint64_t count, bytes;
};

struct related {
  enum role role;
  const struct site *site;
  const struct frame *location;
  uint64_t count, bytes;
};

struct finding {
  enum kind kind;
  enum severity severity;
  const char *resource; // NULL where none is involved
  uint64_t count, bytes;
  char *message, *hint;         // the hint may be NULL
  const struct frame *location; // NULL if no stack could be taken
  LIST(struct call_path) paths; // never empty; the commonest first
  LIST(struct related) related;
  LIST(const char *) variables;
  const struct fact *fact;                  // the first of its causes
  void (*explain)(struct finding *finding); // writes the message and the hint, once the totals are known
  size_t order;
  bool may_be_late; // of a leak: a release after the CUDA runtime unloaded would have gone unseen
};

struct unchecked {
  char *what, *why;
};

struct findings {
  const struct history *history;
  struct sites sites;
  struct table by_place, redirected;
  struct facts inferred;      // by the checks, from what symbols show
  LIST(struct finding *) all; // worst first, after findings_conclude
  LIST(struct unchecked) unchecked;
  bool complete, events_lost, saw_activity;
};

const char *kind_name(enum kind kind);
bool kind_named(const char *name, enum kind *kind);
bool kind_is_always_note(enum kind kind);
const char *severity_name(enum severity severity);

// Adds the fact's occurrences, and its remarks, to the finding of this kind and severity at the fact's place.
struct finding *findings_add(struct findings *findings, enum kind kind, enum severity severity,
                             const struct fact *fact, void (*explain)(struct finding *));

// The finding that `findings_add` would add to if the fact had happened at `stack`, or NULL.
struct finding *findings_find(const struct findings *findings, enum kind kind, enum severity severity,
                              const struct handle_type *type, const struct stack *stack);

// From now on, findings_find gives `finding` for its kind and severity at `stack` too.
void findings_redirect(struct findings *findings, struct finding *finding, const struct handle_type *type,
                       const struct stack *stack);

void findings_relate(const struct findings *findings, struct finding *finding, struct remark remark);
const struct related *finding_related(const struct finding *finding, enum role role);

// Takes over both strings. A repeat is dropped.
void findings_add_unchecked(struct findings *findings, char *what, char *why);

// Explains every finding, and puts them in order.
void findings_conclude(struct findings *findings);

size_t findings_count(const struct findings *findings, enum severity severity);
const char *findings_verdict(const struct findings *findings);

void finding_free(struct finding *finding);
void findings_free(struct findings *findings);
