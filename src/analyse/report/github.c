// The findings as workflow commands, which GitHub Actions shows at their lines in a pull request.
#include "analyse/report/outcome.h"
#include "analyse/report/printer.h"
#include "analyse/report/wording.h"
#include "base/text.h"

#include <inttypes.h>
#include <stdlib.h>
#include <string.h>
#include <sys/random.h>

// What the runner decodes in a command's message, and in a property's value.
static const char SPECIAL_IN_MESSAGE[] = "%\r\n";
static const char SPECIAL_IN_PROPERTY[] = "%\r\n:,";

static const char *const command_names[] = {
    [SEVERITY_NOTE] = "notice", [SEVERITY_WARNING] = "warning", [SEVERITY_ERROR] = "error"};

static void put_encoded(FILE *out, const char *text, const char *special) {
  for (; *text; text++) {
    if (strchr(special, *text))
      fprintf(out, "%%%02X", (unsigned)*text);
    else
      fputc(*text, out);
  }
}

static void put_place(const struct report *report, FILE *out, const char *file, uint64_t line) {
  char *real = realpath(file, NULL);
  char *path = text_escaped(wording_path(report, text_or(real, file)), true);
  fputs(",file=", out);
  put_encoded(out, path, SPECIAL_IN_PROPERTY);
  if (line) fprintf(out, ",line=%" PRIu64, line);
  free(path);
  free(real);
}

// The message is the finding as the text report has it, so the job's log lacks nothing.
static void put_finding(const struct report *report, const struct finding *finding, FILE *out) {
  fprintf(out, "::%s title=gputally %s", command_names[finding->severity], kind_name(finding->kind));
  if (finding->location && finding->location->file)
    put_place(report, out, finding->location->file, finding->location->line);
  else if (!finding->location && finding->advice.file)
    put_place(report, out, finding->advice.file, finding->advice.sighting.line);
  fputs("::", out);

  char *text = report_finding_text(report, finding);
  while (text_ends_with(text, "\n")) text[strlen(text) - 1] = '\0';
  put_encoded(out, strstr(text, ": ") + strlen(": "), SPECIAL_IN_MESSAGE); // GitHub shows the severity itself
  fputc('\n', out);
  free(text);
}

// A job that fails with status 24 has no finding to say why.
static void put_shortfalls(const struct report *report, FILE *out) {
  if (!report->findings->shortfalls) return;
  char *sentence = wording_checked(report);
  char *safe = text_escaped(sentence, true);
  fprintf(out, "::%s title=gputally::", report->allows_unchecked ? "warning" : "error");
  put_encoded(out, safe, SPECIAL_IN_MESSAGE);
  fputc('\n', out);
  free(safe);
  free(sentence);
}

// The runner obeys a "##[command]" anywhere in a line that is not itself a command, and these lines hold the
// user's names. So commands are stopped for them, with a token that those names cannot know.
static void put_the_rest(const struct report *report, FILE *out) {
  uint64_t token;
  if (getrandom(&token, sizeof token, 0) != sizeof token) return;
  fprintf(out, "::stop-commands::gputally-%016" PRIx64 "\n", token);
  report_all_but_findings(report, out);
  fprintf(out, "::gputally-%016" PRIx64 "::\n", token);
}

void report_github(const struct report *given, FILE *out) {
  struct report report = *given;
  report.folder = given->repository;
  report.colour = false;
  fputc('\n', out); // a command must begin its line, and the program may have left one unfinished
  LIST_EACH (each, report.findings->all)
    if (wording_is_listed(&report, *each) && (*each)->change != CHANGE_UNCHANGED)
      put_finding(&report, *each, out);
  put_shortfalls(&report, out);
  put_the_rest(&report, out);
}
