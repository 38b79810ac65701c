// Markdown, for a pull request's comment or a job's summary.
#include "analyse/report/changes.h"
#include "analyse/report/groups.h"
#include "analyse/report/markdown_text.h"
#include "analyse/report/outcome.h"
#include "analyse/report/wording.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum { UNCHECKED_BYTES = 10000 };

// Released with free().
static char *group_text(const struct report *report, const struct group *group) {
  struct string_printer text;
  groups_put(printer_to_string(&text, report), group, NULL);
  return printer_text(&text);
}

static void put_findings(const struct report *report, FILE *out) {
  struct markdown_blocks blocks = {.out = out, .room = MARKDOWN_ROOM};
  struct groups groups = groups_make(report);
  LIST_EACH (each, report->findings->all) {
    const struct finding *finding = *each;
    if (!wording_is_listed(report, finding) || finding->change == CHANGE_UNCHANGED) continue;
    const struct group *group = groups_find(&groups, finding);
    if (!group)
      markdown_add_block(&blocks, report_finding_text(report, finding));
    else if (finding == group->members.items[0])
      markdown_add_block(&blocks, group_text(report, group));
  }
  groups_free(&groups);
  markdown_end_blocks(&blocks, "more finding", "`--json`");
}

// Lists what went unchecked, as far as there is room in a comment.
static void put_unchecked(const struct findings *findings, FILE *out) {
  if (!findings->unchecked.count) return;
  char *list = text_copy("");
  size_t shown = 0;
  for (; shown < findings->unchecked.count && strlen(list) < UNCHECKED_BYTES / 2; shown++) {
    const struct unchecked *entry = &findings->unchecked.items[shown];
    char *line = text_format("%s: %s", entry->what, entry->why);
    char *safe = text_escaped(line, true);
    text_append(&list, "%s\n", safe);
    free(safe);
    free(line);
  }
  fputs("\n#### Not checked\n", out);
  markdown_put_block(out, list);
  if (shown < findings->unchecked.count)
    fprintf(out, "\nAnd %zu more; `--json` lists them.\n", findings->unchecked.count - shown);
}

void report_markdown(const struct report *given, FILE *out) {
  struct report report = *given;
  report.folder = given->repository;
  const struct findings *findings = report.findings;
  size_t hidden = findings->suppressed.count;
  char *headline = outcome_headline(&report);
  fprintf(out, "### gputally: %s\n", headline);
  free(headline);
  if (report.comparison) {
    char *changes = changes_counts(report.comparison);
    fprintf(out, "\nAgainst the baseline: %s\n", changes);
    free(changes);
  }
  char *summary = wording_summary(&report);
  markdown_put_block(out, text_escaped(summary, true));
  free(summary);
  put_findings(&report, out);
  if (hidden) fprintf(out, "\nSuppressions hid %s.\n", text_count(hidden, "finding").text);
  put_unchecked(findings, out);
  fputs("\n" MARKDOWN_END "\n\n", out);
}
