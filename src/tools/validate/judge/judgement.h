// Says what the last build fixed and broke, against the one before it. The judges of each kind of check add
// to one judgement.
#pragma once

#include "tools/validate/matrix.h"

// What a statement means for the verdict.
enum effect {
  EFFECT_BROKEN, // fails it
  EFFECT_FIXED,
  EFFECT_CHANGED,   // worth a look
  EFFECT_UNCHECKED, // leaves it unchecked
  EFFECT_PARTIAL,   // not checked either, but the file allows that, or it is a part only
  EFFECT_STANDING,  // wrong on both sides
  EFFECT_AGREED,
  EFFECT_COUNT
};
const char *effect_name(enum effect effect);
extern const enum effect effects_in_order[EFFECT_COUNT]; // as they are shown

// The lists are those of summary.json.
struct judgement {
  struct matrix *matrix;
  json_t *statements[EFFECT_COUNT], *changes, *histograms, *throughput;
  size_t leading[EFFECT_COUNT]; // how many statements are of errors and crashes, which come before results
  struct table stated;          // the statements so far, by their keys
};

// One thing that the summary says about the last build.
struct statement {
  enum effect effect;
  char *title;  // in gputally's words alone
  char *detail; // may hold the user's text, or be NULL
  char *key;    // what is said of several cells is said once; NULL to go by the title and detail
};

// Takes over the statement's strings. `cell` may be NULL.
void judgement_state(struct judgement *judgement, const struct cell *cell, struct statement statement);

// Whether the cell is of the last build, the only one that statements are made about.
bool judgement_is_about(const struct judgement *judgement, const struct cell *cell);
// The effect of something that the cell could not check: none on the verdict if its workflow is optional.
enum effect judgement_gap(const struct cell *cell);
// The effect of a change for the worse: it fails the validation, unless the check only warns.
enum effect judgement_worsening(const struct cell *cell);

// The cell of an earlier build whose results it can be compared with. Where there is none, that is stated.
const struct cell *judgement_baseline(struct judgement *judgement, const struct cell *cell);

// A new object with the cell's "dataset", "workflow" and "check".
json_t *judgement_cell_json(const struct cell *cell);

// These may set any cell's status, and its `brief` for the table of marks, so they come first.
void judge_exit_statuses(struct judgement *judgement);
void judge_histograms(struct judgement *judgement);
void judge_throughput(struct judgement *judgement);

// For cells of the last build.
void judge_running(struct judgement *judgement, const struct cell *cell);
void judge_findings(struct judgement *judgement, const struct cell *cell);
void judge_count(struct judgement *judgement, const struct cell *cell);
void judge_peak(struct judgement *judgement, const struct cell *cell);

void judge_last_build(struct judgement *judgement);
