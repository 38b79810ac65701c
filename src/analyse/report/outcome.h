// How a run came out, as every report format states it. Strings are released with free().
#pragma once

#include "analyse/report/reports.h"

// What the verdict and the exit status are decided from.
struct evidence outcome_evidence(const struct report *report);

// Whether gputally passes it, and the program itself did not fail.
bool outcome_is_pass(const struct report *report);

// "2 errors", "not checked", "no errors, but the program failed" or "no errors". With a baseline that has
// all the errors, "no new errors".
char *outcome_headline(const struct report *report);

// "./app exited with status 3", or NULL if no program failed.
char *outcome_program_failure(const struct report *report);

// "Not checked in full: the run was cut short.", or NULL if nothing falls short.
char *outcome_shortfalls(const struct report *report);

// How many findings have this severity, leaving out those that a baseline has too and that are no worse.
size_t outcome_count_new(const struct report *report, enum severity severity);
