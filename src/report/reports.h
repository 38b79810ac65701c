// The reports. Each is a function of the findings, and leaves write errors for its caller to find in `out`.
#pragma once

#include "check/findings.h"
#include "check/suppressions.h"

#include <stdio.h>

struct report {
  const struct findings *findings;
  const struct suppressions *suppressions;
  const char *folder; // source files under it are named relative to it
  bool colour, show_notes;
};

void report_text(const struct report *report, FILE *out);
void report_findings(const struct report *report, FILE *out); // that part of the text alone
void report_json(const struct report *report, FILE *out);
