// Findings: what the checks conclude, and all that the reports are made from.
//
// They point into the history and the sites, which must outlive them.
#pragma once

#include "analyse/findings/advice.h"
#include "analyse/findings/kinds.h"
#include "analyse/findings/sites.h"
#include "analyse/findings/verdict.h"

// One way in which the program came to a finding's location.
struct call_path {
  const struct site *site;
  uint64_t count, bytes;
};

// Another line that has a part in a finding, such as where the allocation was released.
struct related {
  enum role role;
  const struct site *site;
  const struct frame *location;
  uint64_t count, bytes;
};

// How fast a finding grows with each launch or step. It is all zero if the finding does not grow.
struct rate {
  double count, bytes;
  enum clock clock;
};

// How a finding compares with a baseline. One that is gone is unseen if the new run could not have shown it.
enum change {
  CHANGE_NOT_COMPARED,
  CHANGE_NEW,
  CHANGE_WORSE,
  CHANGE_FIXED,
  CHANGE_UNSEEN,
  CHANGE_SUPPRESSED,
  CHANGE_UNCHANGED
};

// How much of a finding is on one rank of a parallel job.
struct rank_share {
  uint32_t rank;
  bool stands_out;
  uint64_t count, bytes;
};
typedef LIST(struct rank_share) rank_list;

struct finding {
  enum kind kind;
  enum severity severity;
  const char *resource; // NULL where none is involved
  uint64_t count, bytes;
  char *message, *hint;         // the hint may be NULL
  const struct frame *location; // NULL if no stack could be taken
  struct frame moved_location; // what `location` points to, if a check found a better line than the stack has
  bool names_its_variable;     // its message has the first of `variables` already
  LIST(struct call_path) paths; // the commonest first; empty only if there is no fact
  LIST(struct related) related;
  LIST(const char *) variables;
  struct {
    struct table paths, related, variables;
  } numbers;               // where each entry is in those three lists, until findings_conclude sorts them
  const struct fact *fact; // the first of its causes; NULL for one that no call shows
  void (*explain)(struct finding *finding);   // writes the message and the hint, once the totals are known
  struct advice advice;                       // of a finding from findings_add_cause, which has no `explain`
  struct rate rate;                           // of the process in which it grows fastest
  struct rate rate_so_far;                    // the sum of the facts' rates in `rate_process`
  const struct process_history *rate_process; // the last process that added a rate
  const struct process_history *process;      // of `fact`
  rank_list ranks;
  char *where; // on which ranks, in words; or NULL
  enum change change;
  const char *worsening; // how, if it is worse
  size_t order;          // in which the findings were made; it breaks ties in sorting
  bool may_be_late;      // of a leak: a release after the CUDA runtime unloaded would have gone unseen
};

// Something that the run did not check, and the reason.
struct unchecked {
  char *what, *why;
  enum shortfall shortfall; // SHORTFALL_NONE if the run may pass all the same
  unsigned hides;           // a bit for each kind of finding that it may have kept from being found
};

// A line of what `doctor` saw.
struct observation {
  char *subject; // "machine", or a file
  const char *name;
  char *text;
};

struct findings {
  const struct history *history;
  const struct process_history *process; // that is being checked
  struct sites sites;
  // These find the finding to add to. findings_conclude empties them.
  struct table by_line, redirected, by_cause, fatal_by_process;
  struct facts inferred;             // by the checks, from what symbols show
  LIST(struct finding *) all;        // worst first, after findings_conclude
  LIST(struct finding *) suppressed; // taken out of `all`
  LIST(struct unchecked) unchecked;
  struct table unchecked_numbers;
  unsigned shortfalls; // a bit for each
  LIST(struct observation) observed;
  uint32_t rank_count, missing_ranks; // of the largest job, or 0
  struct words outliers;
  char *summary; // what was checked, where that is not a run
  bool saw_activity;
};

// Adds the fact's occurrences, and its remarks, to the finding of this kind and severity at the fact's line.
struct finding *findings_add(struct findings *findings, enum kind kind, enum severity severity,
                             const struct fact *fact, void (*explain)(struct finding *));

static inline bool finding_grows(const struct finding *finding) {
  return finding->rate.count > 0 || finding->rate.bytes > 0;
}

// What --fail-on names: a bit for each.
struct failing {
  unsigned severities, kinds;
};
bool finding_counts(const struct finding *finding, struct failing failing);

// The finding of this kind for the cause that `identity` names, which this takes over. A new one has no
// message yet. It has the worst severity that it is ever given.
struct finding *findings_add_cause(struct findings *findings, enum kind kind, enum severity severity,
                                   char *identity);
// Adds the fact's occurrences to such a finding.
void findings_attach(const struct findings *findings, struct finding *finding, const struct fact *fact);

// The finding that `findings_add` would add to if the fact had happened at `stack`, or NULL.
struct finding *findings_find(const struct findings *findings, enum kind kind, enum severity severity,
                              const struct handle_type *type, const struct stack *stack);

// From now on, findings_find gives `finding` for its kind and severity at `stack` too.
void findings_redirect(struct findings *findings, struct finding *finding, const struct handle_type *type,
                       const struct stack *stack);

// The finding that made the process give up, or NULL. What it then left behind follows from that.
struct finding *findings_fatal(const struct findings *findings, const struct process_history *process);
void findings_set_fatal(struct findings *findings, const struct process_history *process,
                        struct finding *finding);

// `name` may be NULL. Equal names must be the same pointer.
void finding_add_variable(struct finding *finding, const char *name);

void findings_relate(const struct findings *findings, struct finding *finding, struct remark remark);
const struct related *finding_related(const struct finding *finding, enum role role);

// Lists something as unchecked, and takes over both strings. A repeat is dropped. The pointer is valid
// until the next entry is added.
struct unchecked *findings_add_unchecked(struct findings *findings, char *what, char *why);

// The same, for something so large that the run cannot pass without it.
void findings_add_shortfall(struct findings *findings, enum shortfall shortfall, char *what, char *why);

// Lets the run pass in spite of this shortfall. What went unchecked stays listed.
void findings_excuse(struct findings *findings, enum shortfall shortfall);

// Takes over `text`.
void findings_observe(struct findings *findings, const char *subject, const char *name, char *text);

// Explains every finding, and puts them in order.
void findings_conclude(struct findings *findings);

size_t findings_count(const struct findings *findings, enum severity severity);

// Whether every process got to its end with all its events on record.
bool findings_are_complete(const struct findings *findings);

void finding_free(struct finding *finding);
void findings_free(struct findings *findings);
