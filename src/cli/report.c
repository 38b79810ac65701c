// gputally report
#include "cli/commands.h"
#include "cli/earlier_runs.h"
#include "cli/progress.h"

bool read_recordings(char *const *paths, const struct words *runs, struct history *history,
                     struct error *error) {
  static struct reading_progress progress;
  progress.done = progress.total = 0;
  for (char *const *path = paths; *path; path++) progress.total += kept_bytes(*path);
  progress_begin(&progress);
  bool good = true;
  for (char *const *path = paths; *path; path++) {
    if (kept_read(*path, runs, &progress, history, error)) continue;
    history_add_gap(history, (struct gap){.reason = GAP_UNREADABLE, .what = error->message});
    good = false;
  }
  progress_end();
  return good;
}

int report_on_recordings(struct request *request, char *const *paths, const struct words *runs, FILE *text) {
  struct history history = {0};
  struct error error;
  trace_file_begin(&request->trace, &request->outputs, 0, &history);
  int status;
  if (read_recordings(paths, runs, &history, &error))
    status = conclude(request, &history, text, NULL);
  else if (history.processes.count)
    status = conclude(request, &history, text, &error); // on the part that could be read
  else
    status = complain(&error);
  trace_file_end(&request->trace, NULL, &error); // drops the trace if no report has ended it
  history_free(&history);
  return status;
}

int command_report(struct request *request) {
  const struct options *options = request->options;
  for (char *const *path = options->operands; *path && !options->quiet; path++) earlier_runs_list(*path);
  return report_on_recordings(request, options->operands, NULL, text_report_stream(options));
}
