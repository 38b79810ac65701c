// Markdown, for a pull request's comment or a job's summary.
//
// The user's text appears only inside fenced blocks, where nothing is a link, a tag or a mention.
#include "base/text.h"
#include "report/wording.h"

#include <stdlib.h>
#include <string.h>

// A comment on GitHub holds 65,536 characters.
enum { FINDINGS_BYTES = 45000, UNCHECKED_BYTES = 10000, LONGEST_ENTRY = 8000 };

// Takes over `text`, and gives how many bytes that took.
static size_t put_block(FILE *out, char *text) {
  size_t length = strlen(text), longest = 2;
  if (length > LONGEST_ENTRY) length = LONGEST_ENTRY;
  while (length && (text[length] & 0xC0) == 0x80) length--;
  while (length && text[length - 1] == '\n') length--;
  text[length] = '\0';
  for (const char *in = text; (in = strchr(in, '`')); in += strspn(in, "`"))
    if (strspn(in, "`") > longest) longest = strspn(in, "`");
  char *fence = memset(memory_zeroed(longest + 2), '`', longest + 1);
  int written = fprintf(out, "\n%stext\n%s\n%s\n", fence, text, fence);
  free(fence);
  free(text);
  return written > 0 ? (size_t)written : 0;
}

static void put_findings(const struct report *report, FILE *out) {
  size_t bytes = 0, left_out = 0;
  LIST_EACH (finding, report->findings->all) {
    if (!wording_is_listed(report, *finding)) continue;
    if (bytes < FINDINGS_BYTES - LONGEST_ENTRY)
      bytes += put_block(out, report_finding_text(report, *finding));
    else
      left_out++;
  }
  if (left_out) fprintf(out, "\nAnd %s; `--json` lists them.\n", text_count(left_out, "more finding").text);
}

static void put_unchecked(const struct findings *findings, FILE *out) {
  if (!findings->unchecked.count) return;
  char *list = text_copy("");
  size_t shown = 0;
  for (; shown < findings->unchecked.count && strlen(list) < UNCHECKED_BYTES / 2; shown++) {
    char *line =
        text_format("%s: %s", findings->unchecked.items[shown].what, findings->unchecked.items[shown].why);
    char *safe = text_escaped(line, true);
    text_append(&list, "%s\n", safe);
    free(safe);
    free(line);
  }
  fputs("\n#### Not checked\n", out);
  put_block(out, list);
  if (shown < findings->unchecked.count)
    fprintf(out, "\nAnd %zu more; `--json` lists them.\n", findings->unchecked.count - shown);
}

void report_markdown(const struct report *given, FILE *out) {
  struct report report = *given;
  report.folder = given->repository;
  const struct findings *findings = report.findings;
  const char *verdict = findings_verdict(findings);
  size_t errors = findings_count(findings, SEVERITY_ERROR), hidden = 0;
  fprintf(out, "### gputally: %s\n",
          errors                     ? text_count(errors, "error").text
          : strcmp(verdict, "clean") ? "not checked"
          : findings->complete       ? "no errors"
                                     : "no errors, but the run is incomplete");
  char *summary = wording_summary(&report);
  put_block(out, text_escaped(summary, true));
  free(summary);
  put_findings(&report, out);
  LIST_EACH (rule, report.suppressions->rules) hidden += rule->findings;
  if (hidden) fprintf(out, "\nSuppressions hid %s.\n", text_count(hidden, "finding").text);
  put_unchecked(findings, out);
}
