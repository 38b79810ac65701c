// Measures throughput and peak memory. The builds take turns, so that a machine's drift falls on all alike.
#include "base/clock.h"
#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"
#include "tools/validate/attempt.h"
#include "tools/validate/logs.h"
#include "tools/validate/store.h"

#include <math.h>
#include <stdlib.h>

struct measurement {
  double seconds, rate; // the rate is the program's own
  uint64_t peak;
};

// The time is that between the program's start and end, so it leaves out a scheduler's queue.
static void measure_step(struct attempt *attempt, const struct step *step, struct measurement *measurement) {
  char *recording = text_format("%s/recording", attempt->folder);
  arguments prefix = attempt_recorder(attempt, NULL);
  attempt_note(attempt, step, attempt_step(attempt, step, &prefix));
  const char *pattern = attempt->cell->check->pattern;
  struct log_matches found =
      pattern ? log_search(attempt->runner.log, attempt->output_start, pattern) : (struct log_matches){0};
  if (found.count) measurement->rate = found.last;
  json_t *report = attempt_report(attempt, false);
  uint64_t peak = field_count(json_object_get(report, "peak"), "bytes");
  measurement->seconds +=
      step->is_checked && !report ? NAN : json_number_value(json_object_get(report, "seconds"));
  if (peak > measurement->peak) measurement->peak = peak;
  json_decref(report);
  arguments_free(&prefix);
  store_remove(recording);
  free(recording);
}

static double events_of(const struct cell *cell) {
  return cell->dataset->events > 0 ? cell->dataset->events : cell->workflow->throughput.events;
}

static void measure(const struct matrix *matrix, const struct cell *cell, struct seat seat, bool counts,
                    json_t *result) {
  struct attempt attempt;
  struct measurement measurement = {0};
  attempt_begin(&attempt, matrix, cell, seat, result);
  LIST_EACH (step, cell->workflow->steps)
    if (result_ran(result)) measure_step(&attempt, step, &measurement);
  const char *pattern = cell->check->pattern;
  double rate =
      pattern ? measurement.rate : (events_of(cell) > 0 ? events_of(cell) : 1) / measurement.seconds;
  if (result_ran(result) && !(isfinite(rate) && rate > 0))
    result_set(result, STATUS_DID_NOT_RUN, CAUSE_NO_OUTPUT,
               pattern ? text_format("it printed no rate that matches %s", pattern)
                       : text_copy("its time was not recorded"));
  if (result_ran(result) && counts) {
    json_array_append_new(json_object_get(result, "rates"), real(rate));
    json_array_append_new(json_object_get(result, "peaks"), number(measurement.peak));
  }
  json_object_set_new(
      result, "seconds",
      real(json_number_value(json_object_get(result, "seconds")) + clock_seconds() - attempt.runner.began));
  attempt_end(&attempt);
}

bool work_on_throughput(const struct matrix *matrix, const struct cell *cells, size_t count,
                        struct seat seat) {
  json_t *results = json_array();
  bool good = true;
  for (size_t i = 0; i < count; i++) {
    json_t *result = result_new();
    json_object_update_new(result,
                           json_pack("{ss s[] s[]}", "unit",
                                     cells->check->pattern || events_of(cells) > 0 ? "events/s" : "runs/s",
                                     "rates", "peaks"));
    json_array_append_new(results, result);
    good &= store_make_empty(matrix, cells[i].folder);
  }
  unsigned warm_ups = cells->workflow->throughput.warm_ups,
           rounds = warm_ups + cells->workflow->throughput.repeats;
  for (unsigned round = 0; good && round < rounds; round++)
    for (size_t turn = 0; turn < count; turn++) {
      size_t i = round % 2 ? count - 1 - turn : turn;
      if (result_ran(json_array_get(results, i)))
        measure(matrix, &cells[i], seat, round >= warm_ups, json_array_get(results, i));
    }
  for (size_t i = 0; good && i < count; i++)
    good = store_keep_cell(matrix, &cells[i], json_array_get(results, i));
  json_decref(results);
  return good;
}
