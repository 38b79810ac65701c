// The report for people: like a compiler's diagnostics, worst first.
#include "base/text.h"
#include "analyse/report/changes.h"
#include "analyse/report/groups.h"
#include "analyse/report/memory.h"
#include "analyse/report/outcome.h"
#include "analyse/report/profile.h"
#include "analyse/report/wording.h"
#include "analyse/symbols/directives.h"

#include <stdlib.h>
#include <string.h>

enum { MOST_CALLERS = 3, MOST_BARE_CALLERS = 8, MOST_OF_A_ROLE = 5, MOST_PATHS = 3, MOST_OF_A_REASON = 8 };
enum { MOST_PREVIEWED = 10 };

static const char *const severity_colours[] = {
    [SEVERITY_NOTE] = CYAN, [SEVERITY_WARNING] = YELLOW, [SEVERITY_ERROR] = RED};

// Prints the frame's line, or all the lines of a directive that is continued.
static void put_source_line(struct printer *printer, const struct frame *frame) {
  if (!frame || !wording_source(printer->report, frame, frame->line)) return;
  struct line_range lines =
      directive_lines(printer->report->findings->history->sources, frame->file, frame->line);
  for (uint64_t line = lines.first; line <= lines.last; line++) {
    put(printer, BLUE, "%5llu | ", (unsigned long long)line);
    put_line(printer, NULL, "", text_copy(wording_source(printer->report, frame, line)));
  }
}

// Prints the user's frames that lead to the site's location. A stripped program gets more of them, because
// each says less. With `stays_in_kernel`, only the calls that were inlined in the kernel are printed.
static void put_callers(struct printer *printer, const struct site *site, bool stays_in_kernel,
                        const char *label) {
  size_t most = site->user.count && site->user.items[0]->function ? MOST_CALLERS : MOST_BARE_CALLERS;
  for (size_t i = site->wrappers + 1; i < site->user.count && i <= site->wrappers + most; i++) {
    if (stays_in_kernel && site->user.items[i]->address != site->stack->addresses[0]) break;
    put_line(printer, DIM, label, wording_location(printer->report, site->user.items[i]));
    label = "         from ";
  }
}

// Prints the wrapper that was looked through, if any, and the callers on the commonest call paths.
static void put_paths(struct printer *printer, const struct finding *finding) {
  const struct site *site = finding->paths.items->site;
  // Beyond a kernel's own frames a path has only the launch, which is printed as a related line.
  bool in_kernel = finding->fact->in_kernel && finding->fact->in_kernel->fault.site && finding->location &&
                   finding->location->address == site->stack->addresses[0];
  if (site->wrappers)
    put_line(printer, DIM, "      through ",
             wording_location(printer->report, site->user.items[site->wrappers - 1]));
  for (size_t i = 0; i < finding->paths.count && i < MOST_PATHS; i++)
    put_callers(printer, finding->paths.items[i].site, in_kernel, i ? "    also from " : "  called from ");
  if (finding->paths.count > MOST_PATHS && !in_kernel)
    put_line(printer, DIM, "          and ",
             text_format("%s", text_count(finding->paths.count - MOST_PATHS, "more call path").text));
}

// The list is in order of role.
static void put_related(struct printer *printer, const struct finding *finding) {
  size_t of_this_role = 0;
  LIST_EACH (related, finding->related) {
    bool continues_role = related > finding->related.items && related[-1].role == related->role;
    if (!continues_role) of_this_role = 0;
    of_this_role++;
    bool repeats_location = related->role == ROLE_LAUNCHED && related->location == finding->location;
    if (of_this_role <= MOST_OF_A_ROLE && !repeats_location)
      put_line(printer, NULL, "  ", wording_related(printer->report, related));
    if (of_this_role == MOST_OF_A_ROLE + 1)
      put_line(printer, NULL, "  ", text_copy("and more; --json lists them"));
  }
}

static void put_hints(struct printer *printer, const struct finding *finding) {
  if (finding->hint) put_line(printer, GREEN, "  help: ", text_copy(finding->hint));
  if (finding->severity == SEVERITY_NOTE || !finding->location || finding->location->file) return;
  // If none of the user's frames is on the stack, then the call was compiled as a jump.
  const char *flag = finding->paths.items->site->user.count ? "-g" : "-g -fno-optimize-sibling-calls";
  put_line(printer, GREEN, "  help: ", text_format("build with %s to see the source line", flag));
}

// Prints the remedies as alternatives, with the request to an administrator last.
static void put_remedies(struct printer *printer, const struct advice *advice) {
  if (advice->inference) put_line(printer, DIM, "  inferred: ", text_copy(advice->inference));
  const char *label = "  help: ";
  LIST_EACH (remedy, advice->remedies) {
    put_line(printer, GREEN, label, text_copy(remedy->text));
    label = "    or: ";
    if (!remedy->command) continue;
    put(printer, BOLD, "          %s", remedy->command);
    end_line(printer);
  }
  if (!advice->request) return;
  put_line(printer, GREEN, label, text_copy("send this to the machine's administrator"));
  put_line(printer, NULL, "          ", text_format("\"%s\"", advice->request));
}

// Prints the location of a finding that is about a file or a line of a log, and has no stack.
static void put_file(struct printer *printer, const struct advice *advice) {
  const struct sighting *seen = &advice->sighting;
  char *where = text_copy(wording_path(printer->report, advice->file));
  if (seen->line) text_append(&where, ":%llu", (unsigned long long)seen->line);
  put_line(printer, BLUE, "  --> ", where);
  if (!seen->sample) return;
  put(printer, BLUE, "%5llu | ", (unsigned long long)seen->line);
  put_line(printer, NULL, "", text_copy(seen->sample));
  if (seen->first || seen->lines > 1) put_line(printer, DIM, "  ", wording_sighting(seen));
}

static void put_headline(struct printer *printer, const struct finding *finding) {
  const char *colour = severity_colours[finding->severity];
  if (finding->change == CHANGE_NOT_COMPARED)
    put(printer, colour, "%s: ", severity_name(finding->severity));
  else
    put(printer, colour, "%s %s: ", changes_word(finding->change), severity_name(finding->severity));
  put(printer, BOLD, "%s", finding->message);
  if (finding->count > 1 && !kind_has(finding->kind, STATES_ITS_COUNT))
    put(printer, BOLD, " (%s)", text_count(finding->count, "time").text);
  put(printer, NULL, " [%s]", kind_name(finding->kind));
  end_line(printer);
}

static void put_finding(struct printer *printer, const struct finding *finding) {
  put_headline(printer, finding);
  const struct advice *advice = &finding->advice;
  if (finding->fact) {
    put_line(printer, BLUE, "  --> ", wording_location(printer->report, finding->location));
    put_source_line(printer, finding->location);
    put_paths(printer, finding);
  } else if (advice->file) {
    put_file(printer, advice);
  }
  if (finding->where) put_line(printer, BOLD, "  ", text_copy(finding->where));
  if (finding->worsening) put_line(printer, NULL, "  ", text_copy(finding->worsening));
  LIST_EACH (detail, advice->details) put_line(printer, NULL, "  ", text_copy(*detail));
  put_related(printer, finding);
  if (finding->explain)
    put_hints(printer, finding);
  else
    put_remedies(printer, advice);
  end_line(printer);
}

// Prints what `doctor` saw, under a heading for each subject.
static void put_observed(struct printer *printer) {
  const char *subject = NULL;
  LIST_EACH (observation, printer->report->findings->observed) {
    if (!subject || strcmp(subject, observation->subject) != 0) {
      subject = observation->subject;
      put(printer, BOLD, "%s", subject);
      end_line(printer);
    }
    put(printer, DIM, "  %-20s", observation->name);
    put_line(printer, NULL, " ", text_copy(observation->text));
  }
  if (subject) end_line(printer);
}

// Prints either the entries that keep the run from passing, or the others. Only a few are printed for each
// reason, because a framework has hundreds of kernels that go unchecked for the same one.
static void put_unchecked_entries(struct printer *printer, bool wants_shortfalls) {
  struct table reasons = {0};
  LIST_EACH (entry, printer->report->findings->unchecked) {
    bool is_shortfall = entry->shortfall != SHORTFALL_NONE;
    if (is_shortfall != wants_shortfalls) continue;
    size_t count = table_count_up(&reasons, entry->why, strlen(entry->why));
    if (count <= MOST_OF_A_REASON)
      put_line(printer, YELLOW, "unchecked: ", text_format("%s: %s", entry->what, entry->why));
    else if (count == MOST_OF_A_REASON + 1)
      put_line(printer, YELLOW, "unchecked: ", text_copy("more for that reason; --json lists them"));
  }
  table_free(&reasons, NULL);
}

// What keeps the run from passing comes last, next to the summary.
static void put_unchecked(struct printer *printer) {
  put_unchecked_entries(printer, false);
  put_unchecked_entries(printer, true);
}

static const char *summary_colour(const struct report *report) {
  struct evidence evidence = outcome_evidence(report);
  bool has_new_errors = outcome_count_new(report, SEVERITY_ERROR) > 0;
  if (evidence.has_failures || (verdict_of(evidence) == VERDICT_ERRORS && has_new_errors)) return RED;
  return verdict_of(evidence) != VERDICT_UNCHECKED && outcome_is_pass(report) ? GREEN : YELLOW;
}

// Says why fewer headlines were printed than there are findings.
static void put_grouped_count(struct printer *printer) {
  struct groups groups = groups_make(printer->report);
  if (groups.all.count)
    put(printer, NULL, " (%s shown as %zu)", text_count(groups.by_member.count, "finding").text,
        groups.all.count);
  groups_free(&groups);
}

static void put_summary(struct printer *printer) {
  const struct findings *findings = printer->report->findings;
  size_t notes = findings_count(findings, SEVERITY_NOTE);
  char *counts = wording_counts(printer->report);
  put(printer, summary_colour(printer->report), "gputally: %s", counts);
  free(counts);
  put_grouped_count(printer);
  if (notes)
    put(printer, NULL, ", %s%s", text_count(notes, "note").text,
        printer->report->show_notes ? "" : " (see --show-notes)");
  put_line(printer, NULL, ". ", wording_checked(printer->report));
}

// Of the notes that are shown unasked, only the largest are printed: a job that is still running holds memory
// from hundreds of lines.
static void put_findings(struct printer *printer) {
  size_t previewed = 0;
  struct groups groups = groups_make(printer->report);
  LIST_EACH (each, printer->report->findings->all) {
    const struct finding *finding = *each;
    if (finding->change == CHANGE_UNCHANGED) continue;
    const struct group *group = groups_find(&groups, finding);
    if (group) {
      if (finding == group->members.items[0]) groups_put(printer, group, severity_colours[finding->severity]);
    } else if (wording_is_listed(printer->report, finding)) {
      put_finding(printer, finding);
    } else if (kind_has(finding->kind, IS_PREVIEWED)) {
      previewed++;
      if (previewed <= MOST_PREVIEWED) put_finding(printer, finding);
    }
  }
  groups_free(&groups);
  if (previewed <= MOST_PREVIEWED) return;
  struct phrase rest = text_count(previewed - MOST_PREVIEWED, "smaller place");
  put_line(printer, DIM, "and ", text_format("%s; --show-notes lists them", rest.text));
}

static void put_gone(struct printer *printer, const struct comparison *comparison) {
  LIST_EACH (difference, comparison->all)
    if (change_is_gone(difference->change)) changes_put_difference(printer, difference);
}

void report_findings(const struct report *report, FILE *out) {
  struct printer printer = {.report = report, .out = out, .colour = report->colour};
  put_findings(&printer);
}

char *report_finding_text(const struct report *report, const struct finding *finding) {
  struct string_printer text;
  put_finding(printer_to_string(&text, report), finding);
  return printer_text(&text);
}

// Prints what follows the findings.
static void put_ending(struct printer *printer) {
  const struct report *report = printer->report;
  const struct comparison *comparison = report->comparison;
  if (comparison) put_gone(printer, comparison);
  if (report->shows_profile) profile_put(printer);
  memory_put(printer);
  LIST_EACH (outlier, report->findings->outliers) put_line(printer, YELLOW, "outlier: ", text_copy(*outlier));
  if (report->config)
    put_line(printer, DIM, "options from: ", text_copy(wording_path(report, report->config)));
  LIST_EACH (rule, report->suppressions->rules)
    put_line(printer, DIM, "suppressed: ", wording_suppression(rule));
  put_unchecked(printer);
  put_summary(printer);
  if (comparison) put_line(printer, BOLD, "against the baseline: ", changes_summary(comparison));
}

void report_text(const struct report *report, FILE *out) {
  struct printer printer = {.report = report, .out = out, .colour = report->colour};
  put_observed(&printer);
  put_findings(&printer);
  put_ending(&printer);
}

void report_all_but_findings(const struct report *report, FILE *out) {
  struct printer printer = {.report = report, .out = out, .colour = report->colour};
  put_observed(&printer);
  put_ending(&printer);
}
