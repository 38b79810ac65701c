// What changed between two JSON reports.
#pragma once

#include "analyse/findings/findings.h"

#include <jansson.h>

struct difference {
  enum change change;
  json_t *finding; // the later report's, unless it is gone
  size_t index;    // of `finding` in the later report, or among those that are gone
  char *why;       // why it is worse, or cannot be called fixed; otherwise NULL
};

// It holds a reference to each report.
struct comparison {
  json_t *earlier, *later;
  LIST(struct difference) all; // new ones first, then worse, fixed, unseen, suppressed and unchanged
};

// Notes count only `with_notes`.
struct comparison comparison_make(json_t *earlier, json_t *later, bool with_notes);
size_t comparison_count(const struct comparison *comparison, enum change change);

// Whether the finding is new or worse.
bool change_is_bad(enum change change);

// Whether the later run lacks the finding, for whatever reason.
bool change_is_gone(enum change change);

// What decides whether the later run passes against the earlier one.
struct evidence comparison_evidence(const struct comparison *comparison, struct failing failing);

// Why the later run cannot show that nothing is new, or NULL if it can. Released with free().
char *comparison_doubt(const struct comparison *comparison);

void comparison_free(struct comparison *comparison);
