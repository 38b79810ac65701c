// Judges histograms against those of the build before, and against those of another workflow.
#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"
#include "tools/validate/histograms/files.h"
#include "tools/validate/histograms/pairing.h"
#include "tools/validate/histograms/plot.h"
#include "tools/validate/judge/judgement.h"

#include <stdlib.h>

enum { MOST_NAMED = 8, MOST_POINTS = 150000 };

struct histogram_judge {
  struct judgement *judgement;
  struct histograms *sets; // by cell; only one data set's are held at a time
  double tested_sets; // how many comparisons use a statistical test; they share the chance of a false alarm
};

static struct histograms *set_of(const struct histogram_judge *judge, const struct cell *cell) {
  return &judge->sets[cell - judge->judgement->matrix->cells.items];
}

// Reads the histograms that a cell wrote. If that fails, the cell counts as not run.
static void read_set(const struct histogram_judge *judge, const struct cell *cell) {
  char *out = matrix_path(judge->judgement->matrix, cell->folder, "out");
  struct error error;
  if (histograms_read(out, &cell->workflow->histograms.files, cell->workflow->histograms.decimal_mark,
                      set_of(judge, cell), &error))
    json_object_set_new(cell->result, "brief",
                        json_string(text_count(histograms_count(set_of(judge, cell)), "histogram").text));
  else
    result_set(cell->result, STATUS_DID_NOT_RUN, CAUSE_NO_OUTPUT, text_copy(error.message));
  free(out);
}

static struct set_comparison compare_sets(const struct histogram_judge *judge, const struct cell *first,
                                          const struct cell *second, struct criteria criteria) {
  if (criteria.test != TEST_BINS && judge->tested_sets > 1) criteria.significance /= judge->tested_sets;
  criteria.ignored = second->workflow->histograms.criteria.ignored;
  return set_comparison_make(set_of(judge, first), set_of(judge, second), &criteria);
}

// A build that a comparison's plots show, besides the two that it compares.
struct other_build {
  const char *name;
  struct table counterparts; // its histograms, by the addresses of those that they pair with in the two
};
typedef LIST(struct other_build) other_builds;

static void add_counterparts(const struct histogram_judge *judge, const struct cell *other,
                             const struct cell *compared, struct table *counterparts) {
  struct set_comparison pairs = {0};
  const struct histograms *sets[] = {set_of(judge, other), set_of(judge, compared)};
  pairing_make_matches(&pairs, sets, &compared->workflow->histograms.criteria);
  LIST_EACH (match, pairs.matches) {
    uintptr_t address = (uintptr_t)match->second;
    if (match->first && match->second)
      *table_slot(counterparts, &address, sizeof address) = (void *)match->first;
  }
  set_comparison_free(&pairs);
}

// The other builds in the row of two cells that wrote histograms. A comparison of two workflows has none.
static other_builds find_other_builds(const struct histogram_judge *judge, const struct cell *first,
                                      const struct cell *second) {
  other_builds builds = {0};
  if (first->workflow != second->workflow) return builds;
  const struct cell *row = first;
  while (row->earlier) row = row->earlier;
  const struct cell *end = row + matrix_row_length(judge->judgement->matrix, row);
  for (const struct cell *cell = row; cell < end; cell++) {
    if (cell == first || cell == second || !result_ran(cell->result)) continue;
    struct other_build *build = LIST_ADD(builds);
    *build = (struct other_build){.name = cell->tree->build->name};
    add_counterparts(judge, cell, first, &build->counterparts);
    add_counterparts(judge, cell, second, &build->counterparts);
  }
  return builds;
}

static json_t *overlay_json(const struct match *match, const other_builds *builds, size_t *points) {
  uintptr_t address = (uintptr_t)(match->second ? match->second : match->first);
  other_histograms others = {0};
  LIST_EACH (build, *builds) *LIST_ADD(others) = table_get(&build->counterparts, &address, sizeof address);
  json_t *plot = plot_json(match, &others, points);
  free(others.items);
  return plot;
}

// One histogram's entry in the summary. `*points` counts the bins that have been plotted, so that the page
// stays small.
static json_t *match_json(const struct match *match, const other_builds *builds, size_t *points) {
  const struct test_result *test = &match->test;
  json_t *object =
      json_pack("{so ss so so ss}", "name", string(match->title), "result", agreement_name(match->agreement),
                "why", string(match->why), "distance", real(match->distance), "test", test_names[test->test]);
  if (test->test != TEST_BINS)
    json_object_update_new(object, json_pack("{so so so}", "statistic", real(test->statistic), "freedom",
                                             real(test->freedom), "p", real(test->chance)));
  if (*points < MOST_POINTS) json_object_set_new(object, "plot", overlay_json(match, builds, points));
  return object;
}

// Adds a comparison to the summary's list, in which those of the last build come first.
static void list_comparison(const struct histogram_judge *judge, const struct cell *first,
                            const struct cell *second, const struct set_comparison *comparison) {
  json_t *entry = judgement_cell_json(second);
  json_t *list = json_array();
  size_t points = 0;
  other_builds builds = find_other_builds(judge, first, second);
  LIST_EACH (match, comparison->matches) json_array_append_new(list, match_json(match, &builds, &points));
  json_t *names = json_array();
  LIST_EACH (build, builds) {
    json_array_append_new(names, string(build->name));
    table_free(&build->counterparts, NULL);
  }
  free(builds.items);
  json_object_set_new(entry, "other_builds", names);
  json_object_del(entry, "check");
  json_object_update_new(entry, json_pack("{so s{so so} so}", "build", string(second->tree->build->name),
                                          "against", "build", string(first->tree->build->name), "workflow",
                                          string(first->workflow->name), "histograms", list));
  json_t *all = judge->judgement->histograms;
  if (!judgement_is_about(judge->judgement, second)) {
    json_array_append_new(all, entry);
    return;
  }
  const json_t *build = json_object_get(entry, "build");
  size_t index = 0;
  while (json_equal(json_object_get(json_array_get(all, index), "build"), build)) index++;
  json_array_insert_new(all, index, entry);
}

// Picks matches by their agreement, and by whether their titles are in a table.
struct selection {
  bool agreements[AGREEMENT_COUNT];
  const struct table *known; // may be NULL
  bool wants_known;          // only those in `known`, as opposed to only the others
};

static bool is_selected(const struct selection *selection, const struct match *match) {
  bool is_known = selection->known && table_get(selection->known, match->title, strlen(match->title));
  return selection->agreements[match->agreement] && is_known == selection->wants_known;
}

static void append_match(char **detail, const struct match *match, const char *peer) {
  text_append(detail, "%s", match->title);
  if (match->why)
    text_append(detail, ": %s", match->why);
  else if (match->agreement == AGREEMENT_MISSING && !peer)
    text_append(detail, ": it is no longer written");
  text_append(detail, "\n");
}

// Makes one statement about the selected histograms, if there are any, and returns their number. `title`
// follows that number. `peer` is the other workflow's name, or NULL for a comparison between builds.
static size_t state_matches(const struct histogram_judge *judge, const struct cell *cell,
                            const struct set_comparison *comparison, struct selection selection,
                            enum effect effect, const char *title, const char *peer) {
  char *detail = NULL;
  if (peer) detail = text_format("against %s\n", peer);
  bool names_them = effect != EFFECT_AGREED;
  size_t count = 0;
  LIST_EACH (match, comparison->matches) {
    if (!is_selected(&selection, match)) continue;
    count++;
    if (names_them && count <= MOST_NAMED) append_match(&detail, match, peer);
  }
  if (!count) {
    free(detail);
    return 0;
  }
  if (names_them && count > MOST_NAMED) text_append(&detail, "and %zu more\n", count - MOST_NAMED);
  char *whole_title =
      text_format("%zu of %s %s", count, text_count(comparison->matches.count, "histogram").text, title);
  judgement_state(judge->judgement, cell,
                  (struct statement){.effect = effect, .title = whole_title, .detail = detail});
  return count;
}

static struct selection either(enum agreement one, enum agreement other) {
  struct selection selection = {0};
  selection.agreements[one] = true;
  selection.agreements[other] = true;
  return selection;
}

static struct selection only(enum agreement agreement) { return either(agreement, agreement); }

// States the histograms that could not be tested, and those that agree. An untested one leaves the validation
// unchecked, unless it only has too few entries, which can hide little, and others were compared.
static void state_rest(const struct histogram_judge *judge, const struct cell *cell,
                       const struct set_comparison *comparison, const char *peer) {
  const size_t *counts = comparison->counts;
  size_t compared = counts[AGREEMENT_CHANGED] + counts[AGREEMENT_AGREES] + counts[AGREEMENT_IDENTICAL];
  bool may_pass = compared > 0;
  LIST_EACH (match, comparison->matches)
    if (match->agreement == AGREEMENT_UNTESTED && !match->test.is_sparse) may_pass = false;
  enum effect effect = may_pass ? EFFECT_PARTIAL : judgement_gap(cell);
  state_matches(judge, cell, comparison, only(AGREEMENT_UNTESTED), effect, "could not be tested", peer);

  if (!compared && !counts[AGREEMENT_UNTESTED] && (peer || !counts[AGREEMENT_MISSING])) {
    struct statement statement = {.effect = judgement_gap(cell),
                                  .title = text_copy("No histogram is on both sides")};
    if (peer) statement.detail = text_format("against %s", peer);
    judgement_state(judge->judgement, cell, statement);
  }

  const char *title;
  if (counts[AGREEMENT_AGREES])
    title = peer ? "in agreement between workflows" : "in agreement with the build before";
  else
    title = peer ? "identical between workflows" : "identical to the build before";
  state_matches(judge, cell, comparison, either(AGREEMENT_AGREES, AGREEMENT_IDENTICAL), EFFECT_AGREED, title,
                peer);
}

// Sets the cell's status, and its text for the table of marks, from its comparison with the build before.
static void set_status(const struct cell *cell, const struct set_comparison *comparison) {
  const size_t *counts = comparison->counts;
  size_t all = comparison->matches.count;
  size_t changed = counts[AGREEMENT_MISSING] + counts[AGREEMENT_CHANGED];
  char *brief;
  if (changed)
    brief = text_format("%zu of %zu changed", changed, all);
  else if (counts[AGREEMENT_UNTESTED])
    brief = text_format("%zu of %zu untested", counts[AGREEMENT_UNTESTED], all);
  else if (counts[AGREEMENT_AGREES])
    brief = text_format("%zu in agreement", counts[AGREEMENT_AGREES] + counts[AGREEMENT_IDENTICAL]);
  else
    brief = text_format("%zu identical", counts[AGREEMENT_IDENTICAL]);
  json_object_set_new(cell->result, "brief", taken_string(brief));
  json_object_set_new(cell->result, "errors", number(changed));
  if (changed)
    result_set(cell->result, STATUS_FAILED, NULL, NULL);
  else if (counts[AGREEMENT_UNTESTED] || !all)
    result_set(cell->result, STATUS_PARTLY_CHECKED, NULL, NULL);
}

// Compares a cell with the build before. Every build gets its plots and its mark, but statements are made
// only about the last.
static void compare_builds(const struct histogram_judge *judge, const struct cell *cell) {
  const struct cell *earlier = judgement_baseline(judge->judgement, cell);
  if (!earlier) return;
  struct set_comparison comparison = compare_sets(judge, earlier, cell, cell->workflow->histograms.criteria);
  list_comparison(judge, earlier, cell, &comparison);
  set_status(cell, &comparison);
  if (judgement_is_about(judge->judgement, cell)) {
    state_matches(judge, cell, &comparison, either(AGREEMENT_MISSING, AGREEMENT_CHANGED),
                  judgement_worsening(cell), "changed", NULL);
    state_matches(judge, cell, &comparison, only(AGREEMENT_ADDED), EFFECT_CHANGED, "added", NULL);
    state_rest(judge, cell, &comparison, NULL);
  }
  set_comparison_free(&comparison);
}

// The peer workflow's histogram cell for the same build and data set, or NULL.
static const struct cell *find_peer(const struct matrix *matrix, const struct cell *cell,
                                    const struct peer *peer) {
  LIST_EACH (other, matrix->cells)
    if (other->tree == cell->tree && other->dataset == cell->dataset &&
        other->check->kind == CHECK_HISTOGRAMS && !strcmp(other->workflow->name, peer->name))
      return other;
  return NULL;
}

// Whether the cell is compared with another workflow, whichever of the two asks for that.
static bool has_peer(const struct matrix *matrix, const struct cell *cell) {
  LIST_EACH (other, matrix->cells) {
    if (other->check->kind != CHECK_HISTOGRAMS) continue;
    LIST_EACH (peer, other->workflow->histograms.peers) {
      const struct cell *found = find_peer(matrix, other, peer);
      if (found && (found == cell || other == cell)) return true;
    }
  }
  return false;
}

// The titles of the histograms that differed between the two workflows in the build before.
static struct table earlier_differences(const struct histogram_judge *judge, const struct cell *cell,
                                        const struct peer *peer) {
  struct table titles = {0};
  if (!cell_ran_before(cell)) return titles;
  const struct cell *other = find_peer(judge->judgement->matrix, cell->earlier, peer);
  if (!other || !result_ran(other->result)) return titles;
  struct set_comparison comparison = compare_sets(judge, other, cell->earlier, peer->criteria);
  LIST_EACH (match, comparison.matches)
    if (match->agreement == AGREEMENT_CHANGED)
      *table_slot(&titles, match->title, strlen(match->title)) = cell->result;
  set_comparison_free(&comparison);
  return titles;
}

// Compares a cell with another workflow in the same build. Only a difference that the build before did not
// have is a fault. A histogram that only one of the two writes is none.
static void compare_workflows(const struct histogram_judge *judge, const struct cell *cell,
                              const struct peer *peer) {
  const struct cell *other = find_peer(judge->judgement->matrix, cell, peer);
  if (!other) return;
  if (!result_ran(other->result)) {
    enum effect effect = other->workflow->is_optional ? EFFECT_PARTIAL : judgement_gap(cell);
    judgement_state(judge->judgement, cell,
                    (struct statement){.effect = effect,
                                       .title = text_copy("Not compared with a workflow that did not run"),
                                       .detail = text_copy(peer->name)});
    return;
  }
  struct set_comparison comparison = compare_sets(judge, other, cell, peer->criteria);
  struct table known = earlier_differences(judge, cell, peer);
  list_comparison(judge, other, cell, &comparison);
  struct selection changed = only(AGREEMENT_CHANGED);
  changed.known = &known;
  struct selection no_longer_apart = either(AGREEMENT_AGREES, AGREEMENT_IDENTICAL);
  no_longer_apart.known = &known;
  no_longer_apart.wants_known = true;
  size_t apart = state_matches(judge, cell, &comparison, changed, judgement_worsening(cell),
                               "newly apart between workflows", peer->name);
  changed.wants_known = true;
  state_matches(judge, cell, &comparison, changed, EFFECT_STANDING, "apart between workflows on both sides",
                peer->name);
  state_matches(judge, cell, &comparison, no_longer_apart, EFFECT_FIXED, "no longer apart between workflows",
                peer->name);
  state_matches(judge, cell, &comparison, only(AGREEMENT_MISSING), EFFECT_PARTIAL,
                "written by the other workflow alone", peer->name);
  state_matches(judge, cell, &comparison, only(AGREEMENT_ADDED), EFFECT_PARTIAL,
                "written by this workflow alone", peer->name);
  state_rest(judge, cell, &comparison, peer->name);
  if (apart && result_status(cell->result) != STATUS_FAILED) {
    result_set(cell->result, STATUS_FAILED, NULL, NULL);
    json_object_update_new(cell->result,
                           json_pack("{so so}", "brief",
                                     taken_string(text_format("%zu apart between workflows", apart)),
                                     "errors", number(apart)));
  }
  table_free(&known, NULL);
  set_comparison_free(&comparison);
}

static bool has_histograms(const struct cell *cell, const struct dataset *dataset) {
  return cell->check->kind == CHECK_HISTOGRAMS && cell->dataset == dataset && result_ran(cell->result);
}

// Counts the last build's comparisons that use a statistical test.
static double count_tested_sets(const struct judgement *judgement) {
  double count = 0;
  LIST_EACH (cell, judgement->matrix->cells) {
    if (!has_histograms(cell, cell->dataset) || !judgement_is_about(judgement, cell)) continue;
    if (cell->earlier && cell->workflow->histograms.criteria.test != TEST_BINS) count++;
    LIST_EACH (peer, cell->workflow->histograms.peers)
      if (peer->criteria.test != TEST_BINS) count++;
  }
  return count;
}

// Reads, compares and releases the histograms of one data set.
static void judge_dataset(const struct histogram_judge *judge, const struct dataset *dataset) {
  const struct matrix *matrix = judge->judgement->matrix;
  LIST_EACH (cell, matrix->cells)
    if (has_histograms(cell, dataset)) read_set(judge, cell);
  LIST_EACH (cell, matrix->cells) {
    if (!has_histograms(cell, dataset)) continue;
    // A cell that is compared with another workflow needs no earlier build.
    if (cell->earlier || !has_peer(matrix, cell)) compare_builds(judge, cell);
    if (!judgement_is_about(judge->judgement, cell)) continue;
    LIST_EACH (peer, cell->workflow->histograms.peers) compare_workflows(judge, cell, peer);
  }
  LIST_EACH (cell, matrix->cells) histograms_free(set_of(judge, cell));
}

void judge_histograms(struct judgement *judgement) {
  const struct matrix *matrix = judgement->matrix;
  struct histogram_judge judge = {.judgement = judgement,
                                  .sets =
                                      memory_zeroed((matrix->cells.count + 1) * sizeof(struct histograms)),
                                  .tested_sets = count_tested_sets(judgement)};
  LIST_EACH (dataset, matrix->plan->datasets) judge_dataset(&judge, dataset);
  free(judge.sets);
}
