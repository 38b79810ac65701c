// Judges speed and peak memory. Rounds are paired between builds, and compared by the logarithms of their
// rates.
#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"
#include "tools/validate/histograms/distributions.h"
#include "tools/validate/judgement.h"

#include <math.h>
#include <stdlib.h>

static const double CHANCE = 0.05, PEAK_MARGIN = 0.05;

struct interval {
  double middle, low, high;
};

// Of the geometric mean of `rates`, each divided by its round's in `others` if there are those.
static struct interval interval_of(const json_t *rates, const json_t *others, double chance) {
  double mean = 0, squares = 0, count = 0;
  for (size_t i = 0; i < json_array_size(rates); i++) {
    double value = log(json_number_value(json_array_get(rates, i)) /
                       (others ? json_number_value(json_array_get(others, i)) : 1));
    double step = value - mean;
    mean += step / ++count;
    squares += step * (value - mean);
  }
  double reach = student_bound(chance, count - 1) * sqrt(squares / (count - 1) / count);
  return (struct interval){exp(mean), exp(mean - reach), exp(mean + reach)};
}

static json_t *interval_json(struct interval interval) {
  return json_pack("{so so so}", "mean", real(interval.middle), "low", real(interval.low), "high",
                   real(interval.high));
}

static double percent(double ratio) { return 100 * (ratio - 1); }

static void compare(struct judgement *judgement, const struct cell *cell, double chance, json_t *entry) {
  struct interval ratio = interval_of(json_object_get(cell->result, "rates"),
                                      json_object_get(cell->earlier->result, "rates"), chance);
  double floor = 1 - cell->check->tolerance, ceiling = 1 + cell->check->tolerance;
  bool is_slower = ratio.high < floor;
  bool is_faster = ratio.low > ceiling;
  bool is_suspect = ratio.middle < floor && ratio.high < 1, is_noisy = ratio.low < floor;
  json_object_set_new(entry, "ratio", interval_json(ratio));
  json_object_set_new(entry, "change", json_string(is_slower ? "slower" : is_faster ? "faster" : "unclear"));
  char *brief = text_copy(field_text(cell->result, "brief"));
  if (is_slower || is_faster) text_append(&brief, " (%+.0f%%)", percent(ratio.middle));
  json_object_set_new(cell->result, "brief", taken_string(brief));
  if (is_slower) result_set(cell->result, STATUS_FAILED, NULL, NULL);
  if (!judgement_counts(judgement, cell)) return;
  enum effect effect = is_slower && !cell->check->only_warns ? EFFECT_BROKEN
                       : is_suspect                          ? EFFECT_CHANGED
                       : is_faster                           ? EFFECT_FIXED
                       : is_noisy                            ? EFFECT_PARTIAL
                                                             : EFFECT_AGREED;
  char *title = text_format("%s: throughput %+.1f%%, between %+.1f%% and %+.1f%%",
                            is_slower    ? "Slower"
                            : is_faster  ? "Faster"
                            : is_suspect ? "Perhaps slower, which more repeats would settle"
                            : is_noisy   ? "Too noisy to rule out a fall"
                                         : "No clear change",
                            percent(ratio.middle), percent(ratio.low), percent(ratio.high));
  judgement_state(judgement, cell, (struct statement){effect, .title = title});
}

static struct phrase rate_text(double rate, const char *unit) {
  struct phrase phrase;
  snprintf(phrase.text, sizeof phrase.text, rate >= 1000 && rate < 1e7 ? "%.0f %s" : "%.3g %s", rate, unit);
  return phrase;
}

static json_t *judge_cell(struct judgement *judgement, const struct cell *cell, double chance) {
  json_t *result = cell->result, *rates = json_object_get(result, "rates");
  struct interval rate = interval_of(rates, NULL, CHANCE);
  uint64_t least = UINT64_MAX, most = 0;
  FIELD_EACH (peak, result, "peaks") {
    uint64_t bytes = (uint64_t)json_integer_value(peak);
    least = bytes < least ? bytes : least;
    most = bytes > most ? bytes : most;
  }
  json_object_update_new(result, json_pack("{ss so so}", "brief",
                                           rate_text(rate.middle, field_text(result, "unit")).text,
                                           "peak_bytes", number(most), "least_peak_bytes", number(least)));
  json_t *entry = json_pack("{so sO so sO}", "build", string(cell->tree->build->name), "rates", rates, "rate",
                            interval_json(rate), "peaks", json_object_get(result, "peaks"));
  if (judgement_baseline(judgement, cell)) compare(judgement, cell, chance, entry);
  return entry;
}

void judge_throughput(struct judgement *judgement) {
  const struct matrix *matrix = judgement->matrix;
  double rows = 0;
  LIST_EACH (cell, matrix->cells) rows += cell->check->kind == CHECK_THROUGHPUT && !cell->earlier;
  LIST_EACH (first, matrix->cells) {
    if (first->check->kind != CHECK_THROUGHPUT || first->earlier) continue;
    json_t *builds = json_array();
    for (const struct cell *cell = first; cell < first + matrix_row_length(matrix, first); cell++)
      if (result_ran(cell->result)) json_array_append_new(builds, judge_cell(judgement, cell, CHANCE / rows));
    json_t *row = judgement_place(first);
    json_object_update_new(row,
                           json_pack("{ss so}", "unit", field_text(first->result, "unit"), "builds", builds));
    if (json_array_size(builds)) json_array_append(judgement->throughput, row);
    json_decref(row);
  }
}

static double least_peak(const json_t *result) {
  return (double)field_count(result,
                             json_object_get(result, "least_peak_bytes") ? "least_peak_bytes" : "peak_bytes");
}

// A peak that varies between repeats has changed only if the two ranges are apart.
void judge_peak(struct judgement *judgement, const struct cell *cell) {
  if (!cell->earlier || !result_ran(cell->result) || !result_ran(cell->earlier->result)) return;
  uint64_t now = field_count(cell->result, "peak_bytes"),
           before = field_count(cell->earlier->result, "peak_bytes");
  if (least_peak(cell->result) <= (1 + PEAK_MARGIN) * (double)before &&
      (double)now >= (1 - PEAK_MARGIN) * least_peak(cell->earlier->result))
    return;
  char *title = text_format("Peak memory %s to %s, from %s", now > before ? "rose" : "fell",
                            text_bytes(now).text, text_bytes(before).text);
  judgement_state(judgement, cell,
                  (struct statement){now > before ? EFFECT_CHANGED : EFFECT_FIXED, .title = title});
}
