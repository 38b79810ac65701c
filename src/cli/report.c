// gputally report
#include "cli/commands.h"
#include "collect/kept.h"

#include <stdlib.h>
int command_report(const struct options *options, struct suppressions *suppressions) {
  if (!options->debuginfod) unsetenv("DEBUGINFOD_URLS");
  struct history history = {0};
  struct error error;
  bool good = true;
  for (char **path = options->operands; *path; path++) {
    if (kept_read(*path, &history, &error)) continue;
    history_add_gap(&history, (struct gap){GAP_UNREADABLE, .what = error.message});
    good = false;
  }
  int status = EXIT_TROUBLE;
  if (good || history.processes.count) {
    bool output_is_taken = options_count_standard_output(options);
    status =
        conclude(options, suppressions, &history, output_is_taken ? stderr : stdout, good ? NULL : &error);
  } else {
    complain(&error);
  }
  history_free(&history);
  return status;
}
