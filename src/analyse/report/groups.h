// Findings that have one cause and one remedy, which the reports for people show together. They stay
// separate findings for counts, suppressions and baselines.
#pragma once

#include "analyse/report/printer.h"
#include "analyse/report/reports.h"

// What the members of a group have in common.
enum bond {
  BOND_FREEING_LINE,
  BOND_FREEING_FUNCTION,
  BOND_MAPPING_FUNCTION,
  BOND_MAPPED_TO_THE_END,
  BOND_COUNT
};

struct group {
  enum bond bond;
  size_t number;                        // from 1
  LIST(const struct finding *) members; // in the report's order
};

struct groups {
  LIST(struct group *) all;
  struct table by_member;
};

struct groups groups_make(const struct report *report);
// NULL for a finding that stands alone.
const struct group *groups_find(const struct groups *groups, const struct finding *finding);
void groups_free(struct groups *groups);

// The number and headline of the finding's group, or null.
json_t *groups_json(const struct groups *groups, const struct report *report, const struct finding *finding);

// Prints a headline, a line for each member, and their help.
void groups_put(struct printer *printer, const struct group *group, const char *colour);
