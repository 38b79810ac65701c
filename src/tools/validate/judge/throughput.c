// Judges speed and peak memory. Rounds are paired between builds, and compared by the logarithms of their
// rates.
#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"
#include "tools/validate/histograms/distributions.h"
#include "tools/validate/judge/judgement.h"

#include <math.h>
#include <stdlib.h>

static const double CHANCE = 0.05;      // of an interval missing the true value
static const double PEAK_MARGIN = 0.05; // by which peak memory may change without a statement

struct interval {
  double middle, low, high;
};

// The confidence interval of the geometric mean of `rates`. If `others` is not NULL, each rate is first
// divided by that of the same round there. The sums are Welford's.
static struct interval interval_of(const json_t *rates, const json_t *others, double chance) {
  double mean = 0;
  double squares = 0;
  double count = 0;
  for (size_t i = 0; i < json_array_size(rates); i++) {
    double rate = json_number_value(json_array_get(rates, i));
    if (others) rate /= json_number_value(json_array_get(others, i));
    double value = log(rate);
    double step = value - mean;
    count++;
    mean += step / count;
    squares += step * (value - mean);
  }
  double half_width = student_bound(chance, count - 1) * sqrt(squares / (count - 1) / count);
  return (struct interval){
      .middle = exp(mean), .low = exp(mean - half_width), .high = exp(mean + half_width)};
}

static json_t *interval_json(struct interval interval) {
  return json_pack("{so so so}", "mean", real(interval.middle), "low", real(interval.low), "high",
                   real(interval.high));
}

static double percent(double ratio) { return 100 * (ratio - 1); }

enum speed { SPEED_SLOWER, SPEED_FASTER, SPEED_SUSPECT, SPEED_NOISY, SPEED_SAME };

static const struct {
  const char *change; // as summary.json has it
  const char *title;
  enum effect effect;
} speeds[] = {
    [SPEED_SLOWER] = {"slower", "Slower", EFFECT_BROKEN},
    [SPEED_FASTER] = {"faster", "Faster", EFFECT_FIXED},
    [SPEED_SUSPECT] = {"unclear", "Perhaps slower, which more repeats would settle", EFFECT_CHANGED},
    [SPEED_NOISY] = {"unclear", "Too noisy to rule out a fall", EFFECT_PARTIAL},
    [SPEED_SAME] = {"unclear", "No clear change", EFFECT_AGREED},
};

// A build is slower or faster only if the whole interval of its ratio is beyond the tolerance.
static enum speed speed_of(struct interval ratio, double tolerance) {
  if (ratio.high < 1 - tolerance) return SPEED_SLOWER;
  if (ratio.low > 1 + tolerance) return SPEED_FASTER;
  if (ratio.middle < 1 - tolerance && ratio.high < 1) return SPEED_SUSPECT;
  if (ratio.low < 1 - tolerance) return SPEED_NOISY;
  return SPEED_SAME;
}

// Compares a cell's rates with those of the build before, and adds the outcome to its `entry` in the summary.
static void compare(struct judgement *judgement, const struct cell *cell, double chance, json_t *entry) {
  struct interval ratio = interval_of(json_object_get(cell->result, "rates"),
                                      json_object_get(cell->earlier->result, "rates"), chance);
  enum speed speed = speed_of(ratio, cell->check->tolerance);
  json_object_set_new(entry, "ratio", interval_json(ratio));
  json_object_set_new(entry, "change", json_string(speeds[speed].change));
  char *brief = text_copy(field_text(cell->result, "brief"));
  if (speed == SPEED_SLOWER || speed == SPEED_FASTER)
    text_append(&brief, " (%+.0f%%)", percent(ratio.middle));
  json_object_set_new(cell->result, "brief", taken_string(brief));
  if (speed == SPEED_SLOWER) result_set(cell->result, STATUS_FAILED, NULL, NULL);
  if (!judgement_is_about(judgement, cell)) return;

  enum effect effect = speeds[speed].effect;
  if (effect == EFFECT_BROKEN) effect = judgement_worsening(cell);
  char *title = text_format("%s: throughput %+.1f%%, between %+.1f%% and %+.1f%%", speeds[speed].title,
                            percent(ratio.middle), percent(ratio.low), percent(ratio.high));
  judgement_state(judgement, cell, (struct statement){.effect = effect, .title = title});
}

static struct phrase rate_text(double rate, const char *unit) {
  struct phrase phrase;
  snprintf(phrase.text, sizeof phrase.text, rate >= 1000 && rate < 1e7 ? "%.0f %s" : "%.3g %s", rate, unit);
  return phrase;
}

// Adds the cell's mean rate and its peaks to its result, compares it with the build before, and returns its
// entry for the summary.
static json_t *judge_cell(struct judgement *judgement, const struct cell *cell, double chance) {
  json_t *result = cell->result;
  json_t *rates = json_object_get(result, "rates");
  struct interval rate = interval_of(rates, NULL, CHANCE);
  uint64_t least = UINT64_MAX;
  uint64_t most = 0;
  FIELD_EACH (peak, result, "peaks") {
    uint64_t bytes = (uint64_t)json_integer_value(peak);
    if (bytes < least) least = bytes;
    if (bytes > most) most = bytes;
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
  // The rows share the chance of a false alarm.
  double rows = 0;
  LIST_EACH (cell, matrix->cells) rows += cell->check->kind == CHECK_THROUGHPUT && !cell->earlier;
  LIST_EACH (first, matrix->cells) {
    if (first->check->kind != CHECK_THROUGHPUT || first->earlier) continue;
    json_t *builds = json_array();
    for (const struct cell *cell = first; cell < first + matrix_row_length(matrix, first); cell++)
      if (result_ran(cell->result)) json_array_append_new(builds, judge_cell(judgement, cell, CHANCE / rows));
    json_t *row = judgement_cell_json(first);
    json_object_update_new(row,
                           json_pack("{ss so}", "unit", field_text(first->result, "unit"), "builds", builds));
    if (json_array_size(builds)) json_array_append(judgement->throughput, row);
    json_decref(row);
  }
}

// The lowest peak among a cell's repeats. A cell that ran once has only one.
static double least_peak(const json_t *result) {
  if (json_object_get(result, "least_peak_bytes")) return (double)field_count(result, "least_peak_bytes");
  return (double)field_count(result, "peak_bytes");
}

// A peak that varies between repeats has changed only if the two ranges are apart.
void judge_peak(struct judgement *judgement, const struct cell *cell) {
  if (!result_ran(cell->result) || !cell_ran_before(cell)) return;
  uint64_t now = field_count(cell->result, "peak_bytes");
  uint64_t before = field_count(cell->earlier->result, "peak_bytes");
  bool has_risen = least_peak(cell->result) > (1 + PEAK_MARGIN) * (double)before;
  bool has_fallen = (double)now < (1 - PEAK_MARGIN) * least_peak(cell->earlier->result);
  if (!has_risen && !has_fallen) return;
  char *title = text_format("Peak memory %s to %s, from %s", has_risen ? "rose" : "fell",
                            text_bytes(now).text, text_bytes(before).text);
  enum effect effect = has_risen ? EFFECT_CHANGED : EFFECT_FIXED;
  judgement_state(judgement, cell, (struct statement){.effect = effect, .title = title});
}
