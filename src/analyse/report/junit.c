// JUnit XML, for CI dashboards: a test for the run as a whole, one for each finding, and a skipped one for
// each thing that went unchecked.
#include "analyse/report/outcome.h"
#include "analyse/report/wording.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

struct suite {
  FILE *cases;
  size_t tests, failures, errors, skipped;
};

// XML 1.0 has no way to write most control characters, U+FFFE or U+FFFF.
static void put_escaped(FILE *out, const char *text) {
  char *valid = text_escaped(text, false);
  for (const char *in = valid; *in; in++) {
    unsigned char byte = (unsigned char)*in;
    if (text_starts_with(in, "\xEF\xBF\xBE") || text_starts_with(in, "\xEF\xBF\xBF"))
      fprintf(out, "\\xef\\xbf\\x%02x", (unsigned char)*(in += 2));
    else if (strchr("<>&\"\t\n", byte))
      fprintf(out, "&#%u;", byte);
    else
      fprintf(out, byte < ' ' ? "\\x%02x" : "%c", byte);
  }
  free(valid);
}

// `outcome` is "failure", "error", "skipped", or NULL for a test that passed.
static void put_case(struct suite *suite, const char *class, const char *name, const char *outcome,
                     const char *message, const char *body) {
  FILE *out = suite->cases;
  fprintf(out, "  <testcase classname=\"gputally.%s\" name=\"", class);
  put_escaped(out, name);
  fprintf(out, "\"><%s", outcome ? outcome : "system-out");
  if (outcome) {
    fputs(" message=\"", out);
    put_escaped(out, message);
    fputc('"', out);
    ++*(*outcome == 'f' ? &suite->failures : *outcome == 'e' ? &suite->errors : &suite->skipped);
  }
  fputc('>', out);
  put_escaped(out, body);
  fprintf(out, "</%s></testcase>\n", outcome ? outcome : "system-out");
  suite->tests++;
}

// Dashboards merge tests of one name.
static char *unique(struct table *names, char *name) {
  char **count = (char **)table_slot(names, name, strlen(name));
  *count = (char *)((uintptr_t)*count + 1);
  if ((uintptr_t)*count > 1) text_append(&name, " (%zu)", (size_t)(uintptr_t)*count);
  return name;
}

static void put_cases(const struct report *report, struct suite *suite) {
  const struct findings *findings = report->findings;
  char *summary = wording_summary(report);
  struct evidence coverage = outcome_evidence(report);
  coverage.has_failures = false; // each finding has a test of its own
  put_case(suite, "run", "was checked", verdict_exit_status(coverage) ? "error" : NULL, summary, summary);
  free(summary);
  char *failure = outcome_program_failure(report);
  if (failure) put_case(suite, "run", "the program succeeded", "failure", failure, failure);
  free(failure);
  struct table names = {0};
  LIST_EACH (each, findings->all) {
    const struct finding *finding = *each;
    bool fails = finding_counts(finding, report->failing);
    if (!fails && !wording_is_listed(report, finding)) continue;
    char *name = unique(&names, wording_title(report, finding)), *text = report_finding_text(report, finding);
    put_case(suite, kind_name(finding->kind), name, fails ? "failure" : NULL, finding->message, text);
    free(text);
    free(name);
  }
  LIST_EACH (entry, findings->unchecked) {
    char *name = unique(&names, text_copy(entry->what));
    put_case(suite, "unchecked", name, "skipped", entry->why, "");
    free(name);
  }
  table_free(&names, NULL);
}

void report_junit(const struct report *given, FILE *out) {
  struct report report = *given;
  report.folder = given->repository;
  char *cases;
  size_t bytes;
  struct suite suite = {.cases = open_memstream(&cases, &bytes)};
  if (!suite.cases) memory_exhausted();
  put_cases(&report, &suite);
  if (fclose(suite.cases)) memory_exhausted();
  fprintf(out,
          "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
          " <testsuite name=\"gputally\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\">\n"
          "%s </testsuite>\n</testsuites>\n",
          suite.tests, suite.failures, suite.errors, suite.skipped, cases);
  free(cases);
}
