// A comparison, for people and for programs. Strings are released with free(), and hold users' text
// unescaped.
#pragma once

#include "analyse/compare/comparison.h"
#include "analyse/report/printer.h"

const char *changes_word(enum change change); // "new", "worse", ...

// "1 new, 2 fixed, 3 unchanged."
char *changes_counts(const struct comparison *comparison);
// "Peak memory: 2.0 MB, was 1.0 MB (+100%). Time: ...", or NULL.
char *changes_costs(const struct comparison *comparison);
// Both of those in one line.
char *changes_summary(const struct comparison *comparison);
// "model.c:41 in set_up_cells", of a JSON location; NULL if that is empty.
char *changes_location(const json_t *location);

void changes_put_difference(struct printer *printer, const struct difference *difference);

// One item of the JSON list `changes`.
json_t *changes_entry(const struct difference *difference);

// The fields that `diff` and a run with a baseline share.
json_t *changes_json(const struct comparison *comparison);

// The reports of `diff`.
void changes_text(const struct comparison *comparison, struct printer *printer);
void changes_markdown(const struct comparison *comparison, FILE *out);
