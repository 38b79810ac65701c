// An answer is a heading line, and then the findings as text. The heading has how many of them fail by
// --fail-on, the scope's peak memory, the bytes that it left behind, and the line that reached the peak, if
// that is known.
#include "cli/answers.h"

#include "analyse/check/checks.h"
#include "analyse/report/wording.h"
#include "analyse/symbols/symbolise.h"
#include "base/text.h"
#include "format/spool.h"

#include <stdlib.h>
#include <string.h>
#include <sys/param.h>
#include <unistd.h>

// The device memory that the scope left behind. What a library set up for itself does not count.
static uint64_t bytes_left(const struct findings *findings) {
  uint64_t bytes = 0;
  LIST_EACH (item, findings->all) {
    const struct finding *finding = *item;
    if (finding->kind != KIND_LEAK && finding->kind != KIND_STILL_HELD) continue;
    if (handle_has(finding->fact->key.type, TRAIT_ON_DEVICE | TRAIT_OFFLOAD | TRAIT_POOLED))
      bytes += finding->bytes;
  }
  return bytes;
}

// The innermost of the user's own Python lines, or NULL. Those need no debug information, which is too slow
// to read after every test. `stack` may be NULL.
static const struct frame *script_line_of(const struct stack *stack) {
  for (size_t i = 0; stack && i < stack->depth; i++) {
    const struct address *address = stack->addresses[i];
    if (address->module->is_script && address->frames.count && !owner_of_frame(address->frames.items))
      return address->frames.items;
  }
  return NULL;
}

static void end_heading(const struct question *question, FILE *out) {
  const struct frame *frame = script_line_of(question->peak_stack);
  if (frame) {
    char *folder = getcwd(NULL, 0);
    char *location = wording_location(&(struct report){.folder = folder}, frame);
    char *safe = text_escaped(location, true);
    fprintf(out, " %s", safe);
    free(safe);
    free(location);
    free(folder);
  }
  fputc('\n', out);
}

static void write_answer(struct history *history, const struct question *question,
                         const struct answerer *answerer, FILE *out) {
  if (!question->scope->facts.all.count) {
    fprintf(out, "0 %llu 0", (unsigned long long)question->peak);
    end_heading(question, out);
    return;
  }
  symbolise(&history->code, owner_may_be_user);
  struct history view = *history; // in which the scope is the only process
  view.processes.items = (struct process_history **)&question->scope;
  view.processes.count = 1;
  struct findings findings;
  checks_run(&findings, &view, answerer->options->wrappers.items);
  uint64_t left = bytes_left(&findings);
  // The rest of what is still held was set up by libraries for themselves, and is taken off the peak too.
  uint64_t held_by_libraries = question->left - MIN(left, question->left);
  uint64_t peak = question->peak - MIN(held_by_libraries, question->peak);
  suppressions_hide(answerer->suppressions, &findings);
  size_t failing = 0;
  LIST_EACH (finding, findings.all) failing += finding_counts(*finding, answerer->options->failing);
  fprintf(out, "%zu %llu %llu", failing, (unsigned long long)peak, (unsigned long long)left);
  end_heading(question, out);
  char *folder = getcwd(NULL, 0);
  report_findings(&(struct report){.findings = &findings, .folder = folder}, out);
  free(folder);
  findings_free(&findings);
}

void answer_question(struct history *history, const struct question *question, void *context) {
  const struct answerer *answerer = context;
  char *path = text_format("%s/" ANSWER_FILE_FORMAT, answerer->folder, question->number);
  char *draft = text_format("%s.draft", path);
  FILE *out = fopen(draft, "we");
  if (out) {
    write_answer(history, question, answerer, out);
    bool is_written = !fclose(out);
    // Half an answer must not be believed. An empty one tells the process that there is none.
    if (!is_written && truncate(draft, 0)) unlink(draft);
  }
  rename(draft, path); // the process waits for this name, and so never reads an unfinished answer
  free(draft);
  free(path);
}
