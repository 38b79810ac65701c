// The findings as a compiler prints them, for editors: a line for each, and "note:" lines under it.
#include "analyse/report/changes.h"
#include "analyse/report/wording.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_CALLERS = 3, MOST_RELATED = 10 };

// Recordings have no columns, so this gives that of the line's first word, in bytes.
static size_t column_of(const struct report *report, const struct frame *frame) {
  const char *source = wording_source(report, frame, frame->line);
  return 1 + strspn(text_or(source, ""), " \t");
}

static bool has_line(const struct frame *frame) { return frame && frame->file && frame->line; }

// "model.c:41:3". Where there is no line, a compiler gives its own name.
static char *place_of_frame(const struct report *report, const struct frame *frame) {
  if (!has_line(frame)) return text_copy("gputally");
  return text_format("%s:%u:%zu", wording_path(report, frame->file), frame->line, column_of(report, frame));
}

static char *place_of_finding(const struct report *report, const struct finding *finding) {
  const struct advice *advice = &finding->advice;
  if (finding->location || !advice->file) return place_of_frame(report, finding->location);
  char *place = text_copy(wording_path(report, advice->file));
  if (advice->sighting.line) text_append(&place, ":%llu:1", (unsigned long long)advice->sighting.line);
  return place;
}

// Does nothing if `text` is NULL.
static void put_note(struct printer *printer, const char *place, const char *label, const char *text) {
  if (text) put_line(printer, NULL, "", text_format("%s: note: %s%s", place, label, text));
}

// Takes over `text`.
static void put_note_at(struct printer *printer, const struct frame *frame, const char *label, char *text) {
  char *place = place_of_frame(printer->report, frame);
  put_note(printer, place, label, text);
  free(place);
  free(text);
}

static void put_callers(struct printer *printer, const struct finding *finding) {
  // Beyond a kernel's own frames a path has only the launch, which is a related line.
  if (!finding->paths.count || finding->fact->in_kernel) return;
  const struct site *site = finding->paths.items->site;
  for (size_t i = site->wrappers + 1; i < site->user.count && i <= site->wrappers + MOST_CALLERS; i++)
    put_note_at(printer, site->user.items[i], "called from ",
                wording_location(printer->report, site->user.items[i]));
}

static void put_finding(struct printer *printer, const struct finding *finding) {
  const struct report *report = printer->report;
  char *place = place_of_finding(report, finding);
  put(printer, NULL, "%s: %s: %s", place, severity_name(finding->severity), finding->message);
  if (finding->count > 1 && !kind_has(finding->kind, STATES_ITS_COUNT))
    put(printer, NULL, " (%s)", text_count(finding->count, "time").text);
  put(printer, NULL, " [%s]", kind_name(finding->kind));
  end_line(printer);

  if (finding->location && !has_line(finding->location))
    put_note_at(printer, NULL, "build with -g to see the source line of ",
                wording_location(report, finding->location));
  put_callers(printer, finding);
  for (size_t i = 0; i < finding->related.count && i < MOST_RELATED; i++) {
    const struct related *related = &finding->related.items[i];
    put_note_at(printer, related->location, "", wording_related(report, related));
  }
  if (finding->related.count > MOST_RELATED) put_note(printer, place, "", "and more; --json lists them");
  put_note(printer, place, "", finding->where);
  put_note(printer, place, "", finding->worsening);
  LIST_EACH (detail, finding->advice.details) put_note(printer, place, "", *detail);
  put_note(printer, place, "inferred: ", finding->advice.inference);
  put_note(printer, place, "help: ", finding->hint);
  free(place);
}

// Each line gets gputally's name in front, so that an editor takes none of them for a file's.
static void put_the_rest(const struct report *report, FILE *out) {
  struct report plain = *report;
  plain.colour = false;
  struct string_printer string;
  report_all_but_findings(&plain, printer_to_string(&string, &plain)->out);
  char *text = printer_text(&string);
  for (char *rest = text; rest;) {
    const char *line = strsep(&rest, "\n");
    if (*line) fprintf(out, "%s%s\n", text_starts_with(line, "gputally: ") ? "" : "gputally: note: ", line);
  }
  free(text);
}

void report_gcc(const struct report *report, FILE *out) {
  struct printer printer = {.report = report, .out = out};
  LIST_EACH (each, report->findings->all)
    if (wording_is_listed(report, *each) && (*each)->change != CHANGE_UNCHANGED) put_finding(&printer, *each);
  put_the_rest(report, out);
}
