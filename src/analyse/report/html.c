// The report for a browser. Its script, in page/, makes it from the data that this gathers.
#include "analyse/report/changes.h"
#include "analyse/report/html_data.h"
#include "analyse/report/outcome.h"
#include "analyse/report/page.h"
#include "analyse/report/profile.h"
#include "analyse/report/reports.h"
#include "analyse/report/wording.h"
#include "analyse/symbols/names.h"
#include "base/json/values.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

json_t *html_frame(struct html_data *data, const struct frame *frame) {
  if (!frame) return json_null();
  size_t index = table_number(&data->frame_numbers, &(uintptr_t){(uintptr_t)frame}, sizeof(uintptr_t));
  if (index < json_array_size(data->frames)) return number(index);
  struct frame nameless = *frame;
  nameless.function = NULL;
  json_array_append_new(data->frames,
                        json_pack("[ooo]", taken_string(wording_place(data->report, &nameless)),
                                  string(frame->function),
                                  taken_string(frame->function ? names_bare(frame->function) : NULL)));
  return number(index);
}

// A stack is a list of frames, innermost first. One that is not the user's is given as -1 - index.
json_t *html_stack(struct html_data *data, const struct site *site) {
  size_t index = table_number(&data->stack_numbers, &site->stack->number, sizeof site->stack->number),
         next_user = 0;
  if (index < json_array_size(data->stacks)) return number(index);
  json_t *frames = json_array();
  LIST_EACH (frame, site->frames) {
    bool is_user = next_user < site->user.count && site->user.items[next_user] == *frame;
    next_user += is_user;
    json_t *entry = html_frame(data, *frame);
    if (!is_user) json_integer_set(entry, -1 - json_integer_value(entry));
    json_array_append_new(frames, entry);
  }
  json_array_append_new(data->stacks, frames);
  return number(index);
}

static json_t *unchecked(const struct findings *findings) {
  json_t *list = json_array();
  LIST_EACH (entry, findings->unchecked)
    json_array_append_new(list, json_pack("[oo]", string(entry->what), string(entry->why)));
  return list;
}

static void add_fact(json_t *facts, const char *name, char *text) {
  if (text) json_array_append_new(facts, json_pack("[oo]", string(name), taken_string(text)));
}

static json_t *facts(const struct report *report) {
  const struct findings *findings = report->findings;
  json_t *list = json_array();
  if (report->comparison) add_fact(list, "Against the baseline", changes_counts(report->comparison));
  if (report->comparison) add_fact(list, "Its cost", changes_costs(report->comparison));
  LIST_EACH (outlier, findings->outliers) add_fact(list, "Outlier", text_copy(*outlier));
  LIST_EACH (rule, report->suppressions->rules)
    add_fact(list, "Suppressed",
             text_format("%s by %s:%zu (%s)", text_count(rule->findings, "finding").text, rule->path,
                         rule->line, rule->text));
  LIST_EACH (observation, findings->observed)
    add_fact(list, observation->name, text_format("%s: %s", observation->subject, observation->text));
  return list;
}

static json_t *fixed(const struct comparison *comparison) {
  json_t *list = json_array();
  for (size_t i = 0; comparison && i < comparison->all.count; i++) {
    const struct difference *difference = &comparison->all.items[i];
    if (difference->change == CHANGE_FIXED)
      json_array_append_new(
          list, json_pack("[O?o]", json_object_get(difference->finding, "message"),
                          taken_string(changes_place(json_object_get(difference->finding, "location")))));
  }
  return list;
}

// The first process that made a recorded call says more than the shell that started it.
static char *command(const struct report *report) {
  const struct history *history = report->findings->history;
  LIST_EACH (process, history->processes)
    if ((*process)->events && *(*process)->command) return wording_command(report, *process);
  return history->processes.count ? wording_command(report, history->processes.items[0]) : NULL;
}

// The class that gives the page's title its colour.
static const char *look(const struct report *report) {
  struct evidence evidence = outcome_evidence(report);
  if (evidence.has_failures) return verdict_name(VERDICT_ERRORS);
  bool only_program_failed = verdict_of(evidence) == VERDICT_CLEAN && !outcome_is_pass(report);
  return verdict_name(only_program_failed ? VERDICT_UNCHECKED : verdict_of(evidence));
}

void report_html(const struct report *report, FILE *out) {
  const struct findings *findings = report->findings;
  struct html_data data = {report, json_array(), json_array(), .sources = json_array()};
  json_t *root = json_pack(
      "{ss so ss so so so sb so so so so so so so so so}", "version", report->version, "command",
      taken_string(command(report)), "look", look(report), "headline", taken_string(outcome_headline(report)),
      "checked", taken_string(wording_checked(report)), "elapsed", number(history_elapsed(findings->history)),
      "showNotes", report->show_notes, "facts", facts(report), "unchecked", unchecked(findings), "fixed",
      fixed(report->comparison), "findings", html_findings(&data), "memory", html_memory(&data), "profile",
      profile_is_wanted(report) || findings->history->costs.waste.count ? profile_json(report) : json_null(),
      "frames", data.frames, "stacks", data.stacks, "sources", data.sources);
  page_write(out, "gputally report", root, page_report_script);
  table_free(&data.frame_numbers, NULL);
  table_free(&data.stack_numbers, NULL);
  table_free(&data.source_numbers, NULL);
}
