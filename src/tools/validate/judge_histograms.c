// Judges histograms against those of the build before, and against those of another workflow.
#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"
#include "tools/validate/histograms/files.h"
#include "tools/validate/histograms/plot.h"
#include "tools/validate/judgement.h"

#include <stdlib.h>

enum { MOST_NAMED = 8, MOST_POINTS = 150000 };

struct court {
  struct judgement *judgement;
  struct histograms *sets; // by cell; only one data set's are held at a time
  double tested_sets;      // among which the chance of a false alarm is shared
};

static struct histograms *set_of(const struct court *court, const struct cell *cell) {
  return &court->sets[cell - court->judgement->matrix->cells.items];
}

static void read_set(const struct court *court, const struct cell *cell) {
  char *out = matrix_path(court->judgement->matrix, cell->folder, "out");
  struct error error;
  if (histograms_read(out, &cell->workflow->histograms.files, cell->workflow->histograms.mark,
                      set_of(court, cell), &error))
    json_object_set_new(cell->result, "brief",
                        json_string(text_count(histograms_count(set_of(court, cell)), "histogram").text));
  else
    result_set(cell->result, STATUS_DID_NOT_RUN, CAUSE_NO_OUTPUT, text_copy(error.message));
  free(out);
}

static struct contrast contrast_of(const struct court *court, const struct cell *first,
                                   const struct cell *second, struct criteria criteria) {
  if (criteria.test != TEST_BINS && court->tested_sets > 1) criteria.significance /= court->tested_sets;
  criteria.ignored = second->workflow->histograms.criteria.ignored;
  return contrast_make(set_of(court, first), set_of(court, second), &criteria);
}

static json_t *match_json(const struct match *match, size_t *points) {
  static const char *const likenesses[] = {"missing", "changed", "untested", "added", "agrees", "identical"};
  static const char *const tests[] = {"bins", "chi2", "ks"};
  const struct test_result *test = &match->test;
  json_t *object =
      json_pack("{so ss so so ss}", "name", string(match->title), "result", likenesses[match->likeness],
                "why", string(match->why), "distance", real(match->distance), "test", tests[test->test]);
  if (test->test != TEST_BINS)
    json_object_update_new(object, json_pack("{so so so}", "statistic", real(test->statistic), "freedom",
                                             real(test->freedom), "p", real(test->chance)));
  if (*points < MOST_POINTS) json_object_set_new(object, "plot", plot_json(match, points));
  return object;
}

// The last build's come first.
static void list_contrast(const struct court *court, const struct cell *first, const struct cell *second,
                          const struct contrast *contrast) {
  json_t *entry = judgement_place(second), *list = json_array();
  size_t points = 0, place = 0;
  LIST_EACH (match, contrast->matches) json_array_append_new(list, match_json(match, &points));
  json_object_del(entry, "check");
  json_object_update_new(entry, json_pack("{so s{so so} so}", "build", string(second->tree->build->name),
                                          "against", "build", string(first->tree->build->name), "workflow",
                                          string(first->workflow->name), "histograms", list));
  json_t *all = court->judgement->histograms;
  while (place < json_array_size(all) &&
         (!judgement_counts(court->judgement, second) ||
          json_equal(json_object_get(json_array_get(all, place), "build"), json_object_get(entry, "build"))))
    place++;
  json_array_insert_new(all, place, entry);
}

// Those from `least` to `most`, but for the ones whose titles are in `known`, or with `wants_known` only
// those.
struct selection {
  enum likeness least, most;
  const struct table *known;
  bool wants_known;
};

// Gives how many there were. `title` follows their number, and `peer` is the other workflow's name or NULL.
static size_t state_matches(const struct court *court, const struct cell *cell,
                            const struct contrast *contrast, struct selection selection, enum effect effect,
                            const char *title, const char *peer) {
  char *detail = peer ? text_format("against %s\n", peer) : text_copy("");
  size_t count = 0;
  LIST_EACH (match, contrast->matches) {
    bool is_known = selection.known && table_get(selection.known, match->title, strlen(match->title));
    if (match->likeness < selection.least || match->likeness > selection.most ||
        is_known != selection.wants_known || count++ >= MOST_NAMED)
      continue;
    const char *why = match->why                                     ? match->why
                      : match->likeness == LIKENESS_MISSING && !peer ? "it is no longer written"
                                                                     : NULL;
    if (effect != EFFECT_AGREED)
      text_append(&detail, "%s%s%s\n", match->title, why ? ": " : "", why ? why : "");
  }
  if (count > MOST_NAMED && effect != EFFECT_AGREED)
    text_append(&detail, "and %zu more\n", count - MOST_NAMED);
  if (count)
    judgement_state(
        court->judgement, cell,
        (struct statement){
            effect,
            text_format("%zu of %s %s", count, text_count(contrast->matches.count, "histogram").text, title),
            text_copy(*detail ? detail : NULL), NULL});
  free(detail);
  return count;
}

static struct selection only(enum likeness likeness) {
  return (struct selection){likeness, likeness, NULL, false};
}

static void state_rest(const struct court *court, const struct cell *cell, const struct contrast *contrast,
                       const char *peer) {
  const size_t *counts = contrast->counts;
  size_t compared = counts[LIKENESS_CHANGED] + counts[LIKENESS_AGREES] + counts[LIKENESS_IDENTICAL];
  bool may_pass = compared; // few entries can hide little
  LIST_EACH (match, contrast->matches)
    may_pass &= match->likeness != LIKENESS_UNTESTED || match->test.is_sparse;
  state_matches(court, cell, contrast, only(LIKENESS_UNTESTED),
                may_pass ? EFFECT_PARTIAL : judgement_gap(cell), "could not be tested", peer);
  if (!compared && !counts[LIKENESS_UNTESTED] && (peer || !counts[LIKENESS_MISSING]))
    judgement_state(court->judgement, cell,
                    (struct statement){judgement_gap(cell), text_copy("No histogram is on both sides"),
                                       peer ? text_format("against %s", peer) : NULL, NULL});
  const char *title = counts[LIKENESS_AGREES]
                          ? (peer ? "in agreement between workflows" : "in agreement with the build before")
                          : (peer ? "identical between workflows" : "identical to the build before");
  state_matches(court, cell, contrast, (struct selection){LIKENESS_AGREES, LIKENESS_IDENTICAL, NULL, false},
                EFFECT_AGREED, title, peer);
}

static enum effect effect_of_change(const struct cell *cell) {
  return cell->check->only_warns ? EFFECT_CHANGED : EFFECT_BROKEN;
}

static void set_status(const struct cell *cell, const struct contrast *contrast) {
  const size_t *counts = contrast->counts;
  size_t changed = counts[LIKENESS_MISSING] + counts[LIKENESS_CHANGED];
  char *brief = changed ? text_format("%zu of %zu changed", changed, contrast->matches.count)
                : counts[LIKENESS_UNTESTED]
                    ? text_format("%zu of %zu untested", counts[LIKENESS_UNTESTED], contrast->matches.count)
                : counts[LIKENESS_AGREES]
                    ? text_format("%zu in agreement", counts[LIKENESS_AGREES] + counts[LIKENESS_IDENTICAL])
                    : text_format("%zu identical", counts[LIKENESS_IDENTICAL]);
  json_object_update_new(cell->result,
                         json_pack("{so so}", "brief", taken_string(brief), "errors", number(changed)));
  if (changed || counts[LIKENESS_UNTESTED] || !contrast->matches.count)
    result_set(cell->result, changed ? STATUS_FAILED : STATUS_PARTLY_CHECKED, NULL, NULL);
}

static void compare_builds(const struct court *court, const struct cell *cell) {
  const struct cell *earlier = judgement_baseline(court->judgement, cell);
  if (!earlier) return;
  struct contrast contrast = contrast_of(court, earlier, cell, cell->workflow->histograms.criteria);
  list_contrast(court, earlier, cell, &contrast);
  set_status(cell, &contrast);
  if (judgement_counts(court->judgement, cell)) {
    state_matches(court, cell, &contrast, (struct selection){LIKENESS_MISSING, LIKENESS_CHANGED, NULL, false},
                  effect_of_change(cell), "changed", NULL);
    state_matches(court, cell, &contrast, only(LIKENESS_ADDED), EFFECT_CHANGED, "added", NULL);
    state_rest(court, cell, &contrast, NULL);
  }
  contrast_free(&contrast);
}

static const struct cell *find_peer(const struct matrix *matrix, const struct cell *cell,
                                    const struct peer *peer) {
  LIST_EACH (other, matrix->cells)
    if (other->tree == cell->tree && other->dataset == cell->dataset &&
        other->check->kind == CHECK_HISTOGRAMS && !strcmp(other->workflow->name, peer->name))
      return other;
  return NULL;
}

// Whether it is compared with another workflow, whichever of the two asks for that.
static bool has_peer(const struct matrix *matrix, const struct cell *cell) {
  LIST_EACH (other, matrix->cells)
    LIST_EACH (peer, other->workflow->histograms.peers) {
      const struct cell *found =
          other->check->kind == CHECK_HISTOGRAMS ? find_peer(matrix, other, peer) : NULL;
      if (found && (found == cell || other == cell)) return true;
    }
  return false;
}

// The titles of those that differed between the two workflows in the build before.
static struct table earlier_differences(const struct court *court, const struct cell *cell,
                                        const struct peer *peer) {
  const struct cell *other = cell->earlier ? find_peer(court->judgement->matrix, cell->earlier, peer) : NULL;
  struct table titles = {0};
  if (!other || !result_ran(other->result) || !result_ran(cell->earlier->result)) return titles;
  struct contrast contrast = contrast_of(court, other, cell->earlier, peer->criteria);
  LIST_EACH (match, contrast.matches)
    if (match->likeness == LIKENESS_CHANGED)
      *table_slot(&titles, match->title, strlen(match->title)) = cell->result;
  contrast_free(&contrast);
  return titles;
}

// A histogram that only one of two workflows writes is no fault.
static void compare_workflows(const struct court *court, const struct cell *cell, const struct peer *peer) {
  const struct cell *other = find_peer(court->judgement->matrix, cell, peer);
  if (!other) return;
  if (!result_ran(other->result)) {
    enum effect effect = other->workflow->is_optional ? EFFECT_PARTIAL : judgement_gap(cell);
    judgement_state(court->judgement, cell,
                    (struct statement){effect, text_copy("Not compared with a workflow that did not run"),
                                       text_copy(peer->name), NULL});
    return;
  }
  struct contrast contrast = contrast_of(court, other, cell, peer->criteria);
  struct table known = earlier_differences(court, cell, peer);
  list_contrast(court, other, cell, &contrast);
  struct selection changed = {LIKENESS_CHANGED, LIKENESS_CHANGED, &known, false},
                   mended = {LIKENESS_AGREES, LIKENESS_IDENTICAL, &known, true};
  size_t apart = state_matches(court, cell, &contrast, changed, effect_of_change(cell),
                               "newly apart between workflows", peer->name);
  changed.wants_known = true;
  state_matches(court, cell, &contrast, changed, EFFECT_STANDING, "apart between workflows on both sides",
                peer->name);
  state_matches(court, cell, &contrast, mended, EFFECT_FIXED, "no longer apart between workflows",
                peer->name);
  state_matches(court, cell, &contrast, only(LIKENESS_MISSING), EFFECT_PARTIAL,
                "written by the other workflow alone", peer->name);
  state_matches(court, cell, &contrast, only(LIKENESS_ADDED), EFFECT_PARTIAL,
                "written by this workflow alone", peer->name);
  state_rest(court, cell, &contrast, peer->name);
  if (apart && result_status(cell->result) != STATUS_FAILED) {
    result_set(cell->result, STATUS_FAILED, NULL, NULL);
    json_object_update_new(cell->result,
                           json_pack("{so so}", "brief",
                                     taken_string(text_format("%zu apart between workflows", apart)),
                                     "errors", number(apart)));
  }
  table_free(&known, NULL);
  contrast_free(&contrast);
}

static bool has_histograms(const struct cell *cell, const struct dataset *dataset) {
  return cell->check->kind == CHECK_HISTOGRAMS && cell->dataset == dataset && result_ran(cell->result);
}

void judge_histograms(struct judgement *judgement) {
  const struct matrix *matrix = judgement->matrix;
  struct court court = {judgement, memory_zeroed((matrix->cells.count + 1) * sizeof *court.sets), 0};
  LIST_EACH (cell, matrix->cells) {
    if (!has_histograms(cell, cell->dataset) || !judgement_counts(judgement, cell)) continue;
    court.tested_sets += cell->earlier && cell->workflow->histograms.criteria.test != TEST_BINS;
    LIST_EACH (peer, cell->workflow->histograms.peers) court.tested_sets += peer->criteria.test != TEST_BINS;
  }
  LIST_EACH (dataset, matrix->plan->datasets) {
    LIST_EACH (cell, matrix->cells)
      if (has_histograms(cell, dataset)) read_set(&court, cell);
    LIST_EACH (cell, matrix->cells) {
      if (!has_histograms(cell, dataset)) continue;
      if (cell->earlier || !has_peer(matrix, cell)) compare_builds(&court, cell);
      LIST_EACH (peer, cell->workflow->histograms.peers)
        if (judgement_counts(judgement, cell)) compare_workflows(&court, cell, peer);
    }
    LIST_EACH (cell, matrix->cells) histograms_free(set_of(&court, cell));
  }
  free(court.sets);
}
