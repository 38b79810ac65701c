// Whether a later run could have seen a finding of an earlier one. Both are JSON reports.
#pragma once

#include <jansson.h>
#include <stdbool.h>

// A bit for each of the report's shortfalls.
unsigned visibility_shortfalls(const json_t *report);

// Whether the later program failed, and so may have stopped early, where the earlier one did not.
bool visibility_newly_fails(const json_t *earlier, const json_t *later);

// Why the later run could not have shown `finding`, or NULL if it could. Released with free().
char *visibility_why_unseen(const json_t *earlier, const json_t *later, const json_t *finding);
