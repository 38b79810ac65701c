#include "analyse/report/outcome.h"

#include "analyse/model/command_line.h"
#include "base/text.h"

#include <stdlib.h>
#include <string.h>

static size_t count_failures(const struct report *report) {
  size_t count = 0;
  LIST_EACH (finding, report->findings->all)
    if (finding_counts(*finding, report->failing)) count++;
  return count;
}

size_t outcome_count_new(const struct report *report, enum severity severity) {
  size_t count = 0;
  LIST_EACH (finding, report->findings->all)
    if ((*finding)->severity == severity && (*finding)->change != CHANGE_UNCHANGED) count++;
  return count;
}

struct evidence outcome_evidence(const struct report *report) {
  return (struct evidence){.has_errors = findings_count(report->findings, SEVERITY_ERROR) > 0,
                           .has_failures = count_failures(report) > 0,
                           .allows_unchecked = report->allows_unchecked,
                           .shortfalls = report->findings->shortfalls};
}

bool outcome_is_pass(const struct report *report) {
  return !verdict_exit_status(outcome_evidence(report)) && !history_failed_program(report->findings->history);
}

char *outcome_headline(const struct report *report) {
  struct evidence evidence = outcome_evidence(report);
  enum verdict verdict = verdict_of(evidence);
  size_t new_errors = outcome_count_new(report, SEVERITY_ERROR);
  if (verdict == VERDICT_ERRORS && new_errors) return text_copy(text_count(new_errors, "error").text);
  if (evidence.has_failures)
    return text_format("failed on %s", text_count(count_failures(report), "finding").text);
  if (verdict == VERDICT_UNCHECKED) return text_copy("not checked");
  const char *errors = evidence.has_errors ? "no new errors" : "no errors";
  if (history_failed_program(report->findings->history))
    return text_format("%s, but the program failed", errors);
  return text_copy(errors);
}

char *outcome_program_failure(const struct report *report) {
  const struct process_history *process = history_failed_program(report->findings->history);
  if (!process) return NULL;
  char *sentence = command_line_program(process->command);
  if (process->rank.count) text_append(&sentence, " (rank %u)", process->rank.number);
  if (process->ending == ENDING_SIGNAL)
    text_append(&sentence, " was ended by signal %d (%s)", process->code, strsignal(process->code));
  else
    text_append(&sentence, " exited with status %d", process->code);
  return sentence;
}

char *outcome_shortfalls(const struct report *report) {
  const struct findings *findings = report->findings;
  // The summary of what was checked says this one itself.
  unsigned shortfalls = findings->shortfalls & ~shortfall_bit(SHORTFALL_NO_ACTIVITY);
  char *sentence = NULL;
  for (enum shortfall shortfall = 0; shortfall < SHORTFALL_COUNT; shortfall++)
    if (shortfalls & shortfall_bit(shortfall))
      text_append(&sentence, "%s %s", sentence ? ";" : "Not checked in full:", shortfall_sentence(shortfall));
  if (sentence) text_append(&sentence, ".");
  return sentence;
}
