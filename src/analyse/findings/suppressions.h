// Rules that hide findings, and the file that holds them. docs/usage.md gives the format.
#pragma once

#include "analyse/findings/findings.h"
#include "base/error.h"

enum suppression_field { FIELD_RESOURCE, FIELD_FUNCTION, FIELD_FILE, FIELD_MODULE, FIELD_UNDER, FIELD_COUNT };

struct suppression {
  const char *path; // of its file
  size_t line;
  const char *text;               // as it was written
  const char *kind;               // a glob, like the fields
  const char *globs[FIELD_COUNT]; // NULL matches anything
  uint64_t findings, occurrences; // what it hid
};

// Starts zeroed.
struct suppressions {
  struct table texts;
  LIST(struct suppression) rules;
};

bool suppressions_read(struct suppressions *suppressions, const char *path, struct error *error);

// Whether the rule with this text can match findings of this kind, whatever its fields are. A rule that
// cannot be read is taken to match every kind.
bool suppressions_rule_covers_kind(const char *text, const char *kind);

// Removes the findings that a rule matches. The first rule that does is credited.
void suppressions_apply(struct suppressions *suppressions, struct findings *findings);

// The same, but no rule is credited.
void suppressions_hide(const struct suppressions *suppressions, struct findings *findings);

// Adds a rule for each error and warning to the file, keeping what it already holds.
bool suppressions_generate(const struct findings *findings, const char *path, struct error *error);

void suppressions_free(struct suppressions *suppressions);
