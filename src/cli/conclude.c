// What every command does with a history: check it, write the reports, and choose the exit status.
#include "base/text.h"
#include "check/checks.h"
#include "cli/commands.h"
#include "report/reports.h"
#include "symbols/symbolise.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static bool wants_colour(FILE *out) {
  const char *refusal = getenv("NO_COLOR"), *terminal = getenv("TERM");
  return isatty(fileno(out)) && !(refusal && *refusal) && !(terminal && !strcmp(terminal, "dumb"));
}

static bool write_file(const struct report *report, void (*write)(const struct report *, FILE *),
                       const char *path, struct error *error) {
  FILE *out = strcmp(path, "-") ? fopen(path, "we") : stdout;
  if (out) write(report, out);
  bool written = out && !fflush(out) && !ferror(out);
  int cause = errno;
  if (out && out != stdout && fclose(out) && written) written = false, cause = errno;
  return written || error_set(error, "cannot write %s: %s", path, strerror(cause));
}

// In one piece, so that the reports of processes that share a terminal do not interleave.
static void write_text(const struct report *report, FILE *out) {
  char *text;
  size_t bytes;
  FILE *memory = open_memstream(&text, &bytes);
  if (!memory) memory_exhausted();
  report_text(report, memory);
  if (fclose(memory)) memory_exhausted();
  fwrite(text, 1, bytes, out);
  fflush(out);
  free(text);
}

static int exit_status(const struct options *options, const struct findings *findings, bool trouble) {
  LIST_EACH (finding, findings->all)
    if (finding_counts(*finding, options->failing)) return EXIT_FINDINGS;
  if (trouble || findings->events_lost) return EXIT_TROUBLE;
  return findings->saw_activity || options->allow_unchecked ? 0 : EXIT_UNCHECKED;
}

static bool has_facts(const struct history *history) {
  LIST_EACH (process, history->processes)
    if ((*process)->facts.all.count) return true;
  return false;
}

// The nearest folder from this one up that has a .git; else this one.
static char *find_repository(const char *folder) {
  for (size_t length = folder ? strlen(folder) : 0; length > 1; length--) {
    if (folder[length] && folder[length] != '/') continue;
    char *path = text_format("%.*s/.git", (int)length, folder);
    if (!access(path, F_OK)) {
      path[length] = '\0';
      return path;
    }
    free(path);
  }
  return text_copy(folder);
}

static void (*const writers[])(const struct report *, FILE *) = {[FILE_JSON] = report_json,
                                                                 [FILE_SARIF] = report_sarif,
                                                                 [FILE_JUNIT] = report_junit,
                                                                 [FILE_MARKDOWN] = report_markdown};

int deliver(const struct options *options, struct suppressions *suppressions, struct findings *findings,
            FILE *text, const struct error *trouble) {
  suppressions_apply(suppressions, findings);
  char *folder = getcwd(NULL, 0), *repository = find_repository(folder);
  struct report report = {findings,           suppressions,        folder,
                          repository,         GPUTALLY_VERSION,    options->failing,
                          wants_colour(text), options->show_notes, options->allow_unchecked};
  struct error error;
  bool troubled = trouble;
  write_text(&report, text);
  if (trouble) complain(trouble);
  for (size_t file = 0; file < COUNT_OF(writers); file++)
    if (options->files[file] && !write_file(&report, writers[file], options->files[file], &error))
      troubled = complain(&error);
  if (options->files[FILE_SUPPRESSIONS] &&
      !suppressions_generate(findings, options->files[FILE_SUPPRESSIONS], &error))
    troubled = complain(&error);

  int status = exit_status(options, findings, troubled);
  free(repository);
  free(folder);
  return status;
}

int conclude(const struct options *options, struct suppressions *suppressions, struct history *history,
             FILE *text, const struct error *trouble) {
  if (has_facts(history)) symbolise(&history->code, owner_may_be_user);
  struct findings findings;
  checks_run(&findings, history, options->wrappers.items);
  int status = deliver(options, suppressions, &findings, text, trouble);
  findings_free(&findings);
  return status;
}
