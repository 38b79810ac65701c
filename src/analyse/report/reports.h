// The reports. Each is a function of the findings, and leaves write errors for its caller to find in `out`.
#pragma once

#include "analyse/findings/findings.h"
#include "analyse/findings/suppressions.h"

#include <jansson.h>
#include <stdio.h>

struct report {
  const struct findings *findings;
  const struct suppressions *suppressions;
  const char *folder;     // source files under it are named relative to it
  const char *repository; // the same, for the reports that go to a code host
  const char *version;    // gputally's
  const char *config;     // the project's file from which options came, or NULL
  struct failing failing;
  bool colour, show_notes, show_arguments, allows_unchecked, shows_profile;
  const struct comparison *comparison; // with a baseline, or NULL
};

void report_text(const struct report *report, FILE *out);
void report_findings(const struct report *report, FILE *out);         // that part of the text alone
void report_all_but_findings(const struct report *report, FILE *out); // the rest of it
void report_gcc(const struct report *report, FILE *out);
void report_github(const struct report *report, FILE *out);
void report_json(const struct report *report, FILE *out);
json_t *report_json_document(const struct report *report);
void report_html(const struct report *report, FILE *out);
void report_sarif(const struct report *report, FILE *out);
void report_junit(const struct report *report, FILE *out);
void report_markdown(const struct report *report, FILE *out);

// One finding as the text report gives it, without colour. Released with free().
char *report_finding_text(const struct report *report, const struct finding *finding);
