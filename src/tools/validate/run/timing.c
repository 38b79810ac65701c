// Measures throughput and peak memory. The builds take turns, so that a machine's drift falls on all alike.
#include "base/clock.h"
#include "base/json/fields.h"
#include "base/json/values.h"
#include "base/text.h"
#include "tools/validate/run/attempt.h"
#include "tools/validate/run/logs.h"
#include "tools/validate/run/store.h"

#include <math.h>
#include <stdlib.h>

struct measurement {
  double seconds, rate; // the rate is the program's own
  uint64_t peak;
};

// Runs one step and adds its figures. The time is taken from the recording, between the program's start and
// end, so it leaves out the wait in a scheduler's queue.
static void measure_step(struct attempt *attempt, const struct step *step, struct measurement *measurement) {
  char *recording = text_path_in(attempt->folder, "recording");
  arguments prefix = attempt_recorder(attempt, NULL);
  attempt_note(attempt, step, attempt_step(attempt, step, &prefix));
  const char *pattern = attempt->cell->check->pattern;
  if (pattern) {
    struct log_matches found = log_search(attempt->runner.log, attempt->output_start, pattern);
    if (found.count) measurement->rate = found.last;
  }
  json_t *report = attempt_report(attempt, false);
  uint64_t peak = field_count(json_object_get(report, "peak"), "bytes");
  if (step->is_checked && !report)
    measurement->seconds = NAN;
  else
    measurement->seconds += json_number_value(json_object_get(report, "seconds"));
  if (peak > measurement->peak) measurement->peak = peak;
  json_decref(report);
  arguments_free(&prefix);
  store_remove(recording);
  free(recording);
}

// How many events one run processes, as the data set or else the workflow says; 0 if neither does.
static double events_of(const struct cell *cell) {
  if (cell->dataset->events > 0) return cell->dataset->events;
  return cell->workflow->throughput.events;
}

// The rate that the program printed, or else events a second, or else runs a second.
static double rate_of(const struct cell *cell, const struct measurement *measurement) {
  if (cell->check->pattern) return measurement->rate;
  if (events_of(cell) > 0) return events_of(cell) / measurement->seconds;
  return 1 / measurement->seconds;
}

// Runs the cell's steps once. Unless it is a warm-up, the rate and the peak are added to the result.
static void measure(const struct matrix *matrix, const struct cell *cell, struct gpu_allotment allotment,
                    bool is_warm_up, json_t *result) {
  struct attempt attempt;
  struct measurement measurement = {0};
  attempt_begin(&attempt, matrix, cell, allotment, result);
  LIST_EACH (step, cell->workflow->steps)
    if (result_ran(result)) measure_step(&attempt, step, &measurement);
  const char *pattern = cell->check->pattern;
  double rate = rate_of(cell, &measurement);
  if (result_ran(result) && !(isfinite(rate) && rate > 0)) {
    char *why;
    if (pattern)
      why = text_format("it printed no rate that matches %s", pattern);
    else
      why = text_copy("its time was not recorded");
    result_set(result, STATUS_DID_NOT_RUN, CAUSE_NO_OUTPUT, why);
  }
  if (result_ran(result) && !is_warm_up) {
    json_array_append_new(json_object_get(result, "rates"), real(rate));
    json_array_append_new(json_object_get(result, "peaks"), number(measurement.peak));
  }
  double earlier_seconds = json_number_value(json_object_get(result, "seconds"));
  json_object_set_new(result, "seconds", real(earlier_seconds + clock_seconds() - attempt.runner.began));
  attempt_end(&attempt);
}

bool work_on_throughput(const struct matrix *matrix, const struct cell *cells, size_t count,
                        struct gpu_allotment allotment) {
  const char *unit = cells->check->pattern || events_of(cells) > 0 ? "events/s" : "runs/s";
  json_t *results = json_array();
  bool good = true;
  for (size_t i = 0; i < count; i++) {
    json_t *result = result_new();
    json_object_update_new(result, json_pack("{ss s[] s[]}", "unit", unit, "rates", "peaks"));
    json_array_append_new(results, result);
    good &= store_make_empty(matrix, cells[i].folder);
  }

  unsigned warm_ups = cells->workflow->throughput.warm_ups;
  unsigned rounds = warm_ups + cells->workflow->throughput.repeats;
  for (unsigned round = 0; good && round < rounds; round++) {
    for (size_t turn = 0; turn < count; turn++) {
      // Every other round runs backwards, so that no build always goes first.
      size_t i = round % 2 ? count - 1 - turn : turn;
      json_t *result = json_array_get(results, i);
      if (result_ran(result)) measure(matrix, &cells[i], allotment, round < warm_ups, result);
    }
  }
  for (size_t i = 0; good && i < count; i++)
    good = store_keep_cell(matrix, &cells[i], json_array_get(results, i));
  json_decref(results);
  return good;
}
