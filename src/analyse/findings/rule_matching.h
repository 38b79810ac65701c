// Finds the first suppression rule that matches a finding, without trying every rule.
#pragma once

#include "analyse/findings/suppressions.h"
#include "base/fragments.h"

// It points into the suppressions, to which no rule may be added meanwhile.
struct rule_index {
  const struct suppressions *suppressions;
  struct fragments fragments; // for each rule, a piece of text that any finding it matches must have
  bool looks_at_stacks;
};

struct rule_index rule_index_make(const struct suppressions *suppressions);
struct suppression *rule_index_first_match(const struct rule_index *index,
                                           const struct finding *finding); // or NULL
void rule_index_free(struct rule_index *index);
