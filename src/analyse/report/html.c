// The report for a browser. Its script, in page/, makes it from the data that this gathers.
#include "analyse/report/changes.h"
#include "analyse/report/html_data.h"
#include "analyse/report/json_fields.h"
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

// A frame is given as its location, its function, and that function's bare name.
json_t *html_frame(struct html_data *data, const struct frame *frame) {
  if (!frame) return json_null();
  uintptr_t key = (uintptr_t)frame;
  size_t index = table_number(&data->frame_numbers, &key, sizeof key);
  if (index < json_array_size(data->frames)) return number(index);
  struct frame nameless = *frame;
  nameless.function = NULL;
  char *location = wording_location(data->report, &nameless);
  char *bare_name = names_bare(frame->function);
  json_array_append_new(data->frames, json_pack("[ooo]", taken_string(location), string(frame->function),
                                                taken_string(bare_name)));
  return number(index);
}

// A stack is a list of frames, innermost first. One that is not the user's is given as -1 - index.
json_t *html_stack(struct html_data *data, const struct site *site) {
  size_t index = table_number(&data->stack_numbers, &site->stack->number, sizeof site->stack->number);
  if (index < json_array_size(data->stacks)) return number(index);
  size_t next_user = 0;
  json_t *frames = json_array();
  LIST_EACH (frame, site->frames) {
    bool is_user = next_user < site->user.count && site->user.items[next_user] == *frame;
    if (is_user) next_user++;
    json_t *entry = html_frame(data, *frame);
    if (!is_user) json_integer_set(entry, -1 - json_integer_value(entry));
    json_array_append_new(frames, entry);
  }
  json_array_append_new(data->stacks, frames);
  return number(index);
}

json_t *html_excerpt(struct html_data *data, const struct frame *frame) {
  if (!frame || !wording_source(data->report, frame, frame->line)) return json_null();
  size_t index = table_number(&data->source_numbers, &frame->file, sizeof frame->file);
  if (index == json_array_size(data->sources)) json_array_append_new(data->sources, json_object());
  uint64_t line = frame->line > EXCERPT_MARGIN ? frame->line - EXCERPT_MARGIN : 1;
  for (; line <= (uint64_t)frame->line + EXCERPT_MARGIN; line++) {
    const char *text = wording_source(data->report, frame, line);
    char key[24];
    snprintf(key, sizeof key, "%llu", (unsigned long long)line);
    if (text) json_object_set_new(json_array_get(data->sources, index), key, string(text));
  }
  return json_pack("[oo]", number(index), number(frame->line));
}

void html_add_frame_source(struct html_data *data, const struct frame *frame) {
  enum { FIELDS_WITHOUT_SOURCE = 3 };
  json_t *index = html_frame(data, frame);
  json_t *entry = json_array_get(data->frames, (size_t)json_integer_value(index));
  json_decref(index);
  if (json_array_size(entry) == FIELDS_WITHOUT_SOURCE)
    json_array_append_new(entry, html_excerpt(data, frame));
}

static json_t *unchecked(const struct findings *findings) {
  json_t *list = json_array();
  LIST_EACH (entry, findings->unchecked)
    json_array_append_new(list, json_pack("[oo]", string(entry->what), string(entry->why)));
  return list;
}

static void add_row(json_t *rows, const char *name, char *text) {
  if (text) json_array_append_new(rows, json_pack("[oo]", string(name), taken_string(text)));
}

// The rows of the table under the page's title.
static json_t *overview(const struct report *report) {
  const struct findings *findings = report->findings;
  json_t *list = json_array();
  if (report->comparison) {
    add_row(list, "Against the baseline", changes_counts(report->comparison));
    add_row(list, "Its cost", changes_costs(report->comparison));
  }
  LIST_EACH (outlier, findings->outliers) add_row(list, "Outlier", text_copy(*outlier));
  LIST_EACH (rule, report->suppressions->rules) add_row(list, "Suppressed", wording_suppression(rule));
  LIST_EACH (observation, findings->observed)
    add_row(list, observation->name, text_format("%s: %s", observation->subject, observation->text));
  return list;
}

// Returns the message and location of each finding of the baseline that is fixed.
static json_t *fixed(const struct comparison *comparison) {
  json_t *list = json_array();
  if (!comparison) return list;
  LIST_EACH (difference, comparison->all) {
    if (difference->change != CHANGE_FIXED) continue;
    json_t *message = json_object_get(difference->finding, "message");
    char *location = changes_location(json_object_get(difference->finding, "location"));
    json_array_append_new(list, json_pack("[O?o]", message, taken_string(location)));
  }
  return list;
}

// The first process that made a recorded call says more than the shell that started it.
static char *command(const struct report *report) {
  const struct history *history = report->findings->history;
  LIST_EACH (process, history->processes)
    if ((*process)->events && *(*process)->command) return wording_command(report, *process);
  if (!history->processes.count) return NULL;
  return wording_command(report, history->processes.items[0]);
}

// The class that gives the page's title its colour.
static const char *look(const struct report *report) {
  struct evidence evidence = outcome_evidence(report);
  if (evidence.has_failures) return verdict_name(VERDICT_ERRORS);
  bool only_program_failed = verdict_of(evidence) == VERDICT_CLEAN && !outcome_is_pass(report);
  if (only_program_failed) return verdict_name(VERDICT_UNCHECKED);
  return verdict_name(verdict_of(evidence));
}

void report_html(const struct report *report, FILE *out) {
  const struct findings *findings = report->findings;
  struct html_data data = {
      .report = report, .frames = json_array(), .stacks = json_array(), .sources = json_array()};
  // These two fill in the lists of frames, stacks and sources.
  json_t *memory = html_memory(&data);
  json_t *list = html_findings(&data);
  bool has_profile = profile_is_wanted(report) || findings->history->costs.waste.count;

  json_t *root = json_object();
  set_field(root, "version", string(report->version));
  set_field(root, "command", taken_string(command(report)));
  set_field(root, "look", string(look(report)));
  set_field(root, "headline", taken_string(outcome_headline(report)));
  set_field(root, "checked", taken_string(wording_checked(report)));
  set_field(root, "elapsed", number(history_elapsed(findings->history)));
  set_field(root, "showNotes", json_boolean(report->show_notes));
  set_field(root, "facts", overview(report));
  set_field(root, "unchecked", unchecked(findings));
  set_field(root, "fixed", fixed(report->comparison));
  set_field(root, "findings", list);
  set_field(root, "memory", memory);
  set_field(root, "profile", has_profile ? profile_json(report) : json_null());
  set_field(root, "frames", data.frames);
  set_field(root, "stacks", data.stacks);
  set_field(root, "sources", data.sources);
  page_write(out, "gputally report", root, page_report_script);
  table_free(&data.frame_numbers, NULL);
  table_free(&data.stack_numbers, NULL);
  table_free(&data.source_numbers, NULL);
}
