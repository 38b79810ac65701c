// JUnit XML, for CI dashboards: a test for the run as a whole, one for each finding, and a skipped one for
// each thing that went unchecked.
#include "analyse/report/outcome.h"
#include "analyse/report/wording.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

enum test_result { TEST_PASSED, TEST_FAILED, TEST_ERROR, TEST_SKIPPED, TEST_RESULT_COUNT };

// The element that holds a test's text.
static const char *const elements[TEST_RESULT_COUNT] = {
    [TEST_PASSED] = "system-out",
    [TEST_FAILED] = "failure",
    [TEST_ERROR] = "error",
    [TEST_SKIPPED] = "skipped",
};

struct test_case {
  const char *class, *name;
  enum test_result result;
  const char *message; // not shown for a test that passed
  const char *body;
};

// The cases are gathered in memory, because the suite's opening tag has their counts.
struct suite {
  FILE *cases;
  size_t tests;
  size_t results[TEST_RESULT_COUNT];
  struct table name_counts;
};

// XML 1.0 has no way to write most control characters, U+FFFE or U+FFFF, so their bytes are spelled out.
static void put_escaped(FILE *out, const char *text) {
  char *valid = text_escaped(text, false);
  for (const char *in = valid; *in; in++) {
    unsigned char byte = (unsigned char)*in;
    if (text_starts_with(in, "\xEF\xBF\xBE") || text_starts_with(in, "\xEF\xBF\xBF")) {
      in += 2;
      fprintf(out, "\\xef\\xbf\\x%02x", (unsigned char)*in);
    } else if (strchr("<>&\"\t\n", byte)) {
      fprintf(out, "&#%u;", byte);
    } else if (byte < ' ') {
      fprintf(out, "\\x%02x", byte);
    } else {
      fputc(byte, out);
    }
  }
  free(valid);
}

static void put_case(struct suite *suite, struct test_case test) {
  FILE *out = suite->cases;
  fprintf(out, "  <testcase classname=\"gputally.%s\" name=\"", test.class);
  put_escaped(out, test.name);
  fprintf(out, "\"><%s", elements[test.result]);
  if (test.result != TEST_PASSED) {
    fputs(" message=\"", out);
    put_escaped(out, test.message);
    fputc('"', out);
  }
  fputc('>', out);
  put_escaped(out, test.body);
  fprintf(out, "</%s></testcase>\n", elements[test.result]);
  suite->tests++;
  suite->results[test.result]++;
}

// Numbers a name that was used before, because dashboards merge tests of one name. Takes over `name`.
static char *unique(struct suite *suite, char *name) {
  size_t count = table_count_up(&suite->name_counts, name, strlen(name));
  if (count > 1) text_append(&name, " (%zu)", count);
  return name;
}

// Writes the test for the run as a whole, and a failed one if the program itself failed.
static void put_run(const struct report *report, struct suite *suite) {
  struct evidence coverage = outcome_evidence(report);
  coverage.has_failures = false; // each finding has a test of its own
  enum test_result result = verdict_exit_status(coverage) ? TEST_ERROR : TEST_PASSED;
  char *summary = wording_summary(report);
  put_case(suite,
           (struct test_case){
               .class = "run", .name = "was checked", .result = result, .message = summary, .body = summary});
  free(summary);

  char *failure = outcome_program_failure(report);
  if (!failure) return;
  put_case(suite, (struct test_case){.class = "run",
                                     .name = "the program succeeded",
                                     .result = TEST_FAILED,
                                     .message = failure,
                                     .body = failure});
  free(failure);
}

// A finding that does not count by --fail-on is a test that passed, so that its text can still be read.
static void put_finding(const struct report *report, struct suite *suite, const struct finding *finding) {
  bool fails = finding_counts(finding, report->failing);
  if (!fails && !wording_is_listed(report, finding)) return;
  char *name = unique(suite, wording_title(report, finding));
  char *text = report_finding_text(report, finding);
  put_case(suite, (struct test_case){.class = kind_name(finding->kind),
                                     .name = name,
                                     .result = fails ? TEST_FAILED : TEST_PASSED,
                                     .message = finding->message,
                                     .body = text});
  free(text);
  free(name);
}

static void put_unchecked(struct suite *suite, const struct unchecked *entry) {
  char *name = unique(suite, text_copy(entry->what));
  put_case(
      suite,
      (struct test_case){
          .class = "unchecked", .name = name, .result = TEST_SKIPPED, .message = entry->why, .body = ""});
  free(name);
}

void report_junit(const struct report *given, FILE *out) {
  struct report report = *given;
  report.folder = given->repository;
  char *cases;
  size_t bytes;
  struct suite suite = {.cases = open_memstream(&cases, &bytes)};
  if (!suite.cases) memory_exhausted();
  put_run(&report, &suite);
  LIST_EACH (finding, report.findings->all) put_finding(&report, &suite, *finding);
  LIST_EACH (entry, report.findings->unchecked) put_unchecked(&suite, entry);
  table_free(&suite.name_counts, NULL);
  if (fclose(suite.cases)) memory_exhausted();
  fprintf(out,
          "<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n<testsuites>\n"
          " <testsuite name=\"gputally\" tests=\"%zu\" failures=\"%zu\" errors=\"%zu\" skipped=\"%zu\">\n"
          "%s </testsuite>\n</testsuites>\n",
          suite.tests, suite.results[TEST_FAILED], suite.results[TEST_ERROR], suite.results[TEST_SKIPPED],
          cases);
  free(cases);
}
