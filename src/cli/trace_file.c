#include "cli/trace_file.h"

#include "cli/files.h"

#include <errno.h>
#include <string.h>

// Standard output gets it only at the end, as the program writes there too.
void trace_file_begin(struct trace_file *file, const char *path, uint64_t origin, struct history *history) {
  if (!path) return;
  *file = (struct trace_file){path, strcmp(path, "-") ? files_open(path) : tmpfile(), 0, NULL};
  file->cause = errno;
  if (file->out) file->trace = trace_begin(file->out, origin);
  if (file->out) history->watcher = trace_watcher(file->trace);
}

static FILE *copy_to_standard_output(FILE *held) {
  char piece[1 << 16];
  bool is_whole = !fflush(held) && !ferror(held) && !fseek(held, 0, SEEK_SET);
  for (size_t bytes; is_whole && (bytes = fread(piece, 1, sizeof piece, held));)
    fwrite(piece, 1, bytes, stdout);
  int cause = errno;
  fclose(held);
  errno = cause;
  return is_whole ? stdout : NULL;
}

static const char *what_is_missing(const struct history *history) {
  bool is_profiled = false;
  LIST_EACH (process, history->processes) {
    if ((*process)->is_summary) return "a recording outgrew --max-size, and holds only a summary";
    is_profiled |= (*process)->is_profiled;
  }
  LIST_EACH (process, history->processes)
    if ((*process)->events && !is_profiled) return "the recording was made without --profile";
  return NULL;
}

bool trace_file_end(struct trace_file *file, const struct report *report, struct error *error) {
  if (!file->path) return true;
  if (file->trace) trace_end(file->trace, report);
  if (!file->out) errno = file->cause;
  FILE *out = file->out && !strcmp(file->path, "-") ? copy_to_standard_output(file->out) : file->out;
  const char *missing = report ? what_is_missing(report->findings->history) : NULL;
  bool is_good =
      files_close(out, file->path, error) &&
      (!missing || error_set(error, "the trace in %s lacks calls and kernels: %s", file->path, missing));
  *file = (struct trace_file){0};
  return is_good;
}
