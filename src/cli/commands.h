// The commands. Each returns the exit status. This layer alone prints and exits.
#pragma once

#include "check/suppressions.h"
#include "cli/options.h"

#include <stdio.h>

enum exit_status {
  EXIT_FINDINGS = 23,
  EXIT_UNCHECKED = 24,
  EXIT_TROUBLE = 125,
  EXIT_CANNOT_RUN = 126,
  EXIT_NOT_FOUND = 127,
  EXIT_BY_SIGNAL = 128,
};

int command_run(const struct options *options, struct suppressions *suppressions);
int command_report(const struct options *options, struct suppressions *suppressions);
int command_doctor(const struct options *options, struct suppressions *suppressions);

// Checks the history and writes the reports, the text one to `text`. `trouble` is an error met earlier, or
// NULL.
int conclude(const struct options *options, struct suppressions *suppressions, struct history *history,
             FILE *text, const struct error *trouble);

// The same, for findings that are concluded already.
int deliver(const struct options *options, struct suppressions *suppressions, struct findings *findings,
            FILE *text, const struct error *trouble);

// Prints the error and returns EXIT_TROUBLE.
int complain(const struct error *error);
