// The words for locations, processes and totals that all reports share. Strings that are not const are
// released with free(), and hold users' text unescaped.
#pragma once

#include "analyse/report/reports.h"

// The path relative to the report's folder, if it lies under that. It points into `path`.
const char *wording_path(const struct report *report, const char *path);

// "model.c:41 in set_up_cells", or "app+0x11f3" where there is no line.
char *wording_location(const struct report *report, const struct frame *frame);

// Its location; or "PyTorch itself" for a library's stack that has none of the user's lines.
char *wording_holder(const struct report *report, const struct site *site);

// NULL if it is not known.
const char *wording_source(const struct report *report, const struct frame *frame, uint64_t line);

// "rank 3", or "process 4711".
char *wording_process(const struct process_history *process);

// Its program's name, with the arguments only if the user asked for them.
char *wording_command(const struct report *report, const struct process_history *process);

const char *wording_role(enum role role);
char *wording_related(const struct report *report, const struct related *related);

// "2 findings by known.supp:3 (leak function=make_cache)"
char *wording_suppression(const struct suppression *rule);

// "60 lines of 20 processes, from 2024-04-19 13:02:21.588 to 2024-05-08 09:01:55.025"
char *wording_sighting(const struct sighting *seen);

// "Checked 194 mappings in 1 process. Saw 12 kernel launches."
// A sentence follows on what fell short, and one on the program's own failure.
char *wording_checked(const struct report *report);

// "1 error, 0 warnings", and then how many more a baseline has already.
char *wording_counts(const struct report *report);

// "1 error, 0 warnings. Checked ..."
char *wording_summary(const struct report *report);

// "leak of device-memory at model.c:41 in set_up_cells"
char *wording_title(const struct report *report, const struct finding *finding);

// Whether the reports for CI list it.
static inline bool wording_is_listed(const struct report *report, const struct finding *finding) {
  return finding->severity != SEVERITY_NOTE || report->show_notes;
}
